//! A workload's replicas and CPU, as they were and as they are wanted.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailfit_core::{Cores, Pods};
use tailfit_inputs::{list, quantity};

/// All that an experiment changes about a workload, and so all that must be put back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    /// Always `Deployment`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// The container that is sized.
    pub container: String,
    /// Its replicas.
    pub replicas: u32,
    /// That container's CPU.
    pub cpu: Size,
    /// Whether its request must equal its limit, to keep its QoS class.
    pub guaranteed: bool,
    /// Whether its pods are resized as they run. If not, its template changes and they roll.
    pub in_place: bool,
}

/// A container's CPU.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    /// Its request.
    pub request: Option<Cores>,
    /// Its limit.
    pub limit: Option<Cores>,
}

impl Size {
    /// Of a container's spec or status. As in Kubernetes, the request defaults to the limit.
    pub(super) fn of(container: &Value) -> Self {
        let cores = |section: &str| {
            let amount = quantity::parse(container["resources"][section]["cpu"].as_str()?)?;
            Some(Cores::from_millicores(Cores(amount).millicores()))
        };
        Self { request: cores("requests").or(cores("limits")), limit: cores("limits") }
    }
}

impl Workload {
    /// The same workload, held by its limit to `pods`. Unless its class needs that, it requests no
    /// more in all than it did, so the nodes that held it still do.
    pub fn sized(&self, pods: &Pods) -> Self {
        let limit = Cores::from_millicores(pods.limit.unwrap_or(pods.request).millicores());
        let held = self.cpu.request.unwrap_or_default().millicores() * u64::from(self.replicas);
        let share = held / u64::from(pods.replicas.max(1));
        // A request equal to the limit could make a Burstable pod Guaranteed.
        let below = Cores::from_millicores(share.min(limit.millicores().saturating_sub(1)).max(1));
        let request = if self.guaranteed { limit } else { below };
        let cpu = Size { request: Some(request), limit: Some(limit) };
        Self { replicas: pods.replicas, cpu, ..self.clone() }
    }

    /// As kubectl names it.
    pub fn path(&self) -> String {
        format!("{}/{}", self.kind.to_lowercase(), self.name)
    }

    /// A strategic merge patch of a pod, in which null takes a value away.
    pub(super) fn pod_patch(&self) -> Value {
        let cpu = |cores: Option<Cores>| json!({"cpu": cores.map(|cores| cores.to_string())});
        let resources = json!({"requests": cpu(self.cpu.request), "limits": cpu(self.cpu.limit)});
        json!({"spec": {"containers": [{"name": self.container, "resources": resources}]}})
    }

    /// Its container in a list of specs or statuses.
    pub(super) fn container_in<'a>(&self, all: &'a Value) -> &'a Value {
        list(all).iter().find(|it| it["name"] == *self.container).unwrap_or(&Value::Null)
    }

    pub(super) fn is(&self, object: &Value) -> bool {
        object["kind"] == *self.kind && object["metadata"]["name"] == *self.name
    }

    /// A Deployment's ReplicaSets are named after it and their pods' template.
    pub(super) fn owns(&self, pod: &Value) -> bool {
        let metadata = &pod["metadata"];
        let hash = metadata["labels"]["pod-template-hash"].as_str().unwrap_or_default();
        let (kind, name) = ("ReplicaSet", format!("{}-{hash}", self.name));
        let is_over = matches!(pod["status"]["phase"].as_str(), Some("Failed" | "Succeeded"));
        let owners = list(&metadata["ownerReferences"]);
        pod["kind"] == "Pod"
            && !is_over
            && owners.iter().any(|it| it["kind"] == kind && it["name"] == *name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_size_keeps_the_class_and_the_room() {
        let size =
            |request, limit| Size { request: Some(Cores(request)), limit: Some(Cores(limit)) };
        let burstable = Workload {
            kind: "Deployment".into(),
            name: "cart".into(),
            container: "app".into(),
            replicas: 2,
            cpu: size(0.3, 1.0),
            guaranteed: false,
            in_place: true,
        };
        assert_eq!(burstable.sized(&Pods::guaranteed(3, Cores(0.9))).cpu, size(0.2, 0.9));
        assert_eq!(burstable.sized(&Pods::guaranteed(1, Cores(0.1))).cpu, size(0.099, 0.1));
        let guaranteed = Workload { guaranteed: true, ..burstable };
        assert_eq!(guaranteed.sized(&Pods::guaranteed(3, Cores(0.9))).cpu, size(0.9, 0.9));
    }
}
