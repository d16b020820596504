//! PodDisruptionBudgets that require a number of pods. One in percent suits any number.

use serde_json::{Map, Value};
use tailfit_core::Deployed;

use super::{may_share_namespace, replica_count, text};

pub(super) struct Budget {
    namespace: Option<String>,
    labels: Map<String, Value>,
    min_available: u32,
}

impl Budget {
    pub fn parse(object: &Value) -> Option<Self> {
        let spec = &object["spec"];
        Some(Self {
            namespace: text(&object["metadata"]["namespace"]),
            // Expressions are not read, so a budget may cover more workloads than it really does.
            labels: spec["selector"]
                .as_object()?
                .get("matchLabels")
                .and_then(Value::as_object)
                .cloned()
                .unwrap_or_default(),
            min_available: replica_count(spec, "minAvailable").ok()??,
        })
    }

    /// Records this budget on `workload`, if it covers pods with these labels.
    pub fn claim(&self, workload: &mut Deployed, labels: &Value) {
        let selects = self.labels.iter().all(|(key, value)| labels[key] == *value);
        if selects && may_share_namespace(&self.namespace, workload) {
            workload.min_available = workload.min_available.max(self.min_available);
        }
    }
}
