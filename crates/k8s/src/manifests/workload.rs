//! Parses a Deployment, or any other object with replicas and a pod template.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tailfit_core::{Deployed, PodCount, ReplicasSource, Resources};

use super::fields::{controller_kind, entry, pod_count, replica_count};
use super::namespace::Policies;
use super::{placement, pod, runtime};
use crate::quantity::amount;
use crate::workload_object::{Strategy, WorkloadObject};

/// Marks a workload whose manifest was rebuilt from metrics.
pub const REBUILT_ANNOTATION: &str = "tailfit/rebuilt-from-metrics";
const DEFAULT_MAX_SURGE: PodCount = PodCount::Percent(25);
const DEFAULT_MAX_UNAVAILABLE: PodCount = PodCount::Percent(25);
const VERSION_LABELS: [&str; 3] = ["version", "track", "app.kubernetes.io/version"];
const NAME_LABELS: [&str; 3] = ["app", "app.kubernetes.io/name", "app.kubernetes.io/component"];
const SIDECAR_WORDS: [&str; 9] =
    ["proxy", "envoy", "sidecar", "agent", "exporter", "collector", "fluent", "daprd", "logger"];

/// A workload, with the fields by which budgets and quotas select its pods.
pub struct ParsedWorkload {
    pub deployed: Deployed,
    pub pod_labels: BTreeMap<String, String>,
    pub priority_class: Option<String>,
}

pub fn kind_of(object: &WorkloadObject) -> &str {
    object.types.as_ref().map_or("Deployment", |types| &types.kind)
}

/// `None` for an object with no containers.
pub fn parse(
    object: &WorkloadObject,
    policies: &Policies,
) -> Result<Option<ParsedWorkload>, String> {
    let WorkloadObject { types, metadata, spec, .. } = object;
    let name = metadata.name.clone().ok_or("has no metadata.name")?;
    let Some(template) = &spec.template else { return Ok(None) };
    let Some(pod_spec) = &template.spec else { return Ok(None) };
    let pod_metadata = template.metadata.clone().unwrap_or_default();
    let Some((main, main_is_guessed)) = main_container(&name, &pod_metadata, &pod_spec.containers)
    else {
        return Ok(None);
    };
    let replicas = spec.replicas.map(|count| replica_count("replicas", count)).transpose()?;
    let strategy = spec.strategy.clone().unwrap_or_default();
    let stops_pods_first = ["StatefulSet", "DaemonSet"].contains(&kind_of(object))
        || strategy.type_.as_deref() == Some("Recreate");
    let has_claim =
        pod_spec.volumes.iter().flatten().any(|it| it.persistent_volume_claim.is_some());
    let (container, pod) =
        pod::parse(&metadata.namespace, &pod_metadata, pod_spec, main, policies)?;
    let pod_labels = pod_metadata.labels.unwrap_or_default();
    let mut deployed = Deployed {
        api_version: types.as_ref().map_or("apps/v1", |types| &types.api_version).into(),
        kind: kind_of(object).into(),
        name,
        namespace: metadata.namespace.clone(),
        aliases: aliases(&pod_labels, main),
        version: VERSION_LABELS.iter().find_map(|key| pod_labels.get(*key)).cloned(),
        replicas: replicas.unwrap_or(1),
        replicas_source: replicas.map_or(ReplicasSource::Absent, |_| ReplicasSource::Stated),
        main: container,
        main_is_guessed,
        pod,
        probe_paths: pod_spec.containers.iter().flat_map(probe_paths).collect(),
        probes: runtime::probes(main),
        command: runtime::command(main),
        is_rebuilt: entry(&metadata.annotations, REBUILT_ANNOTATION).is_some(),
        is_singleton: (stops_pods_first || has_claim) && replicas.unwrap_or(1) == 1,
        ranges: policies.cpu_ranges(&metadata.namespace),
        memory_ranges: policies.memory_ranges(&metadata.namespace),
        placement: placement::of_pod(&pod_labels, pod_spec),
        surge: surge(&strategy, stops_pods_first)?,
        unavailable: unavailable(&strategy, kind_of(object))?,
        spread_replicas: spread_replicas(&strategy, pod_spec)?,
        is_one_per_zone: is_one_per_zone(pod_spec),
        controller: controller_kind(metadata).map(Into::into),
        ..Deployed::default()
    };
    let nothing = Resources { pods: 1.0, ..Resources::default() };
    deployed.best_effort = deployed.pod_resources() - deployed.pod.overhead == nothing;
    let priority_class = pod_spec.priority_class_name.clone();
    Ok(Some(ParsedWorkload { deployed, pod_labels, priority_class }))
}

