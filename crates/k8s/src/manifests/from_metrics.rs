//! Rebuilds a namespace's manifests from what kube-state-metrics and cAdvisor show.

use serde_json::{Value, json};
use tailfit_core::Deployed;
use tailfit_inputs::Source;
use tailfit_sources::prometheus::{
    FetchedMetrics, Inventory, MetricsQuery, ObservedContainer, ObservedHpa, ObservedWorkload,
};
use tailfit_sources::{Endpoint, SourceError};

use super::files::{read_cluster_objects, read_manifests};
use super::workload::REBUILT_ANNOTATION;

const HEADER: &str = "# Rebuilt from metrics, with only what tailfit reads. Never apply it.\n";

/// Fetches a namespace's metrics, with manifests that are rebuilt from them.
pub fn fetch_metrics(
    query: &MetricsQuery<'_>,
    endpoint: &Endpoint,
) -> Result<FetchedMetrics, SourceError> {
    query.run(endpoint, |inventory| rebuild(inventory, query.namespace))
}

/// The workloads of every kind that metrics show in a namespace.
pub fn rebuild_workloads(inventory: &Inventory, namespace: &str) -> Vec<Deployed> {
    let source = |text: String| Source::memory("the namespace", text);
    let read =
        yaml(inventory, namespace).ok().and_then(|it| read_cluster_objects(&[source(it)]).ok());
    read.unwrap_or_default().workloads
}

/// The workloads are read back from the YAML, so that a saved copy of it gives the same plan.
fn rebuild(inventory: &Inventory, namespace: &str) -> Result<(String, Vec<Deployed>), String> {
    let yaml = yaml(inventory, namespace)?;
    let deployed = read_manifests(&[Source::memory("the namespace", yaml.as_str())]);
    Ok((yaml, deployed.map_err(|error| error.to_string())?))
}

fn yaml(inventory: &Inventory, namespace: &str) -> Result<String, String> {
    let workloads = inventory.workloads.iter().map(|it| workload(it, namespace));
    let mut yaml = HEADER.to_owned();
    for object in workloads.chain(inventory.hpas.iter().map(|it| hpa(it, namespace))) {
        yaml += "---\n";
        yaml += &serde_saphyr::to_string(&object).map_err(|error| error.to_string())?;
    }
    Ok(yaml)
}

fn workload(observed: &ObservedWorkload, namespace: &str) -> Value {
    let ObservedWorkload { kind, name, replicas, containers } = observed;
    json!({
        "apiVersion": if kind == "Rollout" { "argoproj.io/v1alpha1" } else { "apps/v1" },
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, "annotations": {REBUILT_ANNOTATION: "true"}},
        "spec": {
            "replicas": replicas,
            "template": {"spec": {"containers": Value::from_iter(containers.iter().map(container))}},
        },
    })
}

fn container(observed: &ObservedContainer) -> Value {
    let mut container = json!({"name": observed.name});
    for (section, amounts) in [("requests", observed.requests), ("limits", observed.limits)] {
        if let Some(cpu) = amounts.cpu {
            container["resources"][section]["cpu"] = cpu.to_string().into();
        }
        if let Some(bytes) = amounts.memory_bytes {
            container["resources"][section]["memory"] = format!("{bytes:.0}").into();
        }
    }
    container
}

fn hpa(observed: &ObservedHpa, namespace: &str) -> Value {
    let metric = observed.cpu_percent.map_or(json!({"type": "External"}), |percent| {
        let target = json!({"type": "Utilization", "averageUtilization": percent});
        json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})
    });
    json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": observed.name, "namespace": namespace},
        "spec": {
            "scaleTargetRef": {"kind": observed.target_kind, "name": observed.target_name},
            "minReplicas": observed.min_replicas,
            "maxReplicas": observed.max_replicas,
            "metrics": [metric],
        },
    })
}
