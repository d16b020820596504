//! The status of a `LatencyObjective`, which the operator writes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailfit_k8s::ownership::claim::Mode;

use super::Condition;

/// What tailfit measures, recommends and does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this is about.
    pub observed_generation: Option<i64>,
    /// The reason of the first condition that is False, or else that of Acting.
    pub state: Option<String>,
    /// The objectives.
    pub objective: Option<String>,
    /// The measured latency for each objective.
    pub latency: Option<String>,
    /// What the services' own containers request now.
    pub cpu: Option<String>,
    /// What those containers should request.
    pub recommended_cpu: Option<String>,
    /// Ready, ModelReady, MetricsFresh, TracesFresh, ObjectiveMet, Acting, TwinConfirmed and Seasonal.
    pub conditions: Option<Vec<Condition>>,
    /// Each service that has a workload.
    pub services: Option<Vec<ServiceStatus>>,
    /// What was missing or doubtful when the model was made.
    pub warnings: Option<Vec<String>>,
}

/// One service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceStatus {
    /// Its name in traces.
    pub name: String,
    /// Its workload, as KIND/NAME.
    pub workload: String,
    /// The mode that the spec gives it.
    pub mode: Mode,
    /// Whether it gets what is recommended.
    pub acting: bool,
    /// Its pods now, without those that cannot be scheduled.
    pub replicas: u32,
    /// The mean CPU request of those pods.
    pub pod_cpu: String,
    /// Its pods that are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<u32>,
    /// Its pods that cannot be scheduled, if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_replicas: Option<u32>,
    /// The pods that it should have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommended_replicas: Option<u32>,
    /// The request that each should have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommended_pod_cpu: Option<String>,
    /// The memory request that its history calls for. It needs a day of history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommended_memory: Option<String>,
    /// The memory limit that goes with that request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommended_memory_limit: Option<String>,
    /// Why, in a stable code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Why, in a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Why it does not get what is recommended, or what its mode allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    /// The last few decisions, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<DecisionRecord>,
}

/// A recommendation, a change or a hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DecisionRecord {
    /// When.
    pub time: String,
    /// Why, in a stable code.
    pub reason: String,
    /// What and why, in sentences.
    pub message: String,
}

impl Status {
    /// Each service.
    pub fn services(&self) -> &[ServiceStatus] {
        self.services.as_deref().unwrap_or_default()
    }

    /// Each condition.
    pub fn conditions(&self) -> &[Condition] {
        self.conditions.as_deref().unwrap_or_default()
    }
}
