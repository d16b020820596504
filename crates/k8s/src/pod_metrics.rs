//! The CPU use that `metrics.k8s.io` reports.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use tailfit_core::{Cores, Millis};
use tailfit_sources::prometheus::ContainerUse;

use crate::Result;
use crate::kinds::list;
use crate::quantity::amount;
use crate::time::since_epoch;

/// metrics-server is usually at most a minute behind.
const MAX_AGE: Millis = Millis::from_seconds(90.0);

#[derive(Deserialize)]
struct PodMetrics {
    timestamp: Time,
    containers: Vec<ContainerMetrics>,
}

#[derive(Deserialize)]
struct ContainerMetrics {
    name: String,
    usage: ContainerUsage,
}

#[derive(Deserialize)]
struct ContainerUsage {
    cpu: Quantity,
}

/// The CPU that each container of the namespace uses. Old and unreadable samples are left out.
pub async fn cpu_use(client: &Client, namespace: &str, now: Millis) -> Result<ContainerUse> {
    let kind = GroupVersionKind::gvk("metrics.k8s.io", "v1beta1", "PodMetrics");
    let kind = ApiResource::from_gvk_with_plural(&kind, "pods");
    let mut used = ContainerUse::new();
    let pods = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
    for pod in list(&pods, "").await? {
        let metrics = PodMetrics::deserialize(&pod.data).ok();
        let fresh = metrics.filter(|it| now - since_epoch(it.timestamp.0) < MAX_AGE);
        for ContainerMetrics { name, usage } in fresh.into_iter().flat_map(|it| it.containers) {
            used.extend(amount(&usage.cpu).map(|cores| ((pod.name_any(), name), Cores(cores))));
        }
    }
    Ok(used)
}
