//! A HorizontalPodAutoscaler that can be deleted and created again without losing a field.

use k8s_openapi::api::autoscaling::v2::{CrossVersionObjectReference, HorizontalPodAutoscaler};
use kube::api::{ObjectMeta, TypeMeta};
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::managed_fields::{FIELD_MANAGER, ReplicaField};

/// `k8s-openapi`'s own type would drop the fields that a newer Kubernetes has added to the spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Resource)]
#[resource(inherit = HorizontalPodAutoscaler)]
pub struct Hpa {
    /// Its metadata.
    pub metadata: ObjectMeta,
    /// Its spec.
    pub spec: HpaSpec,
    #[serde(flatten)]
    types: Option<TypeMeta>,
}

/// The fields of the spec that tailfit reads, and all others as they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HpaSpec {
    /// The workload that it scales.
    pub scale_target_ref: CrossVersionObjectReference,
    #[serde(skip_serializing_if = "Option::is_none")]
    min_replicas: Option<u32>,
    max_replicas: u32,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Hpa {
    /// Its `minReplicas`.
    pub fn min_replicas(&self) -> ReplicaField<'_> {
        let value = self.spec.min_replicas.unwrap_or(1);
        ReplicaField { metadata: &self.metadata, name: "minReplicas", value }
    }

    /// Its `maxReplicas`.
    pub fn max_replicas(&self) -> ReplicaField<'_> {
        let value = self.spec.max_replicas;
        ReplicaField { metadata: &self.metadata, name: "maxReplicas", value }
    }

    /// Whether `minReplicas` is known to be the user's, and not a floor that tailfit set.
    pub fn has_users_minimum(&self) -> bool {
        self.min_replicas().manager().is_some_and(|it| it != FIELD_MANAGER)
    }

    /// Whether it scales the workload of this kind and name.
    pub fn scales(&self, kind: &str, name: &str) -> bool {
        self.spec.scale_target_ref.kind == kind && self.spec.scale_target_ref.name == name
    }

    /// What to create to have it back, without the metadata that the API server sets.
    pub(crate) fn manifest(&self) -> Self {
        let metadata = ObjectMeta {
            name: Some(self.name_any()),
            labels: self.metadata.labels.clone(),
            annotations: self.metadata.annotations.clone(),
            ..ObjectMeta::default()
        };
        Self { metadata, spec: self.spec.clone(), types: Some(TypeMeta::resource::<Self>()) }
    }
}
