//! What `tailfit doctor --operator` checks in a cluster.

use kube::{Client, Resource};
use tailfit_core::Millis;
use tailfit_k8s::access::{Account, Permission, missing_permissions, resizes_in_place};
use tailfit_k8s::{ApiError, pod_metrics};

use crate::crd::LatencyObjective;

const TO_RECOMMEND: [Permission; 8] = [
    ("tailfit.dev", "latencyobjectives", &["get", "list", "watch"]),
    ("tailfit.dev", "latencyobjectives/status", &["patch"]),
    ("apps", "deployments", &["list", "watch"]),
    ("", "pods", &["list", "watch"]),
    ("autoscaling", "horizontalpodautoscalers", &["list", "watch"]),
    ("policy", "poddisruptionbudgets", &["list", "watch"]),
    ("metrics.k8s.io", "pods", &["list"]),
    ("events.k8s.io", "events", &["create"]),
];
const TO_ACT: [Permission; 6] = [
    ("", "limitranges", &["list", "watch"]),
    ("apps", "replicasets", &["list"]),
    ("apps", "deployments", &["patch"]),
    ("apps", "deployments/scale", &["patch"]),
    ("", "pods/resize", &["patch"]),
    ("autoscaling", "horizontalpodautoscalers", &["get", "create", "patch", "delete"]),
];
const IN_OWN_NAMESPACE: [Permission; 2] = [
    ("coordination.k8s.io", "leases", &["get", "create", "patch"]),
    ("", "configmaps", &["get", "list", "create", "patch", "delete"]),
];

/// What a cluster offers the operator.
#[derive(Debug)]
pub struct Preflight {
    /// Whether it knows `LatencyObjective`.
    pub has_definition: bool,
    /// Whether pods can be resized in place.
    pub can_resize: bool,
    /// Whether `metrics.k8s.io` answers.
    pub has_pod_metrics: bool,
    /// The permissions that the operator needs in order to recommend, and lacks.
    pub missing_to_recommend: Vec<String>,
    /// The permissions that it needs in order to act, and lacks.
    pub missing_to_act: Vec<String>,
}

impl Preflight {
    /// Checks for objectives in `namespace`. With no `account`, the caller's own permissions are checked.
    pub async fn run(
        client: &Client,
        namespace: &str,
        account: Option<Account<'_>>,
    ) -> Result<Self, ApiError> {
        let missing = |namespace, needed| missing_permissions(client, namespace, account, needed);
        let home = account.map_or(namespace, |it| it.namespace);
        let can_resize = resizes_in_place(client).await?;
        let group = client.list_api_group_resources(&LatencyObjective::api_version(&())).await;
        let has_definition = match group.map_err(ApiError::from) {
            Err(error) if error.is_not_found() => false,
            found => found.map(|_| true)?,
        };
        let has_pod_metrics = pod_metrics::cpu_use(client, namespace, Millis::ZERO).await.is_ok();
        let mut missing_to_recommend = missing(namespace, &TO_RECOMMEND).await?;
        missing_to_recommend.extend(missing(home, &IN_OWN_NAMESPACE).await?);
        let missing_to_act = missing(namespace, &TO_ACT).await?;
        Ok(Self {
            has_definition,
            can_resize,
            has_pod_metrics,
            missing_to_recommend,
            missing_to_act,
        })
    }
}
