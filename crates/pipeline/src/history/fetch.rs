//! A namespace's history from Prometheus, by workload.

use std::collections::BTreeSet;

use tailfit_core::naming::owner_of;
use tailfit_core::{ContainerId, Deployed, Heap, Millis, UsageHistory, Warning};
use tailfit_sources::prometheus::{HistoryQuery, PodHistories, measured_namespaces};
use tailfit_sources::{Endpoint, TimeRange};

use super::owners::Owners;
use crate::error::{Error, Result};

/// CPU and memory. A pod of none of `workloads` is filed under the name that its own suggests.
/// It also notes the heaps that metrics show.
pub fn fetch_namespace(
    endpoint: &Endpoint,
    namespace: &str,
    range: TimeRange,
    workloads: &mut [Deployed],
) -> Result<UsageHistory> {
    let query = query(endpoint, namespace, range)?;
    let history = by_workload(&query, query.run(&|| ())?, workloads)?;
    mark_heaps(&query, &history, workloads)?;
    Ok(history)
}

/// Memory alone.
pub fn fetch_memory(
    endpoint: &Endpoint,
    namespace: &str,
    range: TimeRange,
    workloads: &[Deployed],
) -> Result<UsageHistory> {
    let query = query(endpoint, namespace, range)?;
    by_workload(&query, query.memory(&|| ())?, workloads)
}

/// The warning of a plan or a training that goes on without the history.
pub fn history_unread(error: &Error) -> Warning {
    Warning::new(
        "history-unread",
        format!("Memory is not sized, since its history could not be read: {error}."),
    )
}

fn query<'a>(
    endpoint: &'a Endpoint,
    namespace: &'a str,
    range: TimeRange,
) -> Result<HistoryQuery<'a>> {
    let size = measured_namespaces(endpoint, range.end)?.remove(namespace).unwrap_or_default();
    Ok(HistoryQuery { endpoint, namespace, size, range })
}

pub(crate) fn by_workload(
    query: &HistoryQuery<'_>,
    pods: PodHistories,
    workloads: &[Deployed],
) -> Result<UsageHistory> {
    let (owners, namespace) = (Owners::new(workloads.iter().enumerate()), Some(query.namespace));
    let names = pods.keys().map(|(pod, _)| pod.as_str());
    // A long name is cut short in its pods' names. Only such pods are looked up, since that is a slow query.
    let unknown = BTreeSet::from_iter(
        names.filter(|it| !workloads.is_empty() && owners.of_pod(it, namespace).is_none()),
    );
    let controllers = query.controllers(&unknown)?;
    let end = Millis::from_seconds(query.range.end.as_second() as f64);
    let mut history = UsageHistory { end, ..UsageHistory::default() };
    for ((pod, container), own) in pods {
        let of_controller = || {
            let (kind, name) = controllers.get(&pod)?;
            owners.of_controller(kind, name, namespace)
        };
        let workload =
            owners.of_pod(&pod, namespace).or_else(of_controller).map(|at| &workloads[at]);
        let id = ContainerId {
            workload: workload.map_or(owner_of(&pod), |it| &it.name).into(),
            namespace: namespace.map(Into::into),
            kind: workload.map(|it| it.kind.clone()),
            container: Some(container),
        };
        history.containers.entry(id).or_default().push(own);
    }
    Ok(history)
}

/// Notes a heap in the main container of each workload whose pods export a runtime's metrics.
pub(crate) fn mark_heaps(
    query: &HistoryQuery<'_>,
    history: &UsageHistory,
    workloads: &mut [Deployed],
) -> Result<()> {
    let pods = query.pods_with_heap()?;
    let marked =
        history.containers.iter().filter(|(_, own)| own.iter().any(|it| pods.contains(&it.pod)));
    let marked = BTreeSet::from_iter(marked.map(|(id, _)| (id.kind.as_ref(), &id.workload)));
    for workload in workloads.iter_mut().filter(|it| it.main.heap == Heap::Unknown) {
        if marked.contains(&(Some(&workload.kind), &workload.name)) {
            workload.main.heap = Heap::FollowsLimit;
        }
    }
    Ok(())
}
