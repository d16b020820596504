//! The settings that each controller was tried at.

use maud::{Markup, html};
use tailfit_core::tuning::{TUNED_ATTAINMENT, Trial};

use super::chart::{Axis, Chart};
use super::components::{colour, legend};
use crate::figures::{percent, windows_met};

pub(super) struct Tuned<'a> {
    pub name: &'a str,
    pub setting: &'a str,
    /// Its core-hours and its attainment.
    pub scored: [f64; 2],
    pub sweep: &'a [Trial],
}

fn figure(index: usize, rival: &Tuned<'_>, ours: &Tuned<'_>) -> Markup {
    let [core_hours, attainment] = ours.scored;
    let most = rival.sweep.iter().map(|it| it.core_hours).fold(core_hours, f64::max);
    let least = rival.sweep.iter().map(|it| it.attainment).fold(attainment.min(0.9), f64::min);
    let cost = Axis::reaching("core-hours", 0.0, most);
    let mut chart = Chart::new(cost, Axis::reaching("% met", 100.0 * least, 100.0));
    chart.limit(100.0 * TUNED_ATTAINMENT);
    for it in rival.sweep {
        let met = windows_met(it.attainment);
        let note = format!("{}: {:.2} core-hours, {met}", it.setting, it.core_hours);
        let point = [it.core_hours, 100.0 * it.attainment];
        chart.dot(&colour(index), point, it.setting == rival.setting, &note);
    }
    if index > 0 {
        chart.dot("c0", [core_hours, 100.0 * attainment], true, ours.name);
    }
    html! {
        figure {
            figcaption { (legend(index, rival.name)) @if index > 0 { (legend(0, ours.name)) } }
            (chart.render(&format!("Cost against attainment for {}", rival.name)))
        }
    }
}

/// The first entry of `all` is tailfit's controller.
pub(super) fn section(all: &[Tuned<'_>]) -> Markup {
    let tuned: Vec<_> = all.iter().enumerate().filter(|(_, it)| !it.sweep.is_empty()).collect();
    html! {
        @if !tuned.is_empty() {
            section {
                h2 { "How each rival was tuned" }
                p { "Each dot is one setting, tried on different random arrivals than the final run. The large dot is the chosen setting: the cheapest that reaches the dashed line at " (percent(TUNED_ATTAINMENT)) "." }
                div.grid { @for (index, rival) in tuned { (figure(index, rival, &all[0])) } }
            }
        }
    }
}
