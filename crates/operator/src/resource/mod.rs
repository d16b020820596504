//! The `LatencyObjective` resource. Users store these, so fields are only ever added.

mod explain;
mod spec;
mod status;
mod wishes;

use kube::CustomResourceExt;
use serde_json::{Value, json};

pub use explain::{Account, explain};
pub(crate) use spec::Quantity;
pub use spec::{LatencyObjective, Mode, Sources, Spec, WorkloadName};
pub(crate) use status::condition;
pub use status::{Condition, Decided, ServiceStatus, Status};
pub(crate) use wishes::cores;
pub use wishes::{Question, Wish, Wishes};

/// On an objective or a workload, any value but `false` stops all changes to it.
pub const PAUSE: &str = "tailfit.dev/paused";

pub(crate) fn is_paused(object: &Value) -> bool {
    object["metadata"]["annotations"][PAUSE]
        .as_str()
        .is_some_and(|it| !it.eq_ignore_ascii_case("false"))
}

/// The CustomResourceDefinition, as YAML.
pub fn definition() -> anyhow::Result<String> {
    let mut definition = serde_json::to_value(LatencyObjective::crd())?;
    let spec =
        &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"]["services"]["additionalProperties"]["x-kubernetes-validations"] = json!([{
        "rule": "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",
        "message": "minReplicas is above maxReplicas",
    }]);
    Ok(serde_saphyr::to_string(&definition)?)
}
