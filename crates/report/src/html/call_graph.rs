//! The call graph, from left to right, with the critical path marked.

use maud::{Markup, html};

use crate::graph::{Calls, Graph, Service};

const MOST_SERVICES: usize = 24;
/// A service is on the critical path if it has this share of it.
const CRITICAL: f64 = 0.05;
const BOX_WIDTH: f64 = 196.0;
const BOX_HEIGHT: f64 = 42.0;
const CELL_WIDTH: f64 = 280.0;
const CELL_HEIGHT: f64 = 60.0;
const GAP: f64 = CELL_HEIGHT - BOX_HEIGHT;
const LONGEST_NAME: usize = 22;

struct Edge {
    from: usize,
    to: usize,
    calls: f64,
    is_awaited: bool,
}

/// Each node's column. A node is to the right of all its callers, except where the calls form a cycle.
fn columns(nodes: usize, edges: &[Edge]) -> Vec<usize> {
    let mut columns: Vec<Option<usize>> = vec![None; nodes];
    loop {
        let callers = |node: usize| {
            edges.iter().filter(move |edge| edge.to == node).map(|edge| columns[edge.from])
        };
        let waiting = (0..nodes).filter(|node| columns[*node].is_none());
        let Some(next) = waiting.min_by_key(|node| callers(*node).filter(Option::is_none).count())
        else {
            return columns.into_iter().flatten().collect();
        };
        columns[next] = Some(callers(next).flatten().max().map_or(0, |column| column + 1));
    }
}

/// Whether each node is on the critical path, or waits for one that is.
fn leads_to_critical(services: &[&Service], edges: &[Edge]) -> Vec<bool> {
    let mut leads = Vec::from_iter(services.iter().map(|it| it.critical_path_share >= CRITICAL));
    let awaited = edges.iter().filter(|edge| edge.is_awaited);
    while let Some(edge) = awaited.clone().find(|edge| leads[edge.to] && !leads[edge.from]) {
        leads[edge.from] = true;
    }
    leads
}

/// Each node's top left corner. A column is ordered by where its callers are, so that few lines cross.
fn places(columns: &[usize], edges: &[Edge]) -> Vec<[f64; 2]> {
    let nodes_in = |column: usize| (0..columns.len()).filter(move |node| columns[*node] == column);
    let tallest = columns.iter().map(|column| nodes_in(*column).count()).max().unwrap_or(0);
    let mut places = vec![[0.0; 2]; columns.len()];
    for column in 0..columns.len() {
        let height = |node: usize| {
            let callers =
                edges.iter().filter(|edge| edge.to == node && columns[edge.from] < column);
            tailfit_core::stats::mean(callers.map(|edge| places[edge.from][1]))
        };
        let is_leaf = |node: usize| edges.iter().all(|edge| edge.from != node);
        let mut nodes = Vec::from_iter(nodes_in(column).map(|node| (node, height(node))));
        nodes.sort_by(|a, b| a.1.total_cmp(&b.1).then(is_leaf(a.0).cmp(&is_leaf(b.0))));
        let top = (tallest - nodes.len()) as f64 / 2.0;
        for (row, (node, _)) in nodes.into_iter().enumerate() {
            places[node] =
                [2.0 + CELL_WIDTH * column as f64, GAP + CELL_HEIGHT * (top + row as f64)];
        }
    }
    places
}

