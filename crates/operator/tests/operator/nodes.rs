//! What Kubernetes' own controllers and a kubelet do, a second at a time.

use serde_json::{Value, json};
use tailfit_inputs::quantity_of;

use crate::api::{Objects, items, text};

const START_S: i64 = 5;

#[derive(Default)]
pub struct Nodes {
    /// Why resizes that grow a pod stay pending.
    pub pending: Option<&'static str>,
}

pub fn stamp(second: i64) -> String {
    jiff::Timestamp::from_second(second).unwrap().to_string()
}

pub fn pods_of(objects: &Objects, app: &str) -> Vec<Value> {
    objects.list("pods").into_iter().filter(|it| it["metadata"]["labels"]["app"] == app).collect()
}

pub fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"][0]["status"] == "True"
}

pub fn app(containers: &Value) -> &Value {
    items(containers).iter().find(|it| it["name"] == "app").unwrap_or(&Value::Null)
}

/// The request that is in force.
pub fn size(pod: &Value) -> f64 {
    request(&pod["status"]["containerStatuses"])
}

fn request(containers: &Value) -> f64 {
    quantity_of(&app(containers)["resources"]["requests"]["cpu"]).unwrap_or(1.0)
}

impl Nodes {
    pub fn step(&self, objects: &mut Objects, now: i64) {
        for workload in [objects.list("deployments"), objects.list("statefulsets")].concat() {
            replicate(objects, &workload, now);
        }
        objects.list("pods").iter().for_each(|pod| self.run(objects, pod, now));
    }

    fn run(&self, objects: &mut Objects, pod: &Value, now: i64) {
        let created: jiff::Timestamp = text(&pod["metadata"]["creationTimestamp"]).parse().unwrap();
        let ready_at = created.as_second() + START_S;
        let status = if now >= ready_at { "True" } else { "False" };
        let ready =
            json!({"type": "Ready", "status": status, "lastTransitionTime": stamp(ready_at)});
        let memory = |containers| quantity_of(&app(containers)["resources"]["limits"]["memory"]);
        let (asked, in_force) = (&pod["spec"]["containers"], &pod["status"]["containerStatuses"]);
        let grows = pod["status"].is_object()
            && (request(asked) > size(pod) || memory(asked) > memory(in_force));
        let running = |it: &Value| json!({"name": it["name"], "resources": it["resources"], "state": {"running": {}}});
        let status = match self.pending.filter(|_| grows) {
            Some(reason) => {
                json!({"conditions": [ready, {"type": "PodResizePending", "reason": reason}]})
            }
            None => {
                json!({"conditions": [ready], "containerStatuses": Vec::from_iter(items(&pod["spec"]["containers"]).iter().map(running))})
            }
        };
        objects.patch("pods", text(&pod["metadata"]["name"]), json!({"status": status}));
    }
}

/// Pods of an older template count too, so a rollout is made by deleting those.
fn replicate(objects: &mut Objects, workload: &Value, now: i64) {
    let (name, wanted) =
        (text(&workload["metadata"]["name"]), workload["spec"]["replicas"].as_u64().unwrap());
    let pods = pods_of(objects, name);
    for pod in pods.iter().skip(wanted as usize) {
        objects.delete("pods", text(&pod["metadata"]["name"]));
    }
    let revision =
        workload["spec"]["template"]["metadata"]["labels"]["version"].as_str().unwrap_or("a");
    for _ in pods.len()..wanted as usize {
        let metadata = json!({
            "generateName": format!("{name}-"),
            "creationTimestamp": stamp(now),
            "labels": {"app": name, "pod-template-hash": revision},
            "ownerReferences": [{"controller": true, "name": format!("{name}-{revision}")}],
        });
        objects.create(
            "pods",
            json!({"metadata": metadata, "spec": workload["spec"]["template"]["spec"]}),
        );
    }
}

/// `used` gives a workload's cores.
pub fn autoscale(objects: &mut Objects, used: impl Fn(&str) -> f64) {
    for hpa in objects.list("horizontalpodautoscalers") {
        let (spec, name) = (&hpa["spec"], text(&hpa["spec"]["scaleTargetRef"]["name"]));
        let number = |value: &Value| value.as_f64().unwrap();
        let target =
            number(&spec["metrics"][0]["resource"]["target"]["averageUtilization"]) / 100.0;
        let needed = used(name) / (size(&pods_of(objects, name)[0]) * target);
        let replicas =
            needed.ceil().clamp(number(&spec["minReplicas"]), number(&spec["maxReplicas"]));
        objects.patch("deployments", name, json!({"spec": {"replicas": replicas as u64}}));
    }
}
