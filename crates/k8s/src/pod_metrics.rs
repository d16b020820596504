//! The CPU use that `metrics.k8s.io` reports.

use std::time::Duration;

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
    window: Option<String>,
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

/// What one container used in one window.
pub(crate) struct ContainerReading {
    pub pod: String,
    pub container: String,
    pub used: Cores,
    /// The end of the window, since 1970.
    pub end: Millis,
    pub window: Option<Millis>,
}

/// Unreadable samples are left out.
pub(crate) async fn readings(client: &Client, namespace: &str) -> Result<Vec<ContainerReading>> {
    let kind = GroupVersionKind::gvk("metrics.k8s.io", "v1beta1", "PodMetrics");
    let kind = ApiResource::from_gvk_with_plural(&kind, "pods");
    let mut all = Vec::new();
    let pods = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
    for pod in list(&pods, "").await? {
        let Ok(metrics) = PodMetrics::deserialize(&pod.data) else { continue };
        let window = metrics.window.and_then(|it| it.parse::<kube::core::Duration>().ok());
        let window = window.map(|it| Millis::from_seconds(Duration::from(it).as_secs_f64()));
        let end = since_epoch(metrics.timestamp.0);
        all.extend(metrics.containers.into_iter().filter_map(
            |ContainerMetrics { name, usage }| {
                let used = Cores(amount(&usage.cpu)?);
                Some(ContainerReading { pod: pod.name_any(), container: name, used, end, window })
            },
        ));
    }
    Ok(all)
}

/// The CPU that each container of the namespace uses. Old samples are left out.
pub async fn cpu_use(client: &Client, namespace: &str, now: Millis) -> Result<ContainerUse> {
    let fresh = readings(client, namespace).await?.into_iter().filter(|it| now - it.end < MAX_AGE);
    Ok(fresh.map(|it| ((it.pod, it.container), it.used)).collect())
}
