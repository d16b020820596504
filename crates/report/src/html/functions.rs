//! The page of a replay of functions.

use maud::{Markup, html};
use tailfit_core::Warning;

use super::chart::{Axis, Chart};
use super::components::{SIMULATED, card, colour, document, legend, list};
use super::sweep::{self, Tuned};
use crate::figures::{requests_met, setting};
use crate::functions::Replay;

/// The whole file.
pub fn page(replay: &Replay, warnings: &[Warning]) -> String {
    let tuned = replay.controllers.iter().map(|it| Tuned {
        name: &it.name,
        setting: &it.setting,
        scored: [it.core_hours, it.attainment],
        sweep: &it.sweep,
    });
    let content = html! {
        (summary(replay))
        (over_time(replay))
        (functions(replay))
        (sweep::section(&Vec::from_iter(tuned)))
        (list("Warnings", warnings.iter().map(|it| &it.message)))
        (list("Assumptions", replay.assumptions.iter()))
    };
    document("functions", SIMULATED, &content)
}

fn summary(replay: &Replay) -> Markup {
    html! {
        h1 { (replay.headline()) }
        @if let Some(ours) = replay.controllers.first() {
            div.cards {
                (card("Mean cores", &format!("{:.2}", ours.mean_cpu.0), &format!("under {}", ours.name)))
                (card("Requests in time", &requests_met(ours.attainment), "the mean over the functions"))
            }
        }
        div.scroll { table {
            tr { th { "Controller" } th.n { "Mean cores" } th.n { "Core-hours" } th.n { "Mean MiB" } th.n { "In time" } th { "Setting" } }
            @for (index, it) in replay.controllers.iter().enumerate() {
                tr {
                    td { (legend(index, &it.name)) }
                    td.n { (format!("{:.2}", it.mean_cpu.0)) }
                    td.n { (format!("{:.2}", it.core_hours)) }
                    td.n { (format!("{:.0}", it.memory_mib.0)) }
                    td.n { (requests_met(it.attainment)) }
                    td { (setting(&it.setting, it.tuning_reached)) }
                }
            }
        } }
        ul { @for verdict in replay.verdicts() { li { (verdict) } } }
    }
}

fn over_time(replay: &Replay) -> Markup {
    let chart = |unit: &str, lines: Vec<(String, Vec<f64>)>| {
        let most = lines.iter().flat_map(|(_, values)| values).copied().fold(0.0, f64::max);
        let minutes = Axis::exactly("minutes", 0.0, replay.duration_s / 60.0);
        let mut chart = Chart::new(minutes, Axis::reaching(unit, 0.0, most));
        for (class, values) in lines.iter().rev() {
            chart.line(class, replay.step_s, values.iter().copied().map(Some));
        }
        chart
    };
    let load = chart("req/s", vec![("load".into(), replay.rps.iter().map(|it| it.0).collect())]);
    let controllers = replay.controllers.iter().enumerate();
    let costs = controllers.map(|(at, it)| (colour(at), it.cpu.iter().map(|it| it.0).collect()));
    html! {
        section {
            h2 { "Over time" }
            div.grid {
                figure { figcaption { "Load" } (load.render("Load over time")) }
                figure {
                    figcaption { "Cost " @for (index, it) in replay.controllers.iter().enumerate() { (legend(index, &it.name)) } }
                    (chart("cores", costs.collect()).render("Cost over time"))
                }
            }
        }
    }
}

fn functions(replay: &Replay) -> Markup {
    html! {
        section {
            h2 { "Each function" }
            p { "Each cell shows the share of requests within the objective, the p99 latency and the mean cores." }
            div.scroll { table {
                tr {
                    th { "Function" } th.n { "Objective" }
                    @for (index, it) in replay.controllers.iter().enumerate() { th.n { (legend(index, &it.name)) } }
                }
                @for (at, function) in replay.controllers.iter().take(1).flat_map(|it| &it.functions).enumerate() {
                    tr {
                        td { (function.name) }
                        td.n { (function.objective_ms) }
                        @for it in replay.controllers.iter().filter_map(|it| it.functions.get(at)) {
                            td.n {
                                @if it.requests > 0 { (requests_met(it.attainment)) " · " (it.p99()) } @else { "no requests" }
                                (format!(" · {:.2}", it.mean_cpu.0))
                            }
                        }
                    }
                }
            } }
        }
    }
}