/// An edge's path, which crosses any columns on its way between their boxes.
fn curve(edge: &Edge, places: &[[f64; 2]]) -> String {
    let (from, to) = (places[edge.from], places[edge.to]);
    let (mut x, mut y) = (from[0] + BOX_WIDTH, from[1] + BOX_HEIGHT / 2.0);
    let (end, bend) = (to[1] + BOX_HEIGHT / 2.0, (CELL_WIDTH - BOX_WIDTH) / 2.0);
    let mut path = format!("M{x},{y}");
    while x + CELL_WIDTH < to[0] {
        let (left, wanted) = (x + 2.0 * bend, (y + end) / 2.0);
        let boxes = places.iter().filter(|place| (place[0] - left).abs() < 1.0);
        let gaps =
            boxes.flat_map(|place| [place[1] - GAP / 2.0, place[1] + BOX_HEIGHT + GAP / 2.0]);
        let gap =
            gaps.min_by(|a, b| (a - wanted).abs().total_cmp(&(b - wanted).abs())).unwrap_or(wanted);
        path += &format!(" C{0},{y} {0},{gap} {left},{gap} h{1}", x + bend, BOX_WIDTH);
        (x, y) = (left + BOX_WIDTH, gap);
    }
    path + &format!(" C{},{y} {},{end} {},{end}", x + bend, to[0] - bend, to[0])
}

fn shortened(name: &str) -> String {
    match name.chars().count() > LONGEST_NAME {
        true => name.chars().take(LONGEST_NAME - 1).chain(['…']).collect(),
        false => name.into(),
    }
}

pub(super) fn section(graph: &Graph) -> Markup {
    let mut services: Vec<&Service> = graph.services.iter().filter(|it| it.visits > 0.0).collect();
    services.sort_by(|a, b| {
        b.critical_path_share.total_cmp(&a.critical_path_share).then(b.visits.total_cmp(&a.visits))
    });
    let left_out = services.split_off(services.len().min(MOST_SERVICES)).len();
    let node = |name: &str| services.iter().position(|it| it.name == name);
    let edge = |it: &Calls| {
        let (from, to) = (node(&it.from)?, node(&it.to)?);
        (from != to).then_some(Edge { from, to, calls: it.per_request, is_awaited: it.awaited })
    };
    let edges: Vec<Edge> = graph.calls.iter().filter_map(edge).collect();
    let (places, leads) =
        (places(&columns(services.len(), &edges), &edges), leads_to_critical(&services, &edges));
    let extent =
        |axis: usize, size: f64| places.iter().map(|it| it[axis] + size + GAP).fold(0.0, f64::max);
    let (width, height) = (extent(0, BOX_WIDTH), extent(1, BOX_HEIGHT));
    html! {
        section {
            h2 { "The call graph" }
            p {
                "Calls go from left to right. A dashed line is a call that the caller does not wait for. Each service shows its share of the time in the slowest 5% of recorded requests. The critical path is highlighted."
                @if left_out > 0 { " " (left_out) " services with smaller shares are left out." }
            }
            div.scroll {
                svg.graph viewBox={ "0 0 " (width) " " (height) } style={ "max-width:" (width) "px;min-width:" (width * 0.6) "px" } role="img" aria-label="The call graph" {
                    @for edge in &edges {
                        path.call.critical[edge.is_awaited && leads[edge.to]].sent[!edge.is_awaited] d=(curve(edge, &places)) {
                            title { (services[edge.from].name) " → " (services[edge.to].name) (format!(": {:.2} calls for each request", edge.calls)) }
                        }
                    }
                    @for (service, [x, y]) in services.iter().zip(&places) {
                        g {
                            title { (service.name) }
                            rect.critical[service.critical_path_share >= CRITICAL] x=(x) y=(y) width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="6" {}
                            text.name x=(x + 10.0) y=(y + 17.0) { (shortened(&service.name)) }
                            text x=(x + 10.0) y=(y + 33.0) {
                                (format!("{:.0}% of the tail", 100.0 * service.critical_path_share))
                                @if service.throttled { ", throttled" }
                            }
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_callee_stands_past_its_callers_and_a_cycle_ends() {
        let edge = |(from, to)| Edge { from, to, calls: 1.0, is_awaited: true };
        assert_eq!(columns(3, &[(2, 0), (2, 1), (1, 0)].map(edge)), [2, 1, 0]);
        assert_eq!(columns(3, &[(0, 1), (1, 2), (2, 1)].map(edge)), [0, 1, 2]);
    }
}
