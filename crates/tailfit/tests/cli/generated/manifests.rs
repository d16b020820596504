//! Seeded manifests for the shop's two services, valid as they stand.

use serde_json::{Value, json};
use tailfit_core::hash;

use super::kubernetes::Running;

struct Random(u64);

impl Random {
    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        self.0 = hash::mix(self.0, 1);
        among[hash::choose(self.0, among.len())].clone()
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.pick(&Vec::from_iter(0..count)) == 0
    }
}

fn cpu(millicores: u64) -> Value {
    json!({"cpu": format!("{millicores}m")})
}

fn guaranteed(millicores: u64) -> Value {
    let both = json!({"cpu": format!("{millicores}m"), "memory": "64Mi"});
    json!({"requests": both, "limits": both})
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "shop"}, "spec": spec})
}

/// The objects, and the load to plan for.
pub fn generate(seed: u64) -> (Vec<Value>, u64) {
    let mut random = Random(hash::derive(seed, "manifests"));
    loop {
        let mut objects = Vec::from_iter(random.one_in(2).then(|| limit_range(&mut random)));
        objects.push(json!({
            "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandboxed"},
            "handler": "runc", "overhead": {"podFixed": cpu(40)},
        }));
        ["web", "api"].iter().for_each(|name| objects.extend(service(name, &mut random)));
        let running = ["web", "api"].map(|name| Running::find(&objects, name));
        if running.iter().all(|it| it.pod.admission().is_ok()) {
            objects.extend(random.one_in(2).then(|| quota(&running, &mut random)));
            return (objects, random.pick(&[20, 60, 150, 300]));
        }
    }
}

fn limit_range(random: &mut Random) -> Value {
    let mut entry = json!({"type": "Container", "default": cpu(600), "defaultRequest": cpu(300)});
    for (field, value) in [
        ("min", cpu(random.pick(&[100, 250]))),
        ("max", cpu(random.pick(&[800, 2000]))),
        ("maxLimitRequestRatio", json!({"cpu": random.pick(&[2, 4])})),
    ] {
        if random.one_in(2) {
            entry[field] = value;
        }
    }
    object("v1", "LimitRange", "range", json!({"limits": [entry]}))
}

/// Kubernetes refuses a pod that does not state what a quota bounds.
fn quota(running: &[Running; 2], random: &mut Random) -> Value {
    let (charges, mut hard) = (running.each_ref().map(|it| it.charge(true)), json!({}));
    for (at, (name, web)) in charges[0].into_iter().enumerate() {
        let most = (web + charges[1][at].1) * random.pick(&[100, 130, 300]) / 100;
        if name == "pods" {
            hard[name] = json!(most);
        } else if running.iter().all(|it| it.pod.states_all(name == "limits.cpu")) {
            hard[name] = json!(format!("{most}m"));
        }
    }
    object("v1", "ResourceQuota", "quota", json!({"hard": hard}))
}

fn pod(name: &str, random: &mut Random) -> Value {
    let size = random.pick(&[100, 300, 500, 1000, 2000]);
    let container = |name: &str, resources: Value| json!({"name": name, "image": "none", "resources": resources});
    let resources = [
        guaranteed(size),
        guaranteed(size),
        json!({"requests": cpu(size)}),
        json!({"limits": cpu(size)}),
        json!({"requests": cpu(size), "limits": cpu(2 * size)}),
        json!({"requests": cpu(size / 10), "limits": cpu(size)}),
        json!({}),
    ];
    let mut containers = vec![container(name, random.pick(&resources))];
    containers.extend(random.one_in(4).then(|| container("proxy", guaranteed(250))));
    let mut init = Vec::from_iter(random.one_in(4).then(|| container("migrate", guaranteed(700))));
    if random.one_in(4) {
        init.push(json!({"name": "logs", "image": "none", "restartPolicy": "Always", "resources": guaranteed(250)}));
    }
    let mut pod = json!({"containers": containers, "initContainers": init});
    if random.one_in(5) {
        let whole = size + random.pick(&[0, 500]);
        pod["resources"] = random
            .pick(&[guaranteed(whole), json!({"requests": cpu(whole), "limits": cpu(2 * whole)})]);
    }
    if random.one_in(5) {
        pod["runtimeClassName"] = json!("sandboxed");
    }
    pod
}

fn service(name: &str, random: &mut Random) -> Vec<Value> {
    let (labels, replicas) =
        (json!({"app": name}), random.pick(&[None, Some(1), Some(3), Some(8)]));
    let mut spec = json!({"selector": {"matchLabels": labels}});
    let template = json!({"metadata": {"labels": labels}, "spec": pod(name, random)});
    let kind = random.pick(&["Deployment", "Deployment", "Deployment", "StatefulSet", "Rollout"]);
    let mut objects = Vec::new();
    if kind == "Rollout" && !random.one_in(3) {
        let holder = json!({"replicas": 0, "selector": spec["selector"], "template": template});
        objects.push(object("apps/v1", "Deployment", name, holder));
        spec["workloadRef"] = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    } else {
        spec["template"] = template;
    }
    if kind == "Deployment" && random.one_in(3) {
        spec["strategy"] =
            json!({"rollingUpdate": {"maxSurge": random.pick(&[json!(1), json!("100%")])}});
    }
    let api_version = if kind == "Rollout" { "argoproj.io/v1alpha1" } else { "apps/v1" };
    match random.one_in(3) {
        true => objects
            .push(hpa(json!({"apiVersion": api_version, "kind": kind, "name": name}), random)),
        false => replicas.into_iter().for_each(|it| spec["replicas"] = json!(it)),
    }
    objects.push(object(api_version, kind, name, spec));
    objects.extend(random.one_in(2).then(|| budget(name, random)));
    objects
}

fn hpa(target: Value, random: &mut Random) -> Value {
    let (name, percent) = (target["name"].as_str().unwrap(), random.pick(&[30, 50, 80]));
    let mut spec = json!({"scaleTargetRef": target, "minReplicas": random.pick(&[1, 2, 5]), "maxReplicas": random.pick(&[5, 12])});
    if random.one_in(4) {
        spec["targetCPUUtilizationPercentage"] = json!(percent);
        return object("autoscaling/v1", "HorizontalPodAutoscaler", name, spec);
    }
    let metric = |name: &str| json!({"type": "Resource", "resource": {"name": name, "target": {"type": "Utilization", "averageUtilization": percent}}});
    spec["metrics"] = random.pick(&[
        json!([metric("cpu")]),
        json!([metric("cpu"), metric("memory")]),
        json!([metric("memory")]),
    ]);
    object("autoscaling/v2", "HorizontalPodAutoscaler", name, spec)
}

fn budget(name: &str, random: &mut Random) -> Value {
    let mut spec = random.pick(&[
        json!({"minAvailable": 2}),
        json!({"minAvailable": "50%"}),
        json!({"minAvailable": "75%"}),
        json!({"minAvailable": "100%"}),
        json!({"maxUnavailable": 1}),
        json!({"maxUnavailable": "10%"}),
    ]);
    spec["selector"] = random.pick(&[
        json!({"matchLabels": {"app": name}}),
        json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [name, "other"]}]}),
    ]);
    object("policy/v1", "PodDisruptionBudget", name, spec)
}
