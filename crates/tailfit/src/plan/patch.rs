//! A plan as strategic merge patches, for Kustomize or `kubectl patch`.

use anyhow::Result;
use serde_json::{Value, json};
use tailfit_core::{Allocation, Autoscaler, AutoscalerKind, Container, Cores, Deployed, Pods};
use tailfit_report::ServicePods;
use tailfit_report::plan::Plan;

use super::Setting;
use crate::text::printable;

pub(super) fn render(
    setting: &Setting<'_>,
    allocation: &Allocation,
    plan: &Plan,
) -> Result<String> {
    let mut documents = Vec::new();
    for ((id, pods), service) in allocation.iter().zip(&plan.services) {
        let Some(member) = setting.fleet.members[id].as_ref().filter(|member| !member.unmeasured)
        else {
            continue;
        };
        let Some(workload) = &member.workload else { continue };
        let comment = format!("# {}\n", printable(&service.reason));
        if let Some(patch) = workload_patch(workload, pods) {
            let limit = patch.pointer("/spec/template/spec/containers/0/resources/limits/cpu");
            let change = workload.main.limit.zip(limit.and_then(Value::as_str));
            let change = change.map(|(old, new)| {
                format!(
                    "# The limit keeps its ratio to the request: it was {old}, and becomes {new}.\n"
                )
            });
            documents
                .push(comment + &change.unwrap_or_default() + &serde_saphyr::to_string(&patch)?);
        }
        if let Some(patch) = hpa_patch(workload, &service.planned, member.limits.min_replicas)? {
            documents.push(serde_saphyr::to_string(&patch)?);
        }
    }
    let advice = "For Kustomize or `kubectl patch`. Not for `kubectl apply`, which can delete the fields left out.";
    let accuracy: String = plan.accuracy.iter().map(|it| format!("# {}\n", it.summary)).collect();
    Ok(format!(
        "{accuracy}# {}\n# {advice}\n{}",
        printable(&plan.headline()),
        documents.join("---\n")
    ))
}

fn object(api_version: &str, kind: &str, name: &str, workload: &Deployed, spec: Value) -> Value {
    let mut metadata = json!({ "name": name });
    if let Some(namespace) = &workload.namespace {
        metadata["namespace"] = json!(namespace);
    }
    json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec })
}

fn workload_patch(workload: &Deployed, pods: &Pods) -> Option<Value> {
    let mut spec = serde_json::Map::new();
    if workload.autoscaler.is_none() {
        spec.insert("replicas".into(), json!(pods.replicas));
    }
    // A first request would change the QoS class.
    if !workload.best_effort && workload.can_be_resized() {
        let container = json!({ "name": workload.main.name, "resources": resources(&workload.main, pods.request) });
        spec.insert("template".into(), json!({ "spec": { "containers": [container] } }));
    }
    (!spec.is_empty()).then(|| {
        object(&workload.api_version, &workload.kind, &workload.name, workload, spec.into())
    })
}

/// Keeps the ratio of limit to request, and so never adds a limit or changes the QoS class.
fn resources(today: &Container, request: Cores) -> Value {
    let quantity = |millicores: u64| json!({ "cpu": format!("{millicores}m") });
    let mut resources = json!({ "requests": quantity(request.millicores()) });
    let pods = today.request.map(|old| Pods { replicas: 1, request: old, limit: today.limit });
    if let Some(limit) = pods.and_then(|pods| pods.resized(request).limit) {
        resources["limits"] = quantity(limit.millicores());
    }
    resources
}

/// Sets the target at which the HPA runs the planned replicas at the planned load.
fn hpa_patch(
    workload: &Deployed,
    planned: &ServicePods,
    min_replicas: u32,
) -> Result<Option<Value>> {
    // Without a request there is no utilisation to aim at.
    let Some(hpa) = workload.autoscaler.as_ref().filter(|_| !workload.best_effort) else {
        return Ok(None);
    };
    let Autoscaler { name, kind, max_replicas, other_metrics, .. } = hpa;
    let percent_of = |request: Cores| {
        ((100.0 * planned.utilization * (planned.cpu / request) - 1e-9).ceil() as u32).max(1)
    };
    let mut spec = json!({
        "scaleTargetRef": { "apiVersion": workload.api_version, "kind": workload.kind, "name": workload.name },
        "minReplicas": min_replicas,
        "maxReplicas": max_replicas,
    });
    let api_version = match kind {
        AutoscalerKind::Keda => return Ok(None),
        AutoscalerKind::HpaV1 => {
            // It can only measure whole pods. Taking the sidecars for idle makes it scale early.
            spec["targetCPUUtilizationPercentage"] =
                json!(percent_of(planned.cpu + workload.sidecar_cpu()));
            "autoscaling/v1"
        }
        AutoscalerKind::HpaV2 => {
            let target =
                json!({ "type": "Utilization", "averageUtilization": percent_of(planned.cpu) });
            // A whole pod's utilisation would mix in sidecars, whose use we do not know.
            let cpu = match workload.sidecars.is_empty() && !workload.has_injected_sidecar {
                true => {
                    json!({ "type": "Resource", "resource": { "name": "cpu", "target": target } })
                }
                false => json!({
                    "type": "ContainerResource",
                    "containerResource": { "name": "cpu", "container": workload.main.name, "target": target },
                }),
            };
            let others = other_metrics.iter().map(|metric| serde_json::from_str(metric));
            spec["metrics"] = std::iter::once(Ok(cpu)).chain(others).collect::<Result<_, _>>()?;
            "autoscaling/v2"
        }
    };
    Ok(Some(object(api_version, "HorizontalPodAutoscaler", name, workload, spec)))
}
