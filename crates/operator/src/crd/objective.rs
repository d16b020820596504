//! The spec of a `LatencyObjective`, which the user writes.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailfit_k8s::WorkloadName;
use tailfit_k8s::ownership::claim::Mode;

use super::{Quantity, Sources, Status};

/// A latency objective for the requests that enter at one service.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(rename_all = "camelCase")]
#[kube(group = "tailfit.dev", version = "v1alpha1", kind = "LatencyObjective", namespaced)]
#[kube(status = "Status", shortname = "lo", doc = "Keeps a latency objective on the least CPU.")]
#[kube(printcolumn = r#"{"name": "Objective", "type": "string", "jsonPath": ".status.objective"}"#)]
#[kube(printcolumn = r#"{"name": "Latency", "type": "string", "jsonPath": ".status.latency"}"#)]
#[kube(printcolumn = r#"{"name": "CPU", "type": "string", "jsonPath": ".status.cpu"}"#)]
#[kube(
    printcolumn = r#"{"name": "Recommended", "type": "string", "jsonPath": ".status.recommendedCpu"}"#
)]
#[kube(printcolumn = r#"{"name": "State", "type": "string", "jsonPath": ".status.state"}"#)]
#[kube(
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
pub struct Spec {
    /// The service at which requests enter, as traces name it.
    #[schemars(length(min = 1))]
    pub entry: String,
    /// Such as p95=300ms, or /checkout:p99=1s for one API.
    #[schemars(length(min = 1, max = 16))]
    pub objectives: Vec<String>,
    /// Where metrics and traces come from.
    #[serde(default)]
    pub sources: Sources,
    /// The mode of each service that has none of its own: Recommend (the default), Floor, Replicas or ReplicasAndSize.
    pub mode: Option<Mode>,
    /// The most CPU that the services which tailfit acts on may request together.
    pub max_cpu: Option<Quantity>,
    /// Recommend and change only replicas.
    pub keep_pod_size: Option<bool>,
    /// In the mode ReplicasAndSize, also give running pods the recommended memory. No limit is lowered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_memory: Option<bool>,
    /// Keep enough pods to lose any one.
    pub spare_pod: Option<bool>,
    /// Modes and bounds, by the name that traces give each service.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 2000))]
    pub services: BTreeMap<String, ServiceSpec>,
}

/// What may be done to one service.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceSpec {
    /// Recommend changes nothing. Floor sets the minReplicas of your HPA. Replicas sets replicas. ReplicasAndSize also resizes pods in place.
    pub mode: Option<Mode>,
    /// Save the workload's HPA on the workload and delete it. The HPA is restored when tailfit releases the workload.
    pub take_over: Option<bool>,
    /// The fewest pods. The default is the HPA's, or else 2 for a workload that had 2 or more.
    #[schemars(range(min = 1, max = 100_000))]
    pub min_replicas: Option<u32>,
    /// The most pods. The default is the HPA's, or else twice what it had, or 4 more.
    #[schemars(range(min = 1, max = 100_000))]
    pub max_replicas: Option<u32>,
    /// The smallest request of a pod. The default is 50m.
    pub min_cpu: Option<Quantity>,
    /// The largest request of a pod. The default is one core, or the template's request if that is more.
    pub max_cpu: Option<Quantity>,
    /// Its workload, if that has another name or is not a Deployment.
    pub workload: Option<WorkloadName>,
}
