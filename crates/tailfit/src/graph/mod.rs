//! `tailfit graph`: what the traces show.

mod dot;

use anyhow::Result;
use tailfit_core::prose::{counted, listed};
use tailfit_pipeline::graph::summarise;
use tailfit_report::Latencies;
use tailfit_report::figures::percent;
use tailfit_report::graph::{Api, Calls, Graph, Root, Service};

use crate::gather::read_workloads;
use crate::text::{Table, Text};
use crate::wording::FLAGS;
use crate::{args, output};

const ROOTS_SHOWN: usize = 30;

pub fn run(args: &args::Graph) -> Result<()> {
    let workloads = read_workloads(&args.manifests)?;
    let mut calibrated = args.input.calibrate(&args.pairs, workloads)?;
    calibrated.diagnostics.extend(calibrated.throttling_warnings());
    let warnings = FLAGS.warnings(&calibrated.diagnostics);
    let graph = summarise(&calibrated);
    if args.dot {
        output::warn(&warnings);
        return output::print(&dot::render(&graph));
    }
    output::show(args.format.get(), &graph, &warnings, text)
}

/// For each class and reason, a row for each of the commonest root spans, and one row for the rest.
fn roots(graph: &Graph) -> Vec<(String, usize, &Root)> {
    let mut all = Vec::from_iter(&graph.roots);
    all.sort_by_key(|it| {
        graph.roots.iter().position(|first| (&first.class, first.reason) == (&it.class, it.reason))
    });
    let mut rows = Vec::new();
    for alike in all.chunk_by(|a, b| (&a.class, a.reason) == (&b.class, b.reason)) {
        let (shown, rest) = alike.split_at(alike.len().min(ROOTS_SHOWN));
        rows.extend(shown.iter().map(|it| (it.name.clone(), it.traces, *it)));
        if !rest.is_empty() {
            let traces = rest.iter().map(|it| it.traces).sum();
            rows.push((format!("{} more", rest.len()), traces, alike[0]));
        }
    }
    rows
}

fn text(graph: &Graph) -> Text {
    let percentiles = |it: &Latencies| format!("p50 {}, p95 {}, p99 {}", it.p50, it.p95, it.p99);
    let rate = graph.rps.map_or(String::new(), |rate| format!(", at {rate}"));
    let traces = counted(graph.traces as usize, "trace");
    let mut summary = vec![
        format!("{traces} with {}{rate}.", counted(graph.spans as usize, "span")),
        format!("Latency: {}.", percentiles(&graph.latency_ms)),
    ];
    let unthrottled = percentiles(&graph.unthrottled_latency_ms);
    let is_seen = |it: &&Service| it.stalled_share > 0.0;
    let throttled = listed(graph.services.iter().filter(is_seen).map(|it| &it.name));
    summary.push(match throttled.as_str() {
        "" if graph.services.iter().any(|it| it.throttled) => {
            "The slowest traces show no throttling.".into()
        }
        "" => "No service shows throttling.".into(),
        names => format!("Without the throttling of {names}: {unthrottled}."),
    });

    let mut services: Vec<&Service> =
        graph.services.iter().filter(|service| service.visits > 0.0).collect();
    services.sort_by(|a, b| b.critical_path_share.total_cmp(&a.critical_path_share));
    let throttling = |it: &Service| match it.throttled {
        true if is_seen(&it) => format!("yes, {} of that path", percent(it.stalled_share)),
        true => "yes".into(),
        false => String::new(),
    };
    let queueing = |it: &Calls| match it.awaited {
        true => String::new(),
        false => format!("not awaited; queued for {}", it.queued_ms),
    };
    let uses = |it: &Api| {
        // An API that was told apart by its shape has no route, so its operations describe it.
        let last_word =
            |operation: &String| operation.rsplit('/').next().unwrap_or_default().to_owned();
        let calls: Vec<String> = match it.name.contains('#') {
            true => it.operations.iter().map(last_word).collect(),
            false => it.visits.keys().cloned().collect(),
        };
        let kind = if it.background { "(background) " } else { "" };
        format!("{kind}{}", if calls.is_empty() { "nothing".into() } else { listed(calls) })
    };
    let services = Table::of(services)
        .name("SERVICE", |it| &it.name)
        .number("CALLS/REQUEST", |it| format!("{:.2}", it.visits))
        .number("CRITICAL PATH OF SLOWEST 5%", |it| percent(it.critical_path_share))
        .prose("THROTTLED", throttling);
    let calls = Table::of(&graph.calls)
        .name("CALLER", |it| &it.from)
        .name("CALLEE", |it| &it.to)
        .number("CALLS/REQUEST", |it| format!("{:.2}", it.per_request))
        .prose("", queueing);
    let apis = Table::of(&graph.apis)
        .name("API", |it| &it.name)
        .number("SHARE", |it| percent(it.share))
        .prose("USES", uses);
    let roots = roots(graph);
    let roots = Table::of(&roots)
        .name("ROOT SPAN", |(name, ..)| name)
        .number("COUNT", |(_, traces, _)| traces)
        .name("CLASS", |(.., root)| &root.class)
        .prose("WHY", |(.., root)| root.reason);
    Text::default().lines(summary).table(services).table(calls).table(apis).table(roots)
}
