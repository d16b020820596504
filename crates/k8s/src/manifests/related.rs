//! Joins workloads to the autoscalers, budgets and policies that affect them.

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{LimitRange, ResourceQuota};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use tailfit_core::Deployed;

use super::autoscaler::Scaler;
use super::disruption::Budget;
use super::fields::Reference;
use super::namespace::Policies;
use super::quota;
use super::workload::{self, ParsedWorkload};
use crate::workload_object::WorkloadObject;

/// All the objects that may affect a workload.
#[derive(Default)]
pub(super) struct RelatedObjects {
    pub scalers: Vec<Scaler>,
    pub budgets: Vec<Budget>,
    pub quotas: Vec<ResourceQuota>,
    pub policies: Policies,
    /// The targets of the VerticalPodAutoscalers that are not `Off`.
    pub vpa_targets: Vec<Reference>,
}

impl RelatedObjects {
    /// Records each object on the workloads that it affects. `unscaled` only count towards quotas.
    pub fn apply(
        &self,
        mut all: Vec<ParsedWorkload>,
        unscaled: &[ParsedWorkload],
    ) -> Vec<Deployed> {
        for ParsedWorkload { deployed, .. } in &mut all {
            self.scalers.iter().for_each(|scaler| scaler.apply(deployed));
            deployed.has_vpa = self.vpa_targets.iter().any(|it| it.refers_to(deployed));
            deployed.is_singleton &= deployed.autoscaler.is_none();
        }
        self.budgets.iter().for_each(|budget| budget.apply(&mut all));
        self.quotas.iter().for_each(|it| quota::apply(it, &mut all, unscaled));
        all.into_iter().map(|it| it.deployed).collect()
    }
}

/// Describes a workload from the API server, given the objects of its namespace that affect it.
/// `None` if it has no pod template, or if a value in it is not valid.
///
/// A workload with no `types` is taken to be a Deployment.
pub fn describe(
    workload: &WorkloadObject,
    hpas: &[&HorizontalPodAutoscaler],
    budgets: &[&PodDisruptionBudget],
    ranges: &[&LimitRange],
) -> Option<Deployed> {
    let limit_ranges = ranges.iter().copied().cloned().collect();
    let related = RelatedObjects {
        scalers: hpas.iter().filter_map(|hpa| Scaler::from_hpa(hpa).ok()).collect(),
        budgets: budgets.iter().filter_map(|budget| Budget::new(budget).ok()).collect(),
        policies: Policies { limit_ranges, ..Policies::default() },
        ..RelatedObjects::default()
    };
    let parsed = workload::parse(workload, &related.policies).ok()??;
    related.apply(vec![parsed], &[]).pop()
}
