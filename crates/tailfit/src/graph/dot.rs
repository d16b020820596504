//! The call graph for Graphviz.

use tailfit_report::figures::percent;
use tailfit_report::graph::Graph;

use crate::text::printable;

pub fn render(graph: &Graph) -> String {
    let mut lines =
        vec!["digraph calls {".to_owned(), "  rankdir=LR;".into(), "  node [shape=box];".into()];
    for service in graph.services.iter().filter(|service| service.visits > 0.0) {
        let (name, share) = (escaped(&service.name), percent(service.critical_path_share));
        let (note, colour) =
            if service.throttled { (", throttled", ", color=red") } else { ("", "") };
        lines.push(format!(r#"  "{name}" [label="{name}\n{share} of the tail{note}"{colour}];"#));
    }
    for call in &graph.calls {
        let style = if call.awaited { "" } else { ", style=dashed" };
        let (from, to) = (escaped(&call.from), escaped(&call.to));
        lines.push(format!(r#"  "{from}" -> "{to}" [label="{:.2}"{style}];"#, call.per_request));
    }
    lines.join("\n") + "\n}\n"
}

fn escaped(name: &str) -> String {
    printable(name).replace('\\', r"\\").replace('"', "\\\"")
}