fn surge(strategy: &Strategy, stops_pods_first: bool) -> Result<PodCount, String> {
    let (rolling, canary) = (strategy.rolling_update.as_ref(), strategy.canary.as_ref());
    // With either, Argo runs a whole second set of pods until the release is promoted.
    if strategy.blue_green.is_some() || canary.is_some_and(|it| it.traffic_routing.is_some()) {
        return Ok(PodCount::Percent(100));
    }
    if stops_pods_first {
        return Ok(PodCount::Exactly(0));
    }
    let stated =
        rolling.and_then(|it| it.max_surge.as_ref()).or_else(|| canary?.max_surge.as_ref());
    Ok(pod_count("maxSurge", stated)?.unwrap_or(DEFAULT_MAX_SURGE))
}

fn unavailable(strategy: &Strategy, kind: &str) -> Result<PodCount, String> {
    Ok(match strategy.type_.as_deref() {
        _ if kind == "StatefulSet" => PodCount::Exactly(1),
        Some("Recreate") => PodCount::Percent(100),
        _ => stated_unavailable(strategy)?.unwrap_or(DEFAULT_MAX_UNAVAILABLE),
    })
}

fn stated_unavailable(strategy: &Strategy) -> Result<Option<PodCount>, String> {
    let stated = strategy.rolling_update.as_ref().and_then(|it| it.max_unavailable.as_ref());
    pod_count(
        "maxUnavailable",
        stated.or_else(|| strategy.canary.as_ref()?.max_unavailable.as_ref()),
    )
}

/// The fewest replicas of which a rollout takes at most half down, and that fill each required zone.
fn spread_replicas(strategy: &Strategy, pod: &PodSpec) -> Result<u32, String> {
    let mut least = match stated_unavailable(strategy)? {
        Some(PodCount::Exactly(count)) => 2 * count,
        Some(PodCount::Percent(_)) | None => 0,
    };
    for constraint in pod.topology_spread_constraints.iter().flatten() {
        least = least.max(replica_count("minDomains", constraint.min_domains.unwrap_or(0))?);
    }
    Ok(least)
}

fn is_one_per_zone(pod: &PodSpec) -> bool {
    let terms = pod.affinity.as_ref().and_then(|it| {
        it.pod_anti_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
    });
    terms.into_iter().flatten().any(|term| term.topology_key.ends_with("/zone"))
}

fn probe_paths(container: &Container) -> impl Iterator<Item = String> {
    let probes = [&container.liveness_probe, &container.readiness_probe, &container.startup_probe];
    probes.into_iter().filter_map(|probe| probe.as_ref()?.http_get.as_ref()?.path.clone())
}

/// The container that serves requests, and whether that is a guess among several.
fn main_container<'a>(
    workload: &str,
    pod: &ObjectMeta,
    all: &'a [Container],
) -> Option<(&'a Container, bool)> {
    let default = entry(&pod.annotations, "kubectl.kubernetes.io/default-container");
    let mut names = default.map(String::as_str).into_iter().chain([workload, "app"]);
    if let Some(main) = names.find_map(|name| all.iter().find(|it| it.name == name)) {
        return Some((main, false));
    }
    let is_sidecar = |it: &Container| SIDECAR_WORDS.iter().any(|word| it.name.contains(word));
    let request = |container: &Container| {
        let resources = container.resources.as_ref();
        resources.and_then(|it| amount(entry(&it.requests, "cpu")?)).unwrap_or(0.0)
    };
    let likeliest = all
        .iter()
        .min_by(|a, b| is_sidecar(a).cmp(&is_sidecar(b)).then(request(b).total_cmp(&request(a))))?;
    let alike = all.iter().filter(|it| is_sidecar(it) == is_sidecar(likeliest)).count();
    Some((likeliest, alike > 1))
}

fn aliases(pod_labels: &BTreeMap<String, String>, main: &Container) -> Vec<String> {
    let from_env = main.env.iter().flatten().filter(|it| it.name == "OTEL_SERVICE_NAME");
    let from_labels = NAME_LABELS.map(|key| pod_labels.get(key));
    from_env.map(|it| it.value.as_ref()).chain(from_labels).flatten().cloned().collect()
}
