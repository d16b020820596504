//! Reads workloads from manifests.

mod from_metrics;

pub use from_metrics::fetch_metrics;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::LimitRange;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::json;
use tailfit_core::Deployed;
pub use tailfit_inputs::{GivenAllocation, read_allocation, read_manifests};

use crate::workload_object::WorkloadObject;

/// Describes a workload from the API server, given the objects of its namespace that affect it.
/// `None` if it has no pod template, or if a value in it is not valid.
pub fn describe(
    workload: &WorkloadObject,
    hpas: &[&HorizontalPodAutoscaler],
    budgets: &[&PodDisruptionBudget],
    ranges: &[&LimitRange],
) -> Option<Deployed> {
    let others = json!([hpas, budgets, ranges]);
    let others = tailfit_inputs::list(&others).iter().flat_map(tailfit_inputs::list);
    tailfit_inputs::read_live([&json!(workload)], others).pop()?
}
