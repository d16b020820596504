//! A workload's replicas and CPU, as they were or as a sample needs them.

use k8s_openapi::api::core::v1::{Container, ResourceRequirements};
use serde::{Deserialize, Serialize};
use tailfit_core::{Cores, Pods};

use crate::Workload;
use crate::actuator::Change;
use crate::pod::{Amounts, PodExt, WorkloadPod, restarts_to_resize};
use crate::quantity::{amount, rounded};

/// All that a sample changes about a workload, and so all that must be put back. The sampling
/// journal stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkloadState {
    /// Always `Deployment`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// The container that is sized.
    pub container: String,
    /// Its replicas.
    pub replicas: u32,
    /// That container's CPU.
    pub cpu: Amounts<Cores>,
    /// Whether its request must equal its limit, to keep its QoS class.
    pub guaranteed: bool,
    /// Whether its pods are resized as they run. If not, its template changes and they are replaced.
    pub in_place: bool,
}

/// One way in which a workload differs from the state that is wanted.
pub(super) struct Difference<'a> {
    pub reason: String,
    /// The change that removes it, if waiting will not.
    pub change: Option<Change<'a>>,
}

/// As in Kubernetes, the request defaults to the limit. A zero is kept, so that it can be put back.
fn cpu_of(resources: Option<&ResourceRequirements>) -> Amounts<Cores> {
    let [request, limit] = [resources.map(|it| &it.requests), resources.map(|it| &it.limits)]
        .map(|all| Some(rounded(Cores(amount(all?.as_ref()?.get("cpu")?)?))));
    Amounts { request: request.or(limit), limit }
}

fn template_container<'a>(workload: &'a Workload, name: &str) -> Option<&'a Container> {
    let pod = workload.object.spec.template.as_ref()?.spec.as_ref()?;
    pod.containers.iter().find(|it| it.name == name)
}

impl WorkloadState {
    pub(super) fn of(workload: &Workload, container: &str, can_resize: bool) -> Self {
        let spec = template_container(workload, container);
        let cpu = cpu_of(spec.and_then(|it| it.resources.as_ref()));
        let status = workload.pods.first().and_then(|it| it.object.status.as_ref());
        Self {
            kind: workload.kind.kind.clone(),
            name: workload.name().name,
            container: container.into(),
            replicas: workload.replicas,
            cpu,
            guaranteed: status.and_then(|it| it.qos_class.as_deref()) == Some("Guaranteed"),
            // A limit that a resize adds could never be removed again.
            in_place: can_resize
                && cpu.limit.is_some()
                && !spec.is_some_and(|it| restarts_to_resize(it, "cpu")),
        }
    }

    /// The same workload, held by its limit to `pods`. Unless its QoS class needs that, it requests
    /// no more in total than it did, so it still fits its nodes.
    pub fn sized(&self, pods: &Pods) -> Self {
        let limit = rounded(pods.limit.unwrap_or(pods.request));
        let held = self.cpu.request.unwrap_or_default().millicores() * u64::from(self.replicas);
        let share = held / u64::from(pods.replicas.max(1));
        // A request equal to the limit could make a Burstable pod Guaranteed.
        let below = Cores::from_millicores(share.min(limit.millicores().saturating_sub(1)).max(1));
        let request = if self.guaranteed { limit } else { below };
        let cpu = Amounts { request: Some(request), limit: Some(limit) };
        Self { replicas: pods.replicas, cpu, ..self.clone() }
    }

    pub(super) fn differences<'a>(&'a self, workload: &'a Workload) -> Vec<Difference<'a>> {
        let name = format!("deployment/{}", self.name);
        let template = template_container(workload, &self.container);
        let template = cpu_of(template.and_then(|it| it.resources.as_ref()));
        if workload.replicas != self.replicas || !self.in_place && template != self.cpu {
            let cpu = (!self.in_place).then_some((self.container.as_str(), self.cpu));
            let change = Some(Change::SetSpec(workload, self.replicas, cpu));
            let reason = format!("{name} has other replicas or CPU than it was given");
            return vec![Difference { reason, change }];
        }
        let pods = || workload.pods.iter().chain(&workload.unschedulable);
        let mut all = Vec::from_iter(pods().filter_map(|pod| self.pod_difference(pod)));
        if pods().count() != self.replicas as usize {
            let reason = format!("{name} has {} pods and not {}", pods().count(), self.replicas);
            all.push(Difference { reason, change: None });
        }
        all
    }

    fn pod_difference<'a>(&'a self, pod: &'a WorkloadPod) -> Option<Difference<'a>> {
        let (name, pod) = (pod.name(), &*pod.object);
        let conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
        let message = conditions.filter_map(|it| it.message.as_ref()).next_back();
        let message = message.map(|it| format!(" ({it})")).unwrap_or_default();
        let is_true = |kind| pod.condition(kind).is_some_and(|it| it.status == "True");
        let desired = cpu_of(pod.container(&self.container).and_then(|it| it.resources.as_ref()));
        let in_force =
            cpu_of(pod.container_status(&self.container).and_then(|it| it.resources.as_ref()));
        let (what, change) = if desired != self.cpu {
            // A pod shrinks only once it has started, since it may not be able to start on less. A pod
            // that fits no node must shrink first.
            let may_resize =
                is_true("Ready") || !is_true("PodScheduled") || desired.limit < self.cpu.limit;
            let resize = Change::ResizeCpu(pod, &self.container, self.cpu);
            ("has not been resized", (self.in_place && may_resize).then_some(resize))
        } else if !is_true("Ready") {
            ("is not ready", None)
        } else if self.in_place && in_force.limit != self.cpu.limit {
            ("does not have its new size yet", None)
        } else {
            return None;
        };
        Some(Difference { reason: format!("pod/{name} {what}{message}"), change })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_size_keeps_the_class_and_the_room() {
        let size =
            |request, limit| Amounts { request: Some(Cores(request)), limit: Some(Cores(limit)) };
        let burstable = WorkloadState {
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
        let guaranteed = WorkloadState { guaranteed: true, ..burstable };
        assert_eq!(guaranteed.sized(&Pods::guaranteed(3, Cores(0.9))).cpu, size(0.9, 0.9));
    }
}
