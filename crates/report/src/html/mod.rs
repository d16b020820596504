//! Results as one HTML page, with no scripts and nothing to fetch. All text is escaped by `maud`.

mod call_graph;
mod chart;
mod failures;
mod functions;
mod plan;
mod replay;
mod sweep;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use tailfit_core::{Cores, Warning};

use crate::graph::Graph;
use crate::plan::{Infeasible, Plan};
use crate::replay::Replay;

pub use failures::page as failures;
pub use functions::page as functions;

const STYLE: &str = include_str!("style.css");
const SIMULATED: &str = "every figure is simulated, unless it says measured";

/// What a page shows. What a manager needs comes first.
#[derive(Default)]
pub struct Page<'a> {
    /// The call graph.
    pub graph: Option<&'a Graph>,
    /// A plan.
    pub plan: Option<&'a Plan>,
    /// Or why there is none.
    pub infeasible: Option<&'a Infeasible>,
    /// A replay.
    pub replay: Option<&'a Replay>,
    /// The warnings.
    pub warnings: &'a [Warning],
}

impl Page<'_> {
    /// The whole file.
    pub fn render(&self) -> String {
        let Self { graph, plan, infeasible, replay, warnings } = *self;
        let kind = if replay.is_some() { "replay" } else { "plan" };
        let of_plan = plan.map(|it| &it.assumptions).or(infeasible.map(|it| &it.assumptions));
        let mut assumptions: Vec<&String> = replay.iter().flat_map(|it| &it.assumptions).collect();
        for sentence in of_plan.into_iter().flatten() {
            assumptions.extend((!assumptions.contains(&sentence)).then_some(sentence));
        }
        // These say how far the figures can be trusted, so they stand beside them.
        let (grave, others): (Vec<&Warning>, Vec<&Warning>) =
            warnings.iter().partition(|it| ["cpu-guessed", "replay-partial"].contains(&it.code));
        let content = html! {
            @match (replay, plan, infeasible) {
                (Some(replay), ..) => (replay::summary(replay)),
                (None, Some(plan), _) => (plan::summary(plan)),
                (None, None, Some(infeasible)) => (plan::infeasible(infeasible)),
                (None, None, None) => {}
            }
            @for warning in grave { p.caution { (warning.message) } }
            @if let Some(replay) = replay { (replay::over_time(replay)) }
            @if let Some(graph) = graph { (call_graph::section(graph)) }
            @if let Some(replay) = replay { (replay::details(replay)) }
            @if let Some(plan) = plan { (plan::details(plan)) }
            (list("Warnings", others.iter().map(|it| &it.message)))
            (list("Assumptions", assumptions.into_iter()))
        };
        document(kind, SIMULATED, &content)
    }
}

/// `source` says where the figures come from.
fn document(kind: &str, source: &str, content: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "tailfit " (kind) }
                style { (PreEscaped(STYLE)) }
            }
            body { main {
                p.brand { b { "tailfit" } " " (kind) " · " (source) }
                (content)
            } }
        }
    };
    page.into_string()
}

fn colour(index: usize) -> String {
    format!("c{index}")
}

/// A name beside its colour.
fn key(index: usize, name: &str) -> Markup {
    html! { span class={ "key " (colour(index)) } { (name) } }
}

fn list<'a>(title: &str, items: impl ExactSizeIterator<Item = &'a String>) -> Markup {
    html! {
        @if items.len() > 0 {
            section { h2 { (title) } ul { @for item in items { li { (item) } } } }
        }
    }
}

fn card(label: &str, figure: &str, note: &str) -> Markup {
    html! { div.card { span { (label) } strong { (figure) } small { (note) } } }
}

fn money(amount: f64) -> String {
    if amount < 100.0 { format!("${amount:.2}") } else { format!("${amount:.0}") }
}

/// The cards of CPU and of money, each from `before` to `after`.
fn saving_cards(cpu: [Cores; 2], cost: [f64; 2], against: &str, is_claimed: bool) -> Markup {
    let word = |[before, after]: [f64; 2]| if after > before { "added" } else { "saved" };
    let cores = cpu.map(|it| it.0);
    html! {
        @if is_claimed {
            (card(
                &format!("Cores {}", word(cores)),
                &format!("{:.2}", (cores[0] - cores[1]).abs()),
                &format!("{:.2} instead of {:.2} {against}", cores[1], cores[0]),
            ))
            (card(
                &format!("Money {} a month", word(cost)),
                &money((cost[0] - cost[1]).abs()),
                &format!("{} instead of {}", money(cost[1]), money(cost[0])),
            ))
        } @else {
            (card("Cores", &format!("{:.2}", cores[1]), &format!("{:.2} {against}; no saving is claimed", cores[0])))
        }
    }
}

/// Two bars on one scale.
fn bars(before: Cores, after: Cores, most: Cores) -> Markup {
    let width = |cpu: Cores| format!("width:{:.1}%", 100.0 * (cpu / most.max(Cores(1e-9))));
    html! { td.bars { i.c1 style=(width(before)) {} i.c0 style=(width(after)) {} } }
}
