//! A scan as a page. Its script only sorts, filters and draws what the table already holds.

use maud::{Markup, PreEscaped, html};
use tailfit_core::{DAY, Warning};

use super::components::{card, list, scripted_document};
use super::cost_curve;
use crate::figures::{money, tenths};
use crate::scan::Scan;
use crate::sizes::{Container, Sizes, Workload, rows};

const SCRIPT: &str = include_str!("scan.js");
/// Charts are drawn from whole numbers up to this, which keeps a page of thousands of rows small.
const LEVELS: f32 = 200.0;

/// The whole file.
pub fn page(scan: &Scan, warnings: &[Warning]) -> String {
    let curves = scan.applications.iter();
    let curves =
        curves.map(|it| (it.namespace.as_deref().unwrap_or_default(), it.cost_curve.as_slice()));
    let content = html! {
        h1 { (scan.headline()) }
        (cards(scan))
        @for line in scan.summary() { p { (line) } }
        (backtest(scan))
        (cost_curve::section(curves))
        (list("Warnings", warnings.iter().map(|it| &it.message)))
        (table(scan))
        script { (PreEscaped(SCRIPT)) }
    };
    scripted_document("scan", "use is measured, and latency is simulated", &content)
}

fn cards(scan: &Scan) -> Markup {
    let totals = &scan.totals;
    let [memory, today] = [totals.memory_mib, totals.current_memory_mib].map(|it| it.0 / 1024.0);
    html! {
        div.cards {
            @if scan.saving().is_some() {
                (card("Cores requested", &format!("{:.2}", totals.cpu.0), &format!("instead of {:.2}", totals.current_cpu.0)))
                (card("GiB requested", &format!("{memory:.1}"), &format!("instead of {today:.1}")))
                (card("Requests, a month", &money(totals.monthly_cost), &format!("instead of {}", money(totals.current_monthly_cost))))
            }
            @if let Some((needed, current)) = scan.nodes.needed.zip(scan.nodes.current) {
                (card("Nodes needed", &needed.to_string(), &format!("you have {current}")))
            }
        }
    }
}

fn backtest(scan: &Scan) -> Markup {
    html! {
        @if !scan.backtest.is_empty() {
            section {
                h2 { "On your own past" }
                p { "Each rule advised requests from the first 70% of each history, and was scored on the rest." }
                div.grid {
                    @for (resource, title) in [("cpu", "CPU"), ("memory", "Memory")] {
                        table {
                            tr { th { (title) } th.n { "Unused" } th.n { "Over the request" } }
                            @for score in scan.backtest.iter().filter(|it| it.resource == resource) {
                                tr { td { (score.name) } td.n { (tenths(score.slack)) } td.n { (score.exceeded_text()) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn table(scan: &Scan) -> Markup {
    let titles = [
        "Container",
        "Risks",
        "CPU request",
        "Memory request",
        "Memory limit",
        "Saves a month",
        "Basis",
    ];
    html! {
        section {
            h2 { "Containers" }
            p {
                input #filter type="search" placeholder="Filter by name, kind, risk or basis" aria-label="Filter";
                " " span.note #count role="status" {}
            }
            p.note { "Choose a heading to sort, or a row to see its history." }
            div.scroll { table #containers {
                thead { tr { @for (at, title) in titles.iter().enumerate() {
                    th.n[(2..6).contains(&at)] { button type="button" { (title) } }
                } } }
                tbody { @for (workload, container) in rows(&scan.workloads) { (row(workload, container)) } }
            } }
            button #more type="button" hidden { "Show more" }
        }
    }
}

fn row(workload: &Workload, container: &Container) -> Markup {
    let (today, advised) = (container.current.unwrap_or_default(), container.advised);
    let cpu = |it: Sizes| [it.cpu_request, it.cpu_limit].map(|it| it.map(|it| it.0));
    let memory =
        |it: Sizes| [it.memory_request_mib, it.memory_limit_mib].map(|it| it.map(|it| it.0));
    let keys = [cpu(advised)[0], memory(advised)[0], memory(advised)[1]];
    let is_first = workload.containers.first().is_some_and(|it| std::ptr::eq(it, container));
    let saving = workload.monthly_saving.filter(|_| is_first);
    html! {
        tr tabindex="0" title=(container.reason) data-days=(format!("{:.2}", container.history.length / DAY))
            data-cpu=(chart(&container.history.cpu, [cpu(today), cpu(advised)]))
            data-memory=(chart(&container.history.memory, [memory(today), memory(advised)])) {
            td { (workload.label(container)) " " span.note { (workload.kind.as_deref().unwrap_or_default()) } }
            td.risk data-key=(container.risks.len()) { (container.risks.join(", ")) }
            @for (text, key) in container.changes().iter().zip(keys) { td.n data-key=(key.unwrap_or(0.0)) { (text) } }
            td.n data-key=(format!("{:.2}", saving.unwrap_or(0.0))) { (saving.map(money).unwrap_or_default()) }
            td { (workload.basis) }
        }
    }
}

/// `PEAK;SIZES;LEVELS`, where the sizes are today's request and limit and then the advised ones.
fn chart(values: &[f32], sizes: [[Option<f64>; 2]; 2]) -> String {
    let peak = values.iter().copied().fold(0.0, f32::max);
    let joined = |items: Vec<Option<f64>>| {
        Vec::from_iter(items.iter().map(|it| it.map(|it| it.to_string()).unwrap_or_default()))
            .join(",")
    };
    let level =
        |it: &f32| (!it.is_nan()).then(|| f64::from((it / peak.max(1e-9) * LEVELS).round()));
    format!("{peak};{};{}", joined(sizes.concat()), joined(values.iter().map(level).collect()))
}
