//! Keeps other namespaces' calls out of span metrics, which need not say where a span came from.

use std::collections::{BTreeMap, BTreeSet};

use super::client::{Client, Labels, label};
use super::kube_state::KubeState;
use super::pairing::ServiceWorkloads;
use super::promql;
use super::queries::{ANY_NAMESPACE, RequestQueries, Unscoped};
use crate::{Result, TimeRange};

/// The labels that may name a span's namespace. Only the first always does: the others may name the
/// collector's namespace, or a group of services.
const LABELS: [&str; 4] =
    ["k8s_namespace_name", "exported_namespace", "service_namespace", "namespace"];
/// If the workloads of the same name elsewhere use less than this share of a workload's CPU, their
/// calls are too few to matter.
const NEGLIGIBLE_SHARE: f64 = 0.05;

/// Narrows the queries by the best label that names the namespace.
pub(super) fn scope(
    client: &Client<'_>,
    mut requests: RequestQueries,
    range: TimeRange,
) -> Result<RequestQueries> {
    let counter = promql::counter(&requests.calls).filter(|it| it.contains(ANY_NAMESPACE));
    let Some(counter) = counter else { return Ok(requests) };
    let by = format!("{}, {}", requests.service_label, LABELS.join(", "));
    let query = format!("sum by ({by}) (rate({counter}[$window])) > 0");
    let seen: Vec<Labels> = client.coarse_range(&query, range)?.into_keys().collect();
    let names_it = |name: &&str| seen.iter().any(|it| label(it, name) == client.namespace);
    let chosen = LABELS.into_iter().find(names_it).unwrap_or(LABELS[0]);
    for labels in seen.iter().filter(|it| !it.contains_key(LABELS[0])) {
        let left_out = requests.unscoped.entry(requests.service(labels)).or_default();
        left_out.extend(labels.get(chosen).cloned());
    }
    if chosen != LABELS[0] {
        let narrower = format!(r#"{ANY_NAMESPACE},{chosen}=~"$namespace|""#);
        let RequestQueries { calls, errors, latency, native_latency, span_time, .. } =
            &mut requests;
        for query in
            [errors, latency, native_latency, span_time].into_iter().flatten().chain([calls])
        {
            *query = query.replace(ANY_NAMESPACE, &narrower);
        }
    }
    Ok(requests)
}

/// The services whose calls may include those of a busy workload of the same name in other
/// namespaces. Each comes with those namespaces.
pub(super) fn mixed<'a>(
    client: &Client<'_>,
    unscoped: &Unscoped,
    paired: &BTreeMap<&'a str, ServiceWorkloads<'_>>,
    kube_state: &KubeState,
    range: TimeRange,
) -> Result<BTreeMap<&'a str, BTreeSet<String>>> {
    let unscoped_services =
        || paired.iter().filter_map(|(name, it)| Some((*name, it, unscoped.get(*name)?)));
    // A manifest's name may hold anything, and a dot matches it without an escape.
    let pattern = |name: &str| name.replace(|it: char| !it.is_ascii_alphanumeric(), ".");
    let names = Vec::from_iter(unscoped_services().flat_map(|(_, it, _)| it.owners().map(pattern)));
    if names.is_empty() {
        return Ok(BTreeMap::new());
    }
    let query = format!(
        r#"max by (namespace, pod, container) (increase(container_cpu_usage_seconds_total{{pod=~"({})-.+",container!=""}}[$window]))"#,
        names.join("|")
    );
    let cpu = client.coarse_range(&query, range)?;
    let mut mixed = BTreeMap::new();
    for (service, versions, left_out) in unscoped_services() {
        let mut used: BTreeMap<&str, f64> = BTreeMap::new();
        for (labels, points) in cpu.iter().filter(|(labels, _)| versions.has(labels, kube_state)) {
            *used.entry(label(labels, "namespace")).or_default() += points.values().sum::<f64>();
        }
        let Some(own) = used.remove(client.namespace) else { continue };
        used.retain(|namespace, _| !left_out.contains(*namespace));
        if used.values().sum::<f64>() > NEGLIGIBLE_SHARE * own {
            mixed.insert(service, used.into_keys().map(str::to_owned).collect());
        }
    }
    Ok(mixed)
}
