//! A pod template's containers and resources, as the API server would admit them.

use k8s_openapi::api::core::v1::{self, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tailfit_core::{
    Container, ContainerRole, Cores, CpuResources, MAX_POD_CPU, Mebibytes, PodSpec, Resources,
};

use super::fields::{ResourceList, entry};
use super::namespace::Policies;
use super::runtime;
use crate::quantity::amount;

const ISTIO_PROXY: &str = "istio-proxy";

/// Returns the container `main`, and the rest of its pod.
pub fn parse(
    namespace: &Option<String>,
    metadata: &ObjectMeta,
    spec: &v1::PodSpec,
    main: &v1::Container,
    policies: &Policies,
) -> Result<(Container, PodSpec), String> {
    let (defaults, no_defaults) = (policies.default_resources(namespace), Default::default());
    let mut pod = PodSpec::default();
    for (position, stated) in spec.init_containers.iter().flatten().enumerate() {
        let init = Container { position, ..container(stated, &defaults)? };
        if stated.restart_policy.as_deref() == Some("Always") {
            pod.sidecars.push(Container { role: ContainerRole::NativeSidecar, ..init });
        } else {
            let started: Resources = pod.sidecars.iter().map(Container::resources).sum();
            pod.init = pod.init.max(started + init.resources());
            pod.init_containers.push(Container { role: ContainerRole::Init, ..init });
        }
    }
    let mut own = Container::default();
    for (position, stated) in spec.containers.iter().enumerate() {
        let regular = Container { position, ..container(stated, &defaults)? };
        if std::ptr::eq(stated, main) { own = regular } else { pod.sidecars.push(regular) }
    }
    let proxy = istio_proxy(metadata, policies.injects_istio(namespace));
    if let Some(proxy) = proxy.filter(|_| pod.sidecars.iter().all(|it| it.name != ISTIO_PROXY)) {
        pod.sidecars
            .push(Container { role: ContainerRole::Injected, ..container(&proxy, &defaults)? });
    }
    let overhead = ResourceRequirements { limits: policies.overhead(spec), ..Default::default() };
    pod.overhead = resources("the pod's overhead", &overhead, &no_defaults)?.resources();
    let stated = spec.resources.clone().unwrap_or_default();
    let shared = resources("the pod", &stated, &no_defaults)?;
    pod.shared = shared.stated;
    pod.shared_memory_limit = shared.memory_limit;
    pod.shared_memory = shared.memory.filter(|_| entry(&stated.requests, "memory").is_some());
    Ok((own, pod))
}

/// The container that Istio injects, if it does, with the default resources of Istio's chart.
fn istio_proxy(pod: &ObjectMeta, namespace_injects: bool) -> Option<v1::Container> {
    let setting = |name: &str| {
        let key = format!("sidecar.istio.io/{name}");
        entry(&pod.labels, &key).or(entry(&pod.annotations, &key)).map(String::as_str)
    };
    let mut amounts = ["proxyCPU", "proxyMemory", "proxyCPULimit", "proxyMemoryLimit"].map(setting);
    // Setting any one of the four drops the defaults of all.
    if amounts == [None; 4] {
        amounts = ["100m", "128Mi", "2", "1Gi"].map(Some);
    }
    let [cpu, memory, cpu_limit, memory_limit] =
        amounts.map(|it| Quantity(it.unwrap_or("0").into()));
    let list = |cpu, memory| Some([("cpu".into(), cpu), ("memory".into(), memory)].into());
    let (requests, limits) = (list(cpu, memory), list(cpu_limit, memory_limit));
    setting("inject").map_or(namespace_injects, |it| it == "true").then(|| v1::Container {
        name: ISTIO_PROXY.into(),
        resources: Some(ResourceRequirements { requests, limits, ..Default::default() }),
        ..Default::default()
    })
}

fn container(stated: &v1::Container, defaults: &ResourceRequirements) -> Result<Container, String> {
    let name = stated.name.clone();
    if name.is_empty() {
        return Err("has a container with no name".into());
    }
    let own = stated.resources.clone().unwrap_or_default();
    let admitted = resources(&format!("container {name}"), &own, defaults)?;
    Ok(Container { name, heap: runtime::heap(stated), ..admitted })
}

/// A missing request defaults to the stated limit. What is still missing then comes from
/// `defaults`. `owner` names the container in an error.
fn resources(
    owner: &str,
    stated: &ResourceRequirements,
    defaults: &ResourceRequirements,
) -> Result<Container, String> {
    let checked = |list: &ResourceList, section: &str, resource: &str| {
        let Some(quantity @ Quantity(text)) = entry(list, resource) else { return Ok(None) };
        match amount(quantity) {
            Some(cores) if resource == "cpu" && cores > MAX_POD_CPU => {
                Err(format!("{section}.cpu of {owner} is {text:?}, over {MAX_POD_CPU} cores"))
            }
            // Kubernetes reads zero as not set.
            Some(amount) => Ok((amount > 0.0).then_some(amount)),
            None => Err(format!("{section}.{resource} of {owner} is {text:?}, not a quantity")),
        }
    };
    let request_and_limit = |from: &ResourceRequirements, resource: &str| {
        let request = checked(&from.requests, "requests", resource)?;
        Ok::<_, String>((request, checked(&from.limits, "limits", resource)?))
    };
    let admitted = |resource: &str| {
        let (request, limit) = request_and_limit(stated, resource)?;
        let (default_request, default_limit) = request_and_limit(defaults, resource)?;
        let is_missing = entry(&stated.requests, resource).is_none();
        let implied = limit.or(default_request).filter(|_| is_missing);
        Ok::<_, String>((request.or(implied), limit.or(default_limit)))
    };
    let cores = |(request, limit): (Option<f64>, Option<f64>)| {
        let rounded = |amount: f64| Cores::from_millicores(Cores(amount).millicores().max(1));
        CpuResources { request: request.map(rounded), limit: limit.map(rounded) }
    };
    let (cpu, own) = (cores(admitted("cpu")?), cores(request_and_limit(stated, "cpu")?));
    if cpu.request.zip(cpu.limit).is_some_and(|(request, limit)| request > limit) {
        let limit =
            if own.limit.is_some() { "its limit" } else { "its LimitRange's default limit" };
        return Err(format!("{owner} requests more CPU than {limit}"));
    }
    let (memory, memory_limit) = admitted("memory")?;
    Ok(Container {
        request: cpu.request,
        limit: cpu.limit,
        memory: memory.map(Mebibytes::from_bytes),
        memory_limit: memory_limit.map(Mebibytes::from_bytes),
        stated: own,
        states_memory: request_and_limit(stated, "memory")? != (None, None),
        ..Container::default()
    })
}
