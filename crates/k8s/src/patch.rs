//! A plan as strategic merge patches, for Kustomize or `kubectl patch`.
//!
//! A patch states the sizes that stay as well as those that change, so that it can replace an
//! earlier patch.

use anyhow::Result;
use serde_json::{Value, json};
use tailfit_core::{
    Autoscaler, AutoscalerKind, Cores, CpuResources, Deployed, ReplicasSource, Warning,
};
use tailfit_report::plan::Plan;
use tailfit_services::bindings::Binding;
use tailfit_services::proposal::{HpaSetting, Proposal};

use super::Setting;
use crate::text::printable;

const HOW_TO_APPLY: [&str; 4] = [
    "For Kustomize or `kubectl patch`. Not for `kubectl apply`, which can delete the fields left out.",
    "It uses the final names of objects, after any namespace or namePrefix. So give it an overlay of its own:",
    "  resources: [../YOUR-OVERLAY]",
    "  patches: [{path: patch.yaml}]",
];

pub(super) fn render(
    setting: &Setting<'_>,
    proposal: &Proposal,
    plan: &Plan,
    warnings: &[Warning],
) -> Result<String> {
    let comment = |line: &str| format!("# {}\n", printable(line));
    let mut documents = Vec::new();
    for ((id, pods), service) in proposal.plan.allocation.iter().zip(&plan.services) {
        let Some(binding) = setting.bindings.services[id].as_ref().filter(|it| !it.unmeasured)
        else {
            continue;
        };
        let mut reason = Some(comment(&service.reason));
        for (old, new) in binding.patched(*pods) {
            let hpa = proposal.hpas[id].map(|it| hpa_patch(&new, &it)).transpose()?.flatten();
            for patch in workload_patches(binding, old, &new).into_iter().chain(hpa) {
                documents
                    .push(reason.take().unwrap_or_default() + &serde_saphyr::to_string(&patch)?);
            }
        }
    }
    let agreed = plan.accuracy.iter().filter(|it| it.agrees).map(|it| it.summary.clone());
    let header: String = std::iter::once(plan.headline())
        .chain(plan.caution_of_estimate().map(Into::into))
        .chain(agreed)
        .chain(warnings.iter().map(|it| format!("Warning: {}", it.message)))
        .chain(HOW_TO_APPLY.map(Into::into))
        .map(|line| comment(&line))
        .collect();
    Ok(header + &documents.join("---\n"))
}

fn object(api_version: &str, kind: &str, name: &str, workload: &Deployed, spec: Value) -> Value {
    let mut metadata = json!({ "name": name });
    if let Some(namespace) = &workload.namespace {
        metadata["namespace"] = json!(namespace);
    }
    json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec })
}

/// The replicas go to the object that runs the pods, and the size to the one that holds their template.
fn workload_patches(binding: &Binding, old: &Deployed, new: &Deployed) -> Vec<Value> {
    let mut spec = serde_json::Map::new();
    let is_ours = old.autoscaler.is_none() && !binding.has_other_owner;
    let is_stated = old.replicas_source == ReplicasSource::Stated;
    if is_ours && (is_stated || new.replicas > old.replicas) {
        spec.insert("replicas".into(), json!(new.replicas));
    }
    let mut patches = Vec::new();
    match (template(old, new), &old.template_in) {
        (Some(template), Some(holder)) => {
            patches.push(object(
                "apps/v1",
                "Deployment",
                holder,
                old,
                json!({ "template": template }),
            ));
        }
        (Some(template), None) => drop(spec.insert("template".into(), template)),
        (None, _) => {}
    }
    patches.extend(
        (!spec.is_empty())
            .then(|| object(&old.api_version, &old.kind, &old.name, old, spec.into())),
    );
    patches
}

fn template(old: &Deployed, new: &Deployed) -> Option<Value> {
    if old.best_effort || old.why_size_is_fixed().is_some() {
        return None;
    }
    // What a default gives stays unstated for as long as it does not change.
    let is_resized = new.main.request != old.main.request;
    let stated = old.main.stated;
    let main = CpuResources {
        request: new.main.request.filter(|_| is_resized || stated.request.is_some()),
        limit: new
            .main
            .limit
            .filter(|_| new.main.limit != old.main.limit || stated.limit.is_some()),
    };
    let mut spec = serde_json::Map::new();
    spec.extend(resources(new.pod.shared).map(|it| ("resources".into(), it)));
    spec.extend(
        resources(main)
            .map(|it| ("containers".into(), json!([{ "name": new.main.name, "resources": it }]))),
    );
    (!spec.is_empty()).then(|| json!({ "spec": spec }))
}

fn resources(CpuResources { request, limit }: CpuResources) -> Option<Value> {
    let section = |(name, cpu): (&str, Option<Cores>)| {
        Some((name.to_owned(), json!({ "cpu": format!("{}m", cpu?.millicores()) })))
    };
    let sections = serde_json::Map::from_iter(
        [("requests", request), ("limits", limit)].into_iter().filter_map(section),
    );
    (!sections.is_empty()).then(|| sections.into())
}

fn hpa_patch(workload: &Deployed, setting: &HpaSetting) -> Result<Option<Value>> {
    let Some(hpa) = &workload.autoscaler else { return Ok(None) };
    let mut spec = json!({
        "scaleTargetRef": { "apiVersion": workload.api_version, "kind": workload.kind, "name": workload.name },
        "minReplicas": setting.min_replicas,
        "maxReplicas": setting.max_replicas,
    });
    if hpa.kind == AutoscalerKind::HpaV1 {
        spec["targetCPUUtilizationPercentage"] = json!(setting.percent);
    } else {
        let kept =
            hpa.cpu_metrics.iter().filter(|_| setting.keeps_metrics).chain(&hpa.other_metrics);
        let cpu = (!setting.keeps_metrics).then(|| Ok(cpu_metric(workload, setting.percent)));
        let metrics: Vec<Value> = cpu
            .into_iter()
            .chain(kept.map(|it| serde_json::from_str(it)))
            .collect::<Result<_, _>>()?;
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
