//! Monthly cost against the objective.

use maud::{Markup, html};

use super::chart::{Axis, Chart};
use crate::figures::money;
use crate::sizes::CostPoint;

/// Each curve comes with its name. There is nothing to choose from a curve of one point.
pub(super) fn section<'a>(curves: impl IntoIterator<Item = (&'a str, &'a [CostPoint])>) -> Markup {
    let curves = Vec::from_iter(curves.into_iter().filter(|(_, points)| points.len() > 1));
    html! {
        @if !curves.is_empty() {
            section {
                h2 { "What latency costs" }
                p { "Each dot is the cheapest plan for another objective, checked on the twin. The large dot is the objective that was planned for." }
                div.grid { @for (name, points) in curves { (figure(name, points)) } }
            }
        }
    }
}

fn figure(name: &str, points: &[CostPoint]) -> Markup {
    let most = |of: fn(&CostPoint) -> f64| points.iter().map(of).fold(0.0, f64::max);
    let mut chart = Chart::new(
        Axis::reaching("objective, ms", 0.0, most(|it| it.target_ms.0)),
        Axis::reaching("$ a month", 0.0, most(|it| it.monthly_cost)),
    );
    let note = |it: &CostPoint| format!("{}: {}", it.target_ms, money(it.monthly_cost));
    points
        .iter()
        .for_each(|it| chart.dot("c0", [it.target_ms.0, it.monthly_cost], it.is_chosen, &note(it)));
    html! {
        figure {
            figcaption { (name) }
            (chart.render("Monthly cost against the objective"))
            p.note { (Vec::from_iter(points.iter().map(note)).join(" · ")) }
        }
    }
}
