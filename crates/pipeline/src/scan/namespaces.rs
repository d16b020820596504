//! Feeds the scanner one namespace at a time, so that only one namespace's history is in memory.

use std::collections::BTreeMap;

use tailfit_core::{Deployed, Millis, PodHistory, UsageHistory};
use tailfit_inputs::{Source, read_history};
use tailfit_k8s::manifests::rebuild_workloads;
use tailfit_k8s::time::timestamp;
use tailfit_sizing::has_enough_history;
use tailfit_sources::TimeRange;
use tailfit_sources::prometheus::{Containers, HistoryQuery, PodHistories};

use super::failing::crash_loops;
use super::inputs::Server;
use super::latency::Metrics;
use super::scanner::Scanner;
use crate::Diagnostic;
use crate::error::Result;
use crate::history::{by_workload, mark_heaps};

const FETCHING: &str = "Fetching the history";

pub(super) fn of_file(
    scanner: &mut Scanner<'_>,
    source: &Source,
    workloads: Vec<Deployed>,
) -> Result<()> {
    let mut history = read_history(source)?;
    history.containers.retain(|id, _| scanner.request.covers(id.namespace.as_deref()));
    scanner.add(history, workloads, None, true);
    Ok(())
}

/// Without `workloads`, they are rebuilt from metrics.
pub(super) fn of_servers(
    scanner: &mut Scanner<'_>,
    servers: &[Server],
    range: TimeRange,
    workloads: Option<Vec<Deployed>>,
) -> Result<()> {
    let has_manifests = workloads.is_some();
    let by_namespace = grouped(scanner, servers, workloads);
    let queries = |namespace| {
        let own = servers
            .iter()
            .filter_map(move |it| Some((&it.endpoint, *it.namespaces.get(namespace)?)));
        own.map(move |(endpoint, size)| HistoryQuery { endpoint, namespace, size, range })
    };
    let names = Vec::from_iter(by_namespace.keys().cloned());
    let replies = Vec::from_iter(
        names.iter().map(|it| queries(it.as_str()).take(1).map(|it| it.replies()).sum::<usize>()),
    );
    let progress = scanner.progress;
    progress.begin(FETCHING, replies.iter().sum());
    for (at, (namespace, mut workloads)) in names.iter().zip(by_namespace.into_values()).enumerate()
    {
        let Some((query, pods)) =
            first_with_enough(queries(namespace.as_str()), &|| progress.step())?
        else {
            scanner.add(UsageHistory::default(), workloads, None, false);
            continue;
        };
        let times = pods.values().filter_map(|it| it.cpu.range());
        let seen = times.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
        if let Some([_, last]) = seen.filter(|_| !has_manifests) {
            let inventory = query.inventory(timestamp(last))?;
            workloads = inventory.map(|it| rebuild_workloads(&it, namespace)).unwrap_or_default();
        }
        let mut history = by_workload(&query, pods, &workloads)?;
        mark_heaps(&query, &history, &mut workloads)?;
        // The other pods are of workloads that were deleted, or that the manifests leave out.
        history
            .containers
            .retain(|id, pods| id.kind.is_some() || !has_manifests && is_recent(pods, history.end));
        let containers =
            Containers { endpoint: query.endpoint, namespace: Some(namespace), name: None };
        match containers.restarted(range.end) {
            Ok(recent) => scanner.crash_loops = crash_loops(&recent, &workloads),
            Err(error) => scanner.warn(Diagnostic::new(
                "restarts-unread",
                format!("Crash loops in {namespace} are not listed, since its restarts could not be read: {error}."),
            )),
        }
        let metrics = seen.map(|[first, _]| Metrics {
            first: query.endpoint,
            servers,
            range: TimeRange { start: timestamp(first), ..range },
        });
        if scanner.add(history, workloads, metrics, false) {
            progress.begin(FETCHING, replies[at + 1..].iter().sum());
        }
    }
    progress.end();
    Ok(())
}

fn is_recent(pods: &[PodHistory], end: Millis) -> bool {
    pods.iter().filter_map(|it| it.memory.range()).any(|[_, last]| end - last < tailfit_core::DAY)
}

/// A manifest that states no namespace goes to the one that was chosen, or that is the only one.
fn grouped(
    scanner: &Scanner<'_>,
    servers: &[Server],
    workloads: Option<Vec<Deployed>>,
) -> BTreeMap<String, Vec<Deployed>> {
    let measured = servers.iter().flat_map(|it| it.namespaces.keys());
    let measured = measured.filter(|it| scanner.request.covers(Some(it)));
    let measured = BTreeMap::from_iter(measured.map(|it| (it.clone(), Vec::new())));
    let Some(workloads) = workloads else { return measured };
    let only = measured.keys().next().filter(|_| measured.len() == 1);
    let mut all: BTreeMap<String, Vec<Deployed>> = BTreeMap::new();
    for workload in workloads {
        let namespace = workload.namespace.as_ref().or(only).cloned().unwrap_or_default();
        all.entry(namespace).or_default().push(workload);
    }
    all
}

/// The first server's history, unless only a later one has a day of it. A cluster may run a
/// Prometheus with a short retention beside one with a long one.
fn first_with_enough<'a>(
    queries: impl Iterator<Item = HistoryQuery<'a>>,
    on_reply: &(dyn Fn() + Sync),
) -> Result<Option<(HistoryQuery<'a>, PodHistories)>> {
    let mut first = None;
    for query in queries {
        let pods = if first.is_none() { query.run(on_reply)? } else { query.run(&|| ())? };
        let end = Millis::from_seconds(query.range.end.as_second() as f64);
        let (keys, pods): (Vec<_>, Vec<_>) = pods.into_iter().unzip();
        let is_enough = has_enough_history(&pods, end);
        let found = Some((query, keys.into_iter().zip(pods).collect()));
        if is_enough {
            return Ok(found);
        }
        first = first.or(found);
    }
    Ok(first)
}
