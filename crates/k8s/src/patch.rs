//! A plan as strategic merge patches, for Kustomize or `kubectl patch`.
//!
//! A patch states the sizes that stay as well as those that change, so that it can replace an
//! earlier patch.

use serde_json::{Value, json};
use tailfit_core::{Autoscaler, AutoscalerKind, Cores, CpuResources, Deployed, ReplicasSource};

/// A patch could not be serialized.
#[derive(Debug, thiserror::Error)]
#[error("cannot write the patch: {0}")]
pub struct PatchError(String);

/// What a workload's HPA is set to.
pub struct HpaTarget {
    /// The target CPU utilization.
    pub percent: u32,
    /// The fewest pods.
    pub min_replicas: u32,
    /// The most pods.
    pub max_replicas: u32,
    /// Whether the HPA keeps its own CPU metrics, in place of one at `percent`.
    pub keeps_metrics: bool,
}

/// The YAML documents that turn the workload `old` into `new`, and set its HPA. If the workload
/// `has_other_owner` of its replicas, they are left alone.
pub fn documents(
    old: &Deployed,
    new: &Deployed,
    has_other_owner: bool,
    hpa: Option<&HpaTarget>,
) -> Result<Vec<String>, PatchError> {
    let hpa =
        hpa.map_or(Ok(None), |it| hpa_patch(new, it)).map_err(|it| PatchError(it.to_string()))?;
    let yaml =
        |patch: Value| serde_saphyr::to_string(&patch).map_err(|it| PatchError(it.to_string()));
    workload_patches(old, new, has_other_owner).into_iter().chain(hpa).map(yaml).collect()
}

fn object(api_version: &str, kind: &str, name: &str, workload: &Deployed, spec: Value) -> Value {
    let mut metadata = json!({ "name": name });
    if let Some(namespace) = &workload.namespace {
        metadata["namespace"] = json!(namespace);
    }
    json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec })
}

/// The replicas go to the object that runs the pods, and the size to the one that holds their template.
fn workload_patches(old: &Deployed, new: &Deployed, has_other_owner: bool) -> Vec<Value> {
    let mut spec = serde_json::Map::new();
    let is_ours = old.autoscaler.is_none() && !has_other_owner;
    let is_stated = old.replicas_source == ReplicasSource::Stated;
    if is_ours && (is_stated || new.replicas > old.replicas) {
        spec.insert("replicas".into(), json!(new.replicas));
    }
    let mut patches = Vec::new();
    match (template(old, new), &old.template_in) {
        (Some(template), Some(holder)) => {
            let spec = json!({ "template": template });
            patches.push(object("apps/v1", "Deployment", holder, old, spec));
        }
        (Some(template), None) => drop(spec.insert("template".into(), template)),
        (None, _) => {}
    }
    if !spec.is_empty() {
        patches.push(object(&old.api_version, &old.kind, &old.name, old, spec.into()));
    }
    patches
}

fn template(old: &Deployed, new: &Deployed) -> Option<Value> {
    if old.best_effort || old.why_size_is_fixed().is_some() {
        return None;
    }
    // A value that comes from a default is written only if it changes.
    let (was, now) = (&old.main, &new.main);
    let main = CpuResources {
        request: now.request.filter(|_| now.request != was.request || was.stated.request.is_some()),
        limit: now.limit.filter(|_| now.limit != was.limit || was.stated.limit.is_some()),
    };
    let mut spec = serde_json::Map::new();
    spec.extend(resources(new.pod.shared).map(|it| ("resources".into(), it)));
    let containers = resources(main).map(|it| json!([{ "name": now.name, "resources": it }]));
    spec.extend(containers.map(|it| ("containers".into(), it)));
    (!spec.is_empty()).then(|| json!({ "spec": spec }))
}

fn resources(CpuResources { request, limit }: CpuResources) -> Option<Value> {
    let section = |(name, cpu): (&str, Option<Cores>)| {
        Some((name.to_owned(), json!({ "cpu": format!("{}m", cpu?.millicores()) })))
    };
    let stated = [("requests", request), ("limits", limit)];
    let sections = serde_json::Map::from_iter(stated.into_iter().filter_map(section));
    (!sections.is_empty()).then(|| sections.into())
}

fn hpa_patch(workload: &Deployed, target: &HpaTarget) -> serde_json::Result<Option<Value>> {
    let Some(hpa) = &workload.autoscaler else { return Ok(None) };
    let mut spec = json!({
        "scaleTargetRef": { "apiVersion": workload.api_version, "kind": workload.kind, "name": workload.name },
        "minReplicas": target.min_replicas,
        "maxReplicas": target.max_replicas,
    });
    if hpa.kind == AutoscalerKind::HpaV1 {
        spec["targetCPUUtilizationPercentage"] = json!(target.percent);
    } else {
        let kept =
            hpa.cpu_metrics.iter().filter(|_| target.keeps_metrics).chain(&hpa.other_metrics);
        let cpu = (!target.keeps_metrics).then(|| Ok(cpu_metric(workload, target.percent)));
        let metrics = cpu.into_iter().chain(kept.map(|it| serde_json::from_str(it)));
        let metrics: Vec<Value> = metrics.collect::<Result<_, _>>()?;
        if !metrics.is_empty() {
            spec["metrics"] = metrics.into();
        }
    }
    let mut patch = object(&hpa.api_version, "HorizontalPodAutoscaler", &hpa.name, workload, spec);
    patch["metadata"]["annotations"] =
        json!({ Autoscaler::CEILING_ANNOTATION: hpa.replica_ceiling.to_string() });
    Ok(Some(patch))
}

/// A whole pod's utilisation would mix in any sidecar that its namespace injects.
fn cpu_metric(workload: &Deployed, percent: u32) -> Value {
    let target = json!({ "type": "Utilization", "averageUtilization": percent });
    match workload.main.request {
        Some(_) => json!({
            "type": "ContainerResource",
            "containerResource": { "name": "cpu", "container": workload.main.name, "target": target },
        }),
        None => json!({ "type": "Resource", "resource": { "name": "cpu", "target": target } }),
    }
}
