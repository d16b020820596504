//! The two custom resources. Users store these, so fields are only ever added. The comments on
//! their fields are what `kubectl explain` prints.

mod common;
mod objective;
mod objective_status;
mod pool;

use kube::CustomResourceExt;
use kube::core::DeserializeGuard;
use serde_json::json;

pub(crate) use common::Verdict;
pub use common::{Condition, Quantity, Sources};
pub use objective::{LatencyObjective, ServiceSpec, Spec};
pub use objective_status::{DecisionRecord, ServiceStatus, Status};
pub use pool::{
    FunctionPool, FunctionSpec, FunctionStatus, PoolController, PoolMode, PoolSpec, PoolStatus,
};

/// An objective as it is watched. One that cannot be parsed does not stop the watch for the others.
pub type ObjectiveObject = DeserializeGuard<LatencyObjective>;
/// The same for a pool.
pub type PoolObject = DeserializeGuard<FunctionPool>;

/// The status that an objective shows, which is empty if it has none.
pub fn status_of(objective: &ObjectiveObject) -> &Status {
    static EMPTY: std::sync::LazyLock<Status> = std::sync::LazyLock::new(Status::default);
    objective.0.as_ref().ok().and_then(|it| it.status.as_ref()).unwrap_or(&EMPTY)
}

/// The CustomResourceDefinition of `LatencyObjective`, as YAML.
pub fn objective_definition() -> anyhow::Result<String> {
    let mut definition = serde_json::to_value(LatencyObjective::crd())?;
    let spec =
        &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"]["services"]["additionalProperties"]["x-kubernetes-validations"] = json!([{
        "rule": "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",
        "message": "minReplicas is above maxReplicas",
    }]);
    Ok(serde_saphyr::to_string(&definition)?)
}

/// The CustomResourceDefinition of `FunctionPool`, as YAML.
pub fn pool_definition() -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(&serde_json::to_value(FunctionPool::crd())?)?)
}
