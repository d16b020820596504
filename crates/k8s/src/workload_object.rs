//! One type for every object that runs replicas of a pod.

use k8s_openapi::api::apps::v1::{DeploymentCondition, RollingUpdateDeployment};
use k8s_openapi::api::autoscaling::v2::CrossVersionObjectReference;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A Deployment, a StatefulSet, an Argo Rollout, or any custom kind with a scale subresource.
///
/// A custom kind may give these field names another meaning. A field of another shape reads as
/// absent, so that one such object does not fail a whole watch.
pub type WorkloadObject = kube::core::Object<WorkloadSpec, WorkloadStatus>;

/// The fields of a workload's `spec` that tailfit uses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", from = "Option<Value>")]
pub struct WorkloadSpec {
    /// The desired number of pods.
    pub replicas: Option<i32>,
    /// Selects its pods.
    pub selector: Option<LabelSelector>,
    /// The template of its pods.
    pub template: Option<PodTemplateSpec>,
    /// How new pods replace old ones.
    pub strategy: Option<Strategy>,
    /// In an Argo Rollout, the Deployment that holds its pod template.
    pub workload_ref: Option<CrossVersionObjectReference>,
}

/// The fields of a workload's `status` that tailfit uses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", from = "Option<Value>")]
pub struct WorkloadStatus {
    /// The number of its pods.
    pub replicas: Option<i32>,
    /// The number of its pods that have the newest template.
    pub updated_replicas: Option<i32>,
    /// Its conditions, such as `ReplicaFailure`.
    pub conditions: Vec<DeploymentCondition>,
}

/// The `strategy` of a Deployment or an Argo Rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    /// In a Deployment, `Recreate` or `RollingUpdate`.
    #[serde(rename = "type")]
    pub type_: Option<String>,
    /// The settings of a Deployment's rolling update.
    pub rolling_update: Option<RollingUpdateDeployment>,
    /// The settings of a Rollout's canary release.
    pub canary: Option<CanaryStrategy>,
    /// The settings of a Rollout's blue-green release.
    pub blue_green: Option<Map<String, Value>>,
}

/// The `strategy.canary` of an Argo Rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CanaryStrategy {
    /// How many pods a release may add.
    pub max_surge: Option<IntOrString>,
    /// How many pods a release may take down.
    pub max_unavailable: Option<IntOrString>,
    /// The mesh or ingress that splits the traffic.
    pub traffic_routing: Option<Map<String, Value>>,
}

// Both convert from an `Option`, because serde then accepts an object that lacks the field.
impl From<Option<Value>> for WorkloadSpec {
    fn from(spec: Option<Value>) -> Self {
        let spec = spec.unwrap_or_default();
        // A plain map of labels would read as an empty selector, which selects every pod.
        let is_label_selector = spec["selector"].as_object().is_some_and(|fields| {
            fields.keys().all(|key| key == "matchLabels" || key == "matchExpressions")
        });
        Self {
            replicas: field(&spec, "replicas"),
            selector: field(&spec, "selector").filter(|_| is_label_selector),
            template: field(&spec, "template").filter(|it: &PodTemplateSpec| {
                it.spec.as_ref().is_some_and(|pod| !pod.containers.is_empty())
            }),
            strategy: field(&spec, "strategy"),
            workload_ref: field(&spec, "workloadRef"),
        }
    }
}

impl From<Option<Value>> for WorkloadStatus {
    fn from(status: Option<Value>) -> Self {
        let status = status.unwrap_or_default();
        Self {
            replicas: field(&status, "replicas"),
            updated_replicas: field(&status, "updatedReplicas"),
            conditions: field(&status, "conditions").unwrap_or_default(),
        }
    }
}

fn field<T: DeserializeOwned>(object: &Value, name: &str) -> Option<T> {
    T::deserialize(object.get(name)?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_of_another_shape_read_as_absent() {
        for mut object in [
            json!({}),
            json!({"spec": "text", "status": 1}),
            json!({"spec": {"replicas": {"min": 1}, "selector": "app=a", "template": "web"}}),
            json!({"spec": {"selector": {"app": "a"}, "template": {"image": "web"}}}),
            json!({"status": {"replicas": "many", "conditions": {"ready": true}}}),
        ] {
            object["metadata"] = json!({"name": "web"});
            let workload: WorkloadObject = serde_json::from_value(object).unwrap();
            assert_eq!(workload.spec, WorkloadSpec::default());
            assert_eq!(workload.status.unwrap_or_default(), WorkloadStatus::default());
        }
    }
}
