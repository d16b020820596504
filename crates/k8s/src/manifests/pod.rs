//! A pod template's containers and resources, as the API server would admit them.

use serde_json::{Value, json};
use tailfit_core::{Container, Cores, CpuResources, Mebibytes, PodSpec, Resources};

use super::namespace::Policies;
use super::{MAX_POD_CPU, list, quantity_of, text};

const ISTIO_PROXY: &str = "istio-proxy";

/// The container `main` of the workload `object`, and the rest of its pod.
pub(super) fn parse(
    object: &Value,
    main: &Value,
    policies: &Policies,
) -> Result<(Container, PodSpec), String> {
    let (template, defaults) = (&object["spec"]["template"], policies.defaults(object));
    let spec = &template["spec"];
    let mut pod = PodSpec::default();
    for stated in list(&spec["initContainers"]) {
        let init = container(stated, &defaults)?;
        let started: Resources = pod.sidecars.iter().map(Container::resources).sum();
        match stated["restartPolicy"] == "Always" {
            true => pod.sidecars.push(init),
            false => pod.init = pod.init.max(started + init.resources()),
        }
    }
    for other in list(&spec["containers"]).iter().filter(|it| !std::ptr::eq(*it, main)) {
        pod.sidecars.push(container(other, &defaults)?);
    }
    let proxy = istio_proxy(&template["metadata"], policies.injects_istio(object));
    if let Some(proxy) = proxy.filter(|_| pod.sidecars.iter().all(|it| it.name != ISTIO_PROXY)) {
        pod.sidecars.push(container(&proxy, &defaults)?);
    }
    let overhead = json!({"limits": policies.overhead(spec)});
    pod.overhead = resources("the pod's overhead", &overhead, &Value::Null)?.resources();
    let shared = resources("the pod", &spec["resources"], &Value::Null)?;
    pod.shared = shared.stated;
    pod.shared_memory_limit = shared.memory_limit;
    pod.shared_memory =
        shared.memory.filter(|_| !spec["resources"]["requests"]["memory"].is_null());
    Ok((container(main, &defaults)?, pod))
}

/// The container that Istio adds, with the resources that its chart gives by default.
fn istio_proxy(metadata: &Value, by_namespace: bool) -> Option<Value> {
    let mark = |key: &str| metadata["labels"].get(key).or(metadata["annotations"].get(key));
    let or = |key: &str, usual: &str| mark(key).cloned().unwrap_or(usual.into());
    let asked = mark("sidecar.istio.io/inject").map(|it| it == "true" || it == true);
    let has_own = ["proxyCPU", "proxyCPULimit", "proxyMemory", "proxyMemoryLimit"]
        .iter()
        .any(|it| mark(&format!("sidecar.istio.io/{it}")).is_some());
    // Any one of those annotations replaces all the defaults.
    let amount = |key: &str, usual: &str| {
        or(&format!("sidecar.istio.io/{key}"), if has_own { "0" } else { usual })
    };
    asked.unwrap_or(by_namespace).then(|| {
        json!({"name": ISTIO_PROXY, "resources": {
            "requests": {"cpu": amount("proxyCPU", "100m"), "memory": amount("proxyMemory", "128Mi")},
            "limits": {"cpu": amount("proxyCPULimit", "2"), "memory": amount("proxyMemoryLimit", "1Gi")},
        }})
    })
}

fn container(container: &Value, defaults: &Value) -> Result<Container, String> {
    let name = text(&container["name"]).ok_or("has a container with no name")?;
    let read = resources(&format!("container {name}"), &container["resources"], defaults)?;
    Ok(Container { name, ..read })
}

/// A missing request is the stated limit. Only what is still missing comes from a LimitRange.
fn resources(owner: &str, stated: &Value, defaults: &Value) -> Result<Container, String> {
    let amount = |from: &Value, section: &str, resource: &str| match &from[section][resource] {
        Value::Null => Ok(None),
        value => match quantity_of(value) {
            Some(cores) if resource == "cpu" && cores > MAX_POD_CPU => {
                Err(format!("{section}.cpu of {owner} is {value}, over {MAX_POD_CPU} cores"))
            }
            // Kubernetes reads zero as not set.
            Some(amount) => Ok((amount > 0.0).then_some(amount)),
            None => Err(format!("{section}.{resource} of {owner} is {value}, not a quantity")),
        },
    };
    let pair = |from: &Value, resource: &str| {
        Ok::<_, String>((amount(from, "requests", resource)?, amount(from, "limits", resource)?))
    };
    let admitted = |resource: &str| {
        let ((request, limit), usual) = (pair(stated, resource)?, pair(defaults, resource)?);
        let is_missing = stated["requests"][resource].is_null();
        let implied = limit.or(usual.0).filter(|_| is_missing);
        Ok::<_, String>((request.or(implied), limit.or(usual.1)))
    };
    let cores = |(request, limit): (Option<f64>, Option<f64>)| {
        let whole = |amount: f64| Cores::from_millicores(Cores(amount).millicores().max(1));
        CpuResources { request: request.map(whole), limit: limit.map(whole) }
    };
    let (cpu, own) = (cores(admitted("cpu")?), cores(pair(stated, "cpu")?));
    if cpu.request.zip(cpu.limit).is_some_and(|(request, limit)| request > limit) {
        let whose =
            if own.limit.is_some() { "its limit" } else { "its LimitRange's default limit" };
        return Err(format!("{owner} requests more CPU than {whose}"));
    }
    let (memory, memory_limit) = admitted("memory")?;
    Ok(Container {
        name: String::new(),
        request: cpu.request,
        limit: cpu.limit,
        memory: memory.map(Mebibytes::from_bytes),
        memory_limit: memory_limit.map(Mebibytes::from_bytes),
        stated: own,
    })
}
