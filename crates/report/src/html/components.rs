//! The pieces that all pages share: the document, cards, lists and bars.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use tailfit_core::Cores;

use crate::figures::money;

const STYLE: &str = include_str!("style.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
pub(super) const SIMULATED: &str = "every figure is simulated, unless it is marked as measured";

/// `source` says where the figures come from.
pub(super) fn document(kind: &str, source: &str, content: &Markup) -> String {
    with_policy(kind, source, POLICY, content)
}

/// The same for a page that holds a script. It can still fetch nothing.
pub(super) fn scripted_document(kind: &str, source: &str, content: &Markup) -> String {
    with_policy(kind, source, &format!("{POLICY}; script-src 'unsafe-inline'"), content)
}

fn with_policy(kind: &str, source: &str, policy: &str, content: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(policy);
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

pub(super) fn colour(index: usize) -> String {
    format!("c{index}")
}

/// A name beside its colour.
pub(super) fn legend(index: usize, name: &str) -> Markup {
    html! { span class={ "key " (colour(index)) } { (name) } }
}

pub(super) fn list<'a>(title: &str, items: impl ExactSizeIterator<Item = &'a String>) -> Markup {
    html! {
        @if items.len() > 0 {
            section { h2 { (title) } ul { @for item in items { li { (item) } } } }
        }
    }
}

pub(super) fn card(label: &str, figure: &str, note: &str) -> Markup {
    html! { div.card { span { (label) } strong { (figure) } small { (note) } } }
}

/// The cards of CPU and of money, each from `before` to `after`.
pub(super) fn saving_cards(
    cpu: [Cores; 2],
    cost: [f64; 2],
    against: &str,
    is_claimed: bool,
) -> Markup {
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

/// Two bars on one scale. The bar for `before` has the colour of that `series`.
pub(super) fn bars(series: usize, before: Cores, after: Cores, most: Cores) -> Markup {
    let width = |cpu: Cores| format!("width:{:.1}%", 100.0 * (cpu / most.max(Cores(1e-9))));
    html! { td.bars { i class=(colour(series)) style=(width(before)) {} i.c0 style=(width(after)) {} } }
}
