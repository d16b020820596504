//! A replay's part of the page.

use maud::{Markup, html};
use tailfit_core::Cores;

use super::chart::{Axis, Chart};
use super::components::{bars, card, colour, legend, saving_cards};
use super::sweep::{self, Tuned};
use crate::figures::money;
use crate::figures::{pods, setting, windows_met};
use crate::replay::{Controller, Replay, Service, Timeline};

const MOST_SERVICES: usize = 60;
/// Latency is drawn up to this many times the objective.
const LATENCY_CEILING: f64 = 2.0;
/// More decisions than this are folded away.
const MOST_UNFOLDED: usize = 25;

pub(super) fn summary(replay: &Replay) -> Markup {
    let has_step = replay.controllers.iter().any(|it| it.settle_s.is_some());
    html! {
        h1 { (replay.headline()) }
        @if let Some((ours, (_, rival))) = replay.leading_pair() {
            div.cards {
                (saving_cards([rival.mean_cpu, ours.mean_cpu], [rival.monthly_cost, ours.monthly_cost], &format!("under {}", replay.rival_label(rival)), replay.saving_claimed))
                (card("Minutes that meet the objective", &windows_met(ours.attainment), &format!("{} under {}", windows_met(rival.attainment), rival.name)))
            }
        }
        @if let Some(bursting) = &replay.bursting { p.caution { (bursting) } }
        div.scroll { table {
            tr {
                th { "Controller" } th.n { "Mean cores" } th.n { "tailfit's CPU, compared" } th.n { "Monthly cost" } th.n { "Minutes met" } th.n { "Changes of replicas" }
                @if has_step { th.n { "Settles in" } }
                th { "Setting" }
            }
            @for (index, it) in replay.controllers.iter().enumerate() {
                tr {
                    td { (legend(index, &it.name)) }
                    td.n { (format!("{:.2}", it.mean_cpu.0)) }
                    td.n { @if index > 0 && replay.saving_claimed { (format!("{:+.0}%", 100.0 * (replay.controllers[0].mean_cpu / it.mean_cpu - 1.0))) } }
                    td.n { (money(it.monthly_cost)) }
                    td.n { (windows_met(it.attainment)) }
                    td.n { (it.changes) }
                    @if let Some(seconds) = it.settle_s { td.n { (format!("{seconds:.0} s")) } }
                    td { (setting(&it.setting, it.tuning_reached)) }
                }
            }
        } }
        @if let Some(accuracy) = &replay.accuracy { p.caution[!accuracy.agrees] { (accuracy.summary) } }
    }
}

pub(super) fn over_time(replay: &Replay) -> Markup {
    let Some((ours, objective)) = replay.controllers.first().zip(replay.objectives.first()) else {
        return html! {};
    };
    let played: f64 = replay.windows.iter().map(|it| it.length_s / 60.0).sum();
    let chart = |unit: &str, most: f64| {
        let mut chart =
            Chart::new(Axis::exactly("minutes", 0.0, played), Axis::reaching(unit, 0.0, most));
        let lengths = replay.windows.iter().map(|it| it.length_s / 60.0);
        let ends = lengths.scan(0.0, |end, length| Some(std::mem::replace(end, *end + length)));
        ends.skip(1).for_each(|minute| chart.divider(minute));
        chart
    };
    let mut load = chart("req/s", ours.timeline.rps.iter().map(|it| it.0).fold(0.0, f64::max));
    load.line("load", ours.timeline.step_s, ours.timeline.rps.iter().map(|it| Some(it.0)));
    let all_cpu = replay.controllers.iter().flat_map(|it| &it.timeline.cpu);
    let mut cpu = chart("cores", all_cpu.map(|it| it.0).fold(0.0, f64::max));
    for (index, Controller { timeline, .. }) in replay.controllers.iter().enumerate().rev() {
        cpu.line(&colour(index), timeline.step_s, timeline.cpu.iter().map(|it| Some(it.0)));
    }
    let latency = |index: usize, timeline: &Timeline| {
        let mut chart = chart("ms", objective.target_ms.0 * LATENCY_CEILING);
        chart.limit(objective.target_ms.0);
        let latencies = timeline.latency_ms.iter().map(|it| it.map(|it| it.0));
        chart.line(&colour(index), timeline.step_s, latencies);
        chart
    };
    html! {
        section {
            h2 { "Over time" }
            @if replay.windows.len() > 1 { p { "The " (replay.windows.len()) " windows that were replayed are shown one after another." } }
            div.grid {
                figure { figcaption { "Load" } (load.render("Load over time")) }
                figure {
                    figcaption { "CPU requested " @for (index, it) in replay.controllers.iter().enumerate() { (legend(index, &it.name)) } }
                    (cpu.render("CPU over time"))
                }
                @for (index, it) in replay.controllers.iter().enumerate() {
                    figure {
                        figcaption { "Latency " (legend(index, &it.name)) }
                        (latency(index, &it.timeline).render(&format!("Latency over time under {}", it.name)))
                    }
                }
            }
            p.note { "Latency is over the last minute, and the dashed line is " (objective.label()) ". Higher values are drawn at the top edge." }
        }
    }
}

pub(super) fn details(replay: &Replay) -> Markup {
    let tuned = replay.controllers.iter().map(|it| Tuned {
        name: &it.name,
        setting: &it.setting,
        scored: [it.core_hours, it.attainment],
        sweep: &it.sweep,
    });
    html! { (sweep::section(&Vec::from_iter(tuned))) (services(replay)) (decisions(replay)) }
}

fn services(replay: &Replay) -> Markup {
    let (pairs, left_out) = replay.services(MOST_SERVICES);
    let larger = pairs.iter().map(|(before, after)| before.mean_cpu.max(after.mean_cpu));
    let most = larger.fold(Cores::ZERO, Cores::max);
    let cells = |it: &Service| html! { td.n { (format!("{:.2} cores in {:.1} pods", it.mean_cpu.0, it.mean_replicas)) } };
    html! {
        @if let Some((ours, (place, rival))) = replay.leading_pair() {
            section {
                h2 { "Each service, before and after" }
                div.scroll { table {
                    tr { th { "Service" } th.n { (legend(place, &rival.name)) } th.n { (legend(0, &ours.name)) } th { "Mean CPU requested" } }
                    @for (before, after) in &pairs {
                        tr { td { (after.name) } (cells(before)) (cells(after)) (bars(place, before.mean_cpu, after.mean_cpu, most)) }
                    }
                } }
                @if left_out > 0 { p.note { (left_out) " more services with smaller differences are not shown." } }
            }
        }
    }
}

fn decisions(replay: &Replay) -> Markup {
    let (shown, all) = (replay.decisions.len(), replay.decision_count);
    let clock =
        |seconds: u64| format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    html! {
        section {
            h2 { "tailfit's decisions" }
            details open[shown <= MOST_UNFOLDED] {
                summary {
                    @if shown < all { "The " (shown) " most notable of " }
                    (all) " decisions that changed replicas, changed a size by 15%, or had a new reason"
                }
                div.scroll { table {
                    tr { th.n { "Time" } th { "Service" } th.n { "From" } th.n { "To" } th { "Reason" } }
                    @for it in &replay.decisions {
                        tr {
                            td.n { (clock(it.time_s as u64)) }
                            td { (it.service) }
                            td.n { (pods(it.from_replicas, it.from_cpu)) }
                            td.n { (pods(it.replicas, it.cpu)) }
                            td { code { (it.reason_code) } " " (it.reason) }
                        }
                    }
                } }
            }
        }
    }
}
