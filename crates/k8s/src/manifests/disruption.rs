//! PodDisruptionBudgets, and the replicas at which they let a node be drained.

use std::cmp::Reverse;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::{Selector, SelectorExt};
use tailfit_core::{Deployed, DisruptionBudget};

use super::fields::{may_share_namespace, pod_count};
use super::workload::ParsedWorkload;

pub struct Budget {
    namespace: Option<String>,
    /// An empty selector selects every pod. A missing or invalid one selects none.
    selector: Option<Selector>,
    /// The fewest selected pods of which one may be evicted. `None` if no number is enough.
    drainable_from: Option<u32>,
}

impl Budget {
    pub fn new(budget: &PodDisruptionBudget) -> Result<Self, String> {
        let spec = budget.spec.clone().unwrap_or_default();
        let min_available = pod_count("minAvailable", spec.min_available.as_ref())?;
        let max_unavailable = pod_count("maxUnavailable", spec.max_unavailable.as_ref())?;
        let rule = min_available
            .map(DisruptionBudget::MinAvailable)
            .or(max_unavailable.map(DisruptionBudget::MaxUnavailable));
        Ok(Self {
            namespace: budget.metadata.namespace.clone(),
            selector: spec.selector.and_then(|it| it.try_into().ok()),
            drainable_from: rule.and_then(DisruptionBudget::drainable_from),
        })
    }

    /// Records this budget on the workloads that it covers. If it covers several, each keeps the
    /// replicas that it has, up to the number that the budget needs. The largest workload makes
    /// up any shortfall.
    pub fn apply(&self, all: &mut [ParsedWorkload]) {
        let (Some(needed), Some(selector)) = (self.drainable_from, &self.selector) else { return };
        let is_covered = |it: &&mut ParsedWorkload| {
            may_share_namespace(&self.namespace, &it.deployed.namespace)
                && it.deployed.has_replicas()
                && selector.matches(&it.pod_labels)
        };
        let mut covered =
            Vec::from_iter(all.iter_mut().filter(is_covered).map(|it| &mut it.deployed));
        covered.sort_by_key(|it| Reverse(it.replicas));
        // An autoscaler may take its workload down to its minimum at any time.
        let fewest = |it: &Deployed| {
            it.autoscaler.as_ref().map_or(it.replicas, |hpa| hpa.min_replicas.min(it.replicas))
        };
        let mut shortfall = needed.saturating_sub(covered.iter().map(|it| fewest(it)).sum());
        for workload in covered {
            let own = fewest(workload).min(needed) + std::mem::take(&mut shortfall);
            workload.drainable_from = workload.drainable_from.max(own);
        }
    }
}
