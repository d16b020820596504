//! PodDisruptionBudgets, and the replicas at which they let a node be drained.

use serde_json::Value;
use tailfit_core::DisruptionBudget;

use super::{Stated, list, may_share_namespace, pod_count, text};

pub(super) struct Budget {
    namespace: Option<String>,
    selector: Value,
    /// Among all the pods that it selects. `None` if it never allows an eviction.
    drainable_from: Option<u32>,
}

impl Budget {
    pub fn parse(object: &Value) -> Result<Self, String> {
        let spec = &object["spec"];
        let least = pod_count(spec, "minAvailable")?.map(DisruptionBudget::MinAvailable);
        let most = pod_count(spec, "maxUnavailable")?.map(DisruptionBudget::MaxUnavailable);
        Ok(Self {
            namespace: text(&object["metadata"]["namespace"]),
            selector: spec["selector"].clone(),
            drainable_from: least.or(most).and_then(DisruptionBudget::drainable_from),
        })
    }

    /// Records this budget on the workloads that it covers. Where it covers several, none falls
    /// below what it has or what would do alone, and the largest makes up any shortfall.
    pub fn claim(&self, all: &mut [Stated]) {
        let Some(needed) = self.drainable_from else { return };
        let is_covered = |it: &&mut Stated| {
            may_share_namespace(&self.namespace, &it.workload)
                && selects(&self.selector, &it.labels)
        };
        let mut covered =
            Vec::from_iter(all.iter_mut().filter(is_covered).map(|it| &mut it.workload));
        covered.sort_by_key(|it| std::cmp::Reverse(it.replicas));
        // An autoscaler may take its workload down to its minimum at any time.
        let least = |it: &tailfit_core::Deployed| {
            it.autoscaler.as_ref().map_or(it.replicas, |hpa| hpa.min_replicas.min(it.replicas))
        };
        let mut shortfall = needed.saturating_sub(covered.iter().map(|it| least(it)).sum());
        for workload in covered {
            let own = least(workload).min(needed) + std::mem::take(&mut shortfall);
            workload.drainable_from = workload.drainable_from.max(own);
        }
    }
}

/// An empty selector selects every pod, and a missing one none.
fn selects(selector: &Value, labels: &Value) -> bool {
    let mut wanted = selector["matchLabels"].as_object().into_iter().flatten();
    let holds = |it: &Value| satisfies(it, labels.get(it["key"].as_str().unwrap_or_default()));
    selector.is_object()
        && wanted.all(|(key, value)| labels[key] == *value)
        && list(&selector["matchExpressions"]).iter().all(holds)
}

/// Whether `value` meets one of a selector's `matchExpressions`.
pub(super) fn satisfies(expression: &Value, value: Option<&Value>) -> bool {
    let is_listed = value.is_some_and(|it| list(&expression["values"]).contains(it));
    match expression["operator"].as_str() {
        Some("In") => is_listed,
        Some("NotIn") => !is_listed,
        Some("DoesNotExist") => value.is_none(),
        _ => value.is_some(),
    }
}
