//! A Deployment, or anything else with replicas and a pod template.

use serde_json::Value;
use tailfit_core::{Deployed, PodCount, ReplicasSource, Resources};

use super::namespace::Policies;
use super::{
    REBUILT_ANNOTATION, Stated, controller, list, pod, pod_count, quantity_of, replica_count, text,
};

const USUAL_SURGE: PodCount = PodCount::Percent(25);
const SIDECAR_WORDS: [&str; 9] =
    ["proxy", "envoy", "sidecar", "agent", "exporter", "collector", "fluent", "daprd", "logger"];

/// `None` for an object with no containers, such as a Kustomize patch.
pub(super) fn parse(object: &Value, policies: &Policies) -> Result<Option<Stated>, String> {
    let (spec, template) = (&object["spec"], &object["spec"]["template"]);
    let (containers, labels) =
        (list(&template["spec"]["containers"]), &template["metadata"]["labels"]);
    let name = text(&object["metadata"]["name"]).ok_or("has no metadata.name")?;
    let Some((main, main_is_guessed)) = main_container(&name, template, containers) else {
        return Ok(None);
    };
    let (kind, replicas) =
        (text(&object["kind"]).unwrap_or_default(), replica_count(spec, "replicas")?);
    let has_claim = |volume: &Value| volume["persistentVolumeClaim"].is_object();
    let holds_data = kind == "StatefulSet"
        || spec["strategy"]["type"] == "Recreate"
        || list(&template["spec"]["volumes"]).iter().any(has_claim);
    let (container, pod) = pod::parse(object, main, policies)?;
    let mut workload = Deployed {
        api_version: text(&object["apiVersion"]).unwrap_or_else(|| "apps/v1".into()),
        name,
        namespace: text(&object["metadata"]["namespace"]),
        aliases: aliases(template, main),
        version: ["version", "track", "app.kubernetes.io/version"]
            .iter()
            .find_map(|it| text(&labels[it])),
        replicas: replicas.unwrap_or(1),
        replicas_source: replicas.map_or(ReplicasSource::Absent, |_| ReplicasSource::Stated),
        main: container,
        main_is_guessed,
        pod,
        probe_paths: containers.iter().flat_map(probe_paths).collect(),
        is_rebuilt: object["metadata"]["annotations"].get(REBUILT_ANNOTATION).is_some(),
        is_singleton: holds_data && replicas.unwrap_or(1) == 1,
        ranges: policies.ranges(object),
        surge: surge(&kind, &spec["strategy"])?,
        spread_replicas: spread_replicas(spec)?,
        is_one_per_zone: is_one_per_zone(&template["spec"]),
        controller: controller(object).map(Into::into),
        kind,
        ..Deployed::default()
    };
    let nothing = Resources { pods: 1.0, ..Resources::default() };
    workload.best_effort = workload.pod_resources() - workload.pod.overhead == nothing;
    Ok(Some(Stated {
        workload,
        labels: labels.clone(),
        priority_class: template["spec"].get("priorityClassName").cloned(),
    }))
}

fn surge(kind: &str, strategy: &Value) -> Result<PodCount, String> {
    let canary = &strategy["canary"];
    // Argo then runs a whole second set of pods until the release is promoted.
    if strategy["blueGreen"].is_object() || canary["trafficRouting"].is_object() {
        return Ok(PodCount::Percent(100));
    }
    if kind == "StatefulSet" || strategy["type"] == "Recreate" {
        return Ok(PodCount::Exactly(0));
    }
    let stated = pod_count(&strategy["rollingUpdate"], "maxSurge")?;
    Ok(stated.or(pod_count(canary, "maxSurge")?).unwrap_or(USUAL_SURGE))
}

/// Enough that a rollout takes no more than half of them down, and that each required zone has one.
fn spread_replicas(spec: &Value) -> Result<u32, String> {
    let strategy = &spec["strategy"];
    let stated = pod_count(&strategy["rollingUpdate"], "maxUnavailable")?;
    let mut least = match stated.or(pod_count(&strategy["canary"], "maxUnavailable")?) {
        Some(PodCount::Exactly(count)) => 2 * count,
        Some(PodCount::Percent(_)) | None => 0,
    };
    for constraint in list(&spec["template"]["spec"]["topologySpreadConstraints"]) {
        least = least.max(replica_count(constraint, "minDomains")?.unwrap_or(0));
    }
    Ok(least)
}

fn is_one_per_zone(pod: &Value) -> bool {
    let terms =
        &pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    list(terms)
        .iter()
        .any(|it| it["topologyKey"].as_str().is_some_and(|key| key.ends_with("/zone")))
}

fn probe_paths(container: &Value) -> impl Iterator<Item = String> {
    let probes = ["livenessProbe", "readinessProbe", "startupProbe"].into_iter();
    probes.filter_map(|probe| text(&container[probe]["httpGet"]["path"]))
}

/// The container that serves requests, and whether that is a guess among several.
fn main_container<'a>(
    workload: &str,
    template: &Value,
    all: &'a [Value],
) -> Option<(&'a Value, bool)> {
    let default = &template["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"];
    let named = |name: &str| all.iter().find(|container| container["name"] == name);
    if let Some(main) =
        default.as_str().and_then(named).or_else(|| named(workload)).or_else(|| named("app"))
    {
        return Some((main, false));
    }
    let is_sidecar = |container: &Value| {
        let name = container["name"].as_str().unwrap_or_default();
        SIDECAR_WORDS.iter().any(|word| name.contains(word))
    };
    let request =
        |container: &Value| quantity_of(&container["resources"]["requests"]["cpu"]).unwrap_or(0.0);
    let likeliest = all
        .iter()
        .min_by(|a, b| is_sidecar(a).cmp(&is_sidecar(b)).then(request(b).total_cmp(&request(a))))?;
    let alike =
        all.iter().filter(|container| is_sidecar(container) == is_sidecar(likeliest)).count();
    Some((likeliest, alike > 1))
}

fn aliases(template: &Value, main: &Value) -> Vec<String> {
    let labels = &template["metadata"]["labels"];
    let from_env = list(&main["env"]).iter().filter(|entry| entry["name"] == "OTEL_SERVICE_NAME");
    let from_labels =
        ["app", "app.kubernetes.io/name", "app.kubernetes.io/component"].map(|key| &labels[key]);
    from_env.map(|entry| &entry["value"]).chain(from_labels).filter_map(text).collect()
}
