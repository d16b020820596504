//! The call graph: the services, calls and APIs that the traces show.

use std::collections::BTreeSet;

use tailfit_core::{App, Millis, Percentile};
use tailfit_report::Latencies;
use tailfit_report::graph::{Api, Calls, Edge, Graph, Root, Service};
use tailfit_traces::{PathShare, Recording, RootGroup, Stalls, Tail, critical_path, edges};

use crate::Calibrated;

/// Also shows where the slowest requests spend their time.
pub fn summarise(calibrated: &Calibrated) -> Graph {
    let recording = &calibrated.recording;
    let Recording { as_read, app, .. } = recording;
    let (visits, throttled, front_door) = (app.visits(), calibrated.throttled(), app.front_door());
    let path = critical_path(app, &front_door, Percentile::P95, Stalls::Included);
    let whole = path.iter().map(PathShare::total).sum::<Millis>().max(Millis(1e-9));
    let service = |name: &String| {
        let id = app.service_id(name);
        let share = id.map(|id| path[id]).unwrap_or_default();
        Service {
            name: name.clone(),
            throttled: id.is_some_and(|id| throttled[id]),
            visits: id.map_or(0.0, |id| visits[id]),
            critical_path_share: share.total() / whole,
            stalled_share: share.stall / whole,
        }
    };
    let call = |edge: tailfit_traces::Edge| Calls {
        from: app.services[edge.from].name.clone(),
        to: app.services[edge.to].name.clone(),
        per_request: edge.calls,
        awaited: edge.awaited,
        queued_ms: edge.queued,
    };
    let calls: Vec<Calls> = edges(app).into_iter().map(call).collect();
    let edge = |it: &Calls| Edge { from: it.from.clone(), to: it.to.clone() };
    let root = |it: &RootGroup| Root {
        name: it.name.clone(),
        class: it.class.to_string(),
        reason: it.reason,
        traces: it.count,
    };
    // Services that share a name across namespaces are renamed after reading, so list both names.
    let names: BTreeSet<&String> =
        as_read.services.iter().chain(app.services.iter().map(|it| &it.name)).collect();
    Graph {
        roots: recording.roots.iter().map(root).collect(),
        traces: as_read.traces,
        spans: as_read.spans,
        services: names.into_iter().map(service).collect(),
        edges: as_read.edges.iter().cloned().map(|(from, to)| Edge { from, to }).collect(),
        repaired_edges: calls.iter().map(edge).collect(),
        calls,
        apis: app.apis.iter().map(|each| api(app, each)).collect(),
        latency_ms: Latencies::from_fn(|percentile| recording.latency(percentile)),
        unthrottled_latency_ms: Latencies::from_fn(|it| Tail::of(app, &front_door, it).estimate),
        rps: recording.rate,
    }
}

fn api(app: &App, api: &tailfit_core::Api) -> Api {
    let mut visits = std::collections::BTreeMap::new();
    let mut operations = BTreeSet::new();
    for request in &api.requests {
        request.root.walk(&mut |visit| {
            *visits.entry(&app.services[visit.service].name).or_insert(0.0) += request.weight
        });
        request.root.own_steps(&mut |step| {
            operations.extend(step.callee().map(|callee| &callee.operation))
        });
    }
    // Rounding keeps a sum of many weights from turning 1 into 0.9999999999999998.
    let rounded = |mean: f64| (mean * 1e9).round() / 1e9;
    Api {
        name: api.name.clone(),
        share: api.share / app.apis.iter().map(|api| api.share).sum::<f64>(),
        visits: visits.into_iter().map(|(name, mean)| (name.clone(), rounded(mean))).collect(),
        background: api.background,
        operations: operations.into_iter().map(|operation| operation.to_string()).collect(),
    }
}
