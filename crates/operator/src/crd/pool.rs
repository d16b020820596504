//! The `FunctionPool` resource.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Quantity, Sources};

/// Functions that run as Deployments, and share an amount of CPU.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[serde(rename_all = "camelCase")]
#[kube(group = "tailfit.dev", version = "v1alpha1", kind = "FunctionPool", namespaced)]
#[kube(
    status = "PoolStatus",
    shortname = "fp",
    doc = "Shares CPU among functions by their latency objectives."
)]
#[kube(printcolumn = r#"{"name": "CPU", "type": "string", "jsonPath": ".status.cpu"}"#)]
#[kube(
    printcolumn = r#"{"name": "Recommended", "type": "string", "jsonPath": ".status.recommendedCpu"}"#
)]
#[kube(printcolumn = r#"{"name": "State", "type": "string", "jsonPath": ".status.state"}"#)]
#[kube(
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
pub struct PoolSpec {
    /// The most CPU that the functions may request together.
    pub cpu: Quantity,
    /// Recommend (the default) changes nothing. Replicas sets replicas. ReplicasAndSize also resizes pods in place.
    pub mode: Option<PoolMode>,
    /// queueing (the default) or ma-ppo.
    pub controller: Option<PoolController>,
    /// The share of a function's requests that ma-ppo lets miss to save a core. The default is 0.04.
    #[schemars(range(min = 0.002, max = 0.8))]
    pub thrift: Option<f64>,
    /// Where request metrics come from.
    #[serde(default)]
    pub sources: Sources,
    /// The functions.
    #[schemars(length(min = 1, max = 2000))]
    pub functions: Vec<FunctionSpec>,
}

/// A function that runs as a Deployment.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FunctionSpec {
    /// As its request metrics name the service.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Its Deployment, if that has another name.
    pub deployment: Option<String>,
    /// How long a warm run takes when nothing slows it, by percentile, such as p50 and p99.
    pub duration_ms: BTreeMap<String, f64>,
    /// The latency that a request should not pass. The default is twice the p99 of a run.
    pub objective_ms: Option<f64>,
    /// The share of a run that is CPU. The default is 0.84.
    pub cpu_fraction: Option<f64>,
    /// How long a new pod takes to be ready. The default is 5000.
    pub cold_start_ms: Option<f64>,
    /// The fewest pods. The default is 1.
    #[schemars(range(min = 1, max = 10_000))]
    pub min_replicas: Option<u32>,
    /// The most pods. The default is 1000.
    #[schemars(range(min = 1, max = 10_000))]
    pub max_replicas: Option<u32>,
    /// The smallest request of a pod. The default is 125m.
    pub min_cpu: Option<Quantity>,
    /// The largest request of a pod. The default is one core.
    pub max_cpu: Option<Quantity>,
    /// When the pool is short, functions with a higher priority get pods first. The default is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// How many requests a pod holds at once. The default is 1.
    #[schemars(range(min = 1, max = 100_000))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u32>,
    /// python, ruby, php, node, jvm, dotnet or go. A pod of the first four uses one core at most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// How many cores a pod can use at once, if its runtime does not tell.
    #[schemars(range(min = 1, max = 100_000))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
}

// The variants of these two have no comments, since Kubernetes rejects a schema that has those.
/// How much tailfit may change.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum PoolMode {
    #[default]
    Recommend,
    Replicas,
    ReplicasAndSize,
}

/// Which controller decides.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PoolController {
    MaPpo,
    #[default]
    Queueing,
}

/// What tailfit measures, recommends and does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    /// The generation of the spec that this is about.
    pub observed_generation: Option<i64>,
    /// The reason of the first condition that is False, or else that of Acting.
    pub state: Option<String>,
    /// What the functions request now.
    pub cpu: Option<String>,
    /// What they should request.
    pub recommended_cpu: Option<String>,
    /// Ready, MetricsFresh and Acting.
    pub conditions: Option<Vec<Condition>>,
    /// Each function that has a Deployment.
    pub functions: Option<Vec<FunctionStatus>>,
}

/// One function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FunctionStatus {
    /// As in the spec.
    pub name: String,
    /// Its pods now.
    pub replicas: u32,
    /// The mean CPU request of those pods.
    pub pod_cpu: String,
    /// The pods that it should have.
    pub recommended_replicas: u32,
    /// The request that each should have.
    pub recommended_pod_cpu: String,
    /// What was measured, and why it gets this much.
    pub message: String,
    /// Why it does not get what is recommended, or what the mode allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
}
