//! Results as one HTML page, with nothing to fetch. All text is escaped by `maud`.

mod call_graph;
mod chart;
mod components;
mod cost_curve;
mod failures;
mod functions;
mod plan;
mod replay;
mod scan;
mod sweep;

use maud::html;
use tailfit_core::Warning;

use crate::graph::Graph;
use crate::plan::{Infeasible, Plan};
use crate::replay::Replay;
use components::{SIMULATED, document, list};

pub use failures::page as failures;
pub use functions::page as functions;
pub use scan::page as scan;

/// What a page shows. The summary comes first, and the details after it.
#[derive(Default)]
pub struct Page<'a> {
    /// The call graph.
    pub graph: Option<&'a Graph>,
    /// A plan.
    pub plan: Option<&'a Plan>,
    /// Why there is no plan.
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
        // These warnings say how far the figures can be trusted, so they are shown next to the summary.
        let (cautions, others): (Vec<&Warning>, Vec<&Warning>) =
            warnings.iter().partition(|it| ["cpu-guessed", "replay-partial"].contains(&it.code));
        let content = html! {
            @match (replay, plan, infeasible) {
                (Some(replay), ..) => (replay::summary(replay)),
                (None, Some(plan), _) => (plan::summary(plan)),
                (None, None, Some(infeasible)) => (plan::infeasible(infeasible)),
                (None, None, None) => {}
            }
            @for warning in cautions { p.caution { (warning.message) } }
            @if let Some(replay) = replay { (replay::over_time(replay)) }
            @if let Some(graph) = graph { (call_graph::section(graph)) }
            @if let Some(replay) = replay { (replay::details(replay)) }
            @if let Some(plan) = plan { (plan::details(plan)) }
            (cost_curve::section(plan.map(|it| ("", it.cost_curve.as_slice()))))
            (list("Warnings", others.iter().map(|it| &it.message)))
            (list("Assumptions", assumptions.into_iter()))
        };
        document(kind, SIMULATED, &content)
    }
}
