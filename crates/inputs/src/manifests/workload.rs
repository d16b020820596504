//! A Deployment, or anything else with replicas and a pod template.

use serde_json::Value;
use tailfit_core::{Container, Cores, Deployed, Mebibytes};

use super::{MAX_POD_CPU, REBUILT_ANNOTATION, list, quantity_of, replica_count, text};

const SIDECAR_WORDS: [&str; 9] =
    ["proxy", "envoy", "sidecar", "agent", "exporter", "collector", "fluent", "daprd", "logger"];

/// `None` for an object with no containers, such as a Kustomize patch or a Rollout that only
/// refers to a Deployment.
pub(super) fn parse(object: &Value) -> Result<Option<Deployed>, String> {
    let template = &object["spec"]["template"];
    let containers = list(&template["spec"]["containers"]);
    let init = list(&template["spec"]["initContainers"]);
    let name = text(&object["metadata"]["name"]).ok_or("has no metadata.name")?;
    let Some((main, main_is_guessed)) = main_container(&name, template, containers) else {
        return Ok(None);
    };

    let others = containers.iter().filter(|container| !std::ptr::eq(*container, main));
    let native = init.iter().filter(|container| container["restartPolicy"] == "Always");
    let states_resources = |container: &Value| {
        let stated = |section: &str, resource: &str| {
            quantity_of(&container["resources"][section][resource]).is_some_and(|value| value > 0.0)
        };
        ["requests", "limits"]
            .iter()
            .any(|section| stated(section, "cpu") || stated(section, "memory"))
    };
    Ok(Some(Deployed {
        api_version: text(&object["apiVersion"]).unwrap_or_else(|| "apps/v1".into()),
        kind: text(&object["kind"]).unwrap_or_default(),
        name,
        namespace: text(&object["metadata"]["namespace"]),
        aliases: aliases(template, main),
        replicas: replica_count(&object["spec"], "replicas")?.unwrap_or(1),
        main: container(main)?,
        main_is_guessed,
        has_injected_sidecar: asks_for_injection(&template["metadata"]),
        is_rebuilt: object["metadata"]["annotations"].get(REBUILT_ANNOTATION).is_some(),
        min_available: 0,
        sidecars: others.chain(native).map(container).collect::<Result<_, _>>()?,
        best_effort: !containers.iter().chain(init).any(states_resources),
        autoscaler: None,
    }))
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

fn asks_for_injection(metadata: &Value) -> bool {
    let marks =
        ["labels", "annotations"].into_iter().filter_map(|section| metadata[section].as_object());
    marks
        .flatten()
        .any(|(key, value)| key.ends_with("/inject") && (value == "true" || value == "enabled"))
}

fn aliases(template: &Value, main: &Value) -> Vec<String> {
    let labels = &template["metadata"]["labels"];
    let from_env = list(&main["env"]).iter().filter(|entry| entry["name"] == "OTEL_SERVICE_NAME");
    let from_labels =
        ["app", "app.kubernetes.io/name", "app.kubernetes.io/component"].map(|key| &labels[key]);
    from_env.map(|entry| &entry["value"]).chain(from_labels).filter_map(text).collect()
}

fn container(container: &Value) -> Result<Container, String> {
    let name = text(&container["name"]).ok_or("has a container with no name")?;
    let resource = |section: &str, resource: &str| match &container["resources"][section][resource]
    {
        Value::Null => Ok(None),
        value => match quantity_of(value) {
            Some(cores) if resource == "cpu" && cores > MAX_POD_CPU => Err(format!(
                "{section}.cpu of container {name} is {value}, over {MAX_POD_CPU} cores"
            )),
            // Kubernetes reads zero as not set.
            Some(amount) => Ok((amount > 0.0).then_some(amount)),
            None => {
                Err(format!("{section}.{resource} of container {name} is {value}, not a quantity"))
            }
        },
    };
    let cores = |amount: f64| Cores::from_millicores(Cores(amount).millicores().max(1));
    let limit = resource("limits", "cpu")?.map(cores);
    let request = resource("requests", "cpu")?.map(cores).or(limit);
    if request.zip(limit).is_some_and(|(request, limit)| request > limit) {
        return Err(format!("container {name} requests more CPU than its limit"));
    }
    let bytes = resource("requests", "memory")?.or(resource("limits", "memory")?);
    let memory = bytes.map(Mebibytes::from_bytes);
    Ok(Container { name, request, limit, memory })
}
