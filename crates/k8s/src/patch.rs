//! A plan or a scan as strategic merge patches, for Kustomize or `kubectl patch`.
//!
//! A patch states the sizes that stay as well as those that change, so that it can replace an
//! earlier patch.

use serde_json::{Value, json};
use tailfit_core::{
    Autoscaler, AutoscalerKind, Container, ContainerRole, CpuResources, Deployed, HpaTarget,
    Mebibytes, ReplicasSource,
};

/// A patch could not be serialized.
#[derive(Debug, thiserror::Error)]
#[error("cannot write the patch: {0}")]
pub struct PatchError(String);

/// Which of a workload's fields a patch states.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fields {
    /// Its replicas, unless an autoscaler owns them.
    pub replicas: bool,
    /// The CPU and memory of every container, and not only the CPU of the main one.
    pub all_sizes: bool,
}

/// The YAML documents that turn the workload `old` into `new`, and set its HPA.
pub fn documents(
    old: &Deployed,
    new: &Deployed,
    fields: Fields,
    hpa: Option<&HpaTarget>,
) -> Result<Vec<String>, PatchError> {
    let hpa =
        hpa.map_or(Ok(None), |it| hpa_patch(new, it)).map_err(|it| PatchError(it.to_string()))?;
    let yaml =
        |patch: Value| serde_saphyr::to_string(&patch).map_err(|it| PatchError(it.to_string()));
    workload_patches(old, new, fields).into_iter().chain(hpa).map(yaml).collect()
}

fn object(api_version: &str, kind: &str, name: &str, workload: &Deployed, spec: Value) -> Value {
    let mut metadata = json!({ "name": name });
    if let Some(namespace) = &workload.namespace {
        metadata["namespace"] = json!(namespace);
    }
    json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec })
}

/// The replicas go to the object that runs the pods, and the size to the one that holds their template.
fn workload_patches(old: &Deployed, new: &Deployed, fields: Fields) -> Vec<Value> {
    let mut spec = serde_json::Map::new();
    let is_ours = old.autoscaler.is_none() && fields.replicas;
    let is_stated = old.replicas_source == ReplicasSource::Stated;
    if is_ours && (is_stated || new.replicas > old.replicas) {
        spec.insert("replicas".into(), json!(new.replicas));
    }
    let mut patches = Vec::new();
    match (template(old, new, fields.all_sizes), &old.template_in) {
        (Some(template), Some(holder)) => {
            let spec = json!({ "template": template });
            patches.push(object("apps/v1", "Deployment", holder, old, spec));
        }
        (Some(template), None) if old.kind == "CronJob" => {
            spec.insert("jobTemplate".into(), json!({ "spec": { "template": template } }));
        }
        (Some(template), None) => drop(spec.insert("template".into(), template)),
        (None, _) => {}
    }
    if !spec.is_empty() {
        patches.push(object(&old.api_version, &old.kind, &old.name, old, spec.into()));
    }
    patches
}

fn template(old: &Deployed, new: &Deployed, all_sizes: bool) -> Option<Value> {
    if old.best_effort || old.why_size_is_fixed().is_some() {
        return None;
    }
    let mut spec = serde_json::Map::new();
    spec.extend(resources(new.pod.shared, [None; 2]).map(|it| ("resources".into(), it)));
    let pairs = old.containers().zip(new.containers()).take(if all_sizes { usize::MAX } else { 1 });
    for (key, role) in
        [("containers", ContainerRole::Regular), ("initContainers", ContainerRole::NativeSidecar)]
    {
        let own = pairs.clone().filter(|(was, _)| was.role == role);
        let mut patches = Vec::from_iter(own.filter_map(|(was, now)| {
            Some((
                was.position,
                json!({ "name": now.name, "resources": container_resources(was, now, all_sizes)? }),
            ))
        }));
        // A strategic merge gives the list the order of the patch, and containers start in that order.
        if role == ContainerRole::NativeSidecar && !patches.is_empty() {
            let all = old
                .pod
                .sidecars
                .iter()
                .filter(|it| it.role == role)
                .chain(&old.pod.init_containers);
            let others = all.filter(|it| patches.iter().all(|(at, _)| *at != it.position));
            patches
                .extend(Vec::from_iter(others.map(|it| (it.position, json!({ "name": it.name })))));
        }
        patches.sort_by_key(|(position, _)| *position);
        let list = (!patches.is_empty()).then(|| patches.into_iter().map(|it| it.1).collect());
        spec.extend(list.map(|it| (key.into(), it)));
    }
    (!spec.is_empty()).then(|| json!({ "spec": spec }))
}

/// A value that comes from a default is written only if it changes.
fn container_resources(was: &Container, now: &Container, with_memory: bool) -> Option<Value> {
    let cpu = CpuResources {
        request: now.request.filter(|_| now.request != was.request || was.stated.request.is_some()),
        limit: now.limit.filter(|_| now.limit != was.limit || was.stated.limit.is_some()),
    };
    let memory = [now.memory, now.memory_limit];
    let states_memory = was.states_memory || memory != [was.memory, was.memory_limit];
    resources(cpu, if with_memory && states_memory { memory } else { [None; 2] })
}

/// All of a container's requests and limits, as its `resources`.
pub fn resources_of(container: &Container) -> Value {
    let cpu = CpuResources { request: container.request, limit: container.limit };
    resources(cpu, [container.memory, container.memory_limit]).unwrap_or_else(|| json!({}))
}

/// Values for a Helm chart, as YAML.
pub fn values_yaml(values: &Value) -> Result<String, PatchError> {
    serde_saphyr::to_string(values).map_err(|it| PatchError(it.to_string()))
}

/// `memory` is the request and the limit.
fn resources(cpu: CpuResources, memory: [Option<Mebibytes>; 2]) -> Option<Value> {
    let mut sections = Value::Null;
    for (section, cpu, memory) in
        [("requests", cpu.request, memory[0]), ("limits", cpu.limit, memory[1])]
    {
        let cpu = cpu.map(|it| ("cpu", format!("{}m", it.millicores())));
        for (resource, amount) in cpu.into_iter().chain(memory.map(|it| ("memory", it.quantity())))
        {
            sections[section][resource] = amount.into();
        }
    }
    Some(sections).filter(|it| !it.is_null())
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
