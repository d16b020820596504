//! What a pod's spec and status say of its size and its state.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{
    Container, ContainerStatus, Pod, PodCondition, PodSpec, ResourceRequirements,
};
use kube::ResourceExt;
use tailfit_core::{Cores, Millis, Pods, hash};

use crate::quantity::amount;
use crate::time::since_epoch;

/// The labels that tell the pods of one template from those of another.
const REVISION_LABELS: [&str; 3] = [TEMPLATE_HASH, ARGO_TEMPLATE_HASH, "controller-revision-hash"];
pub(crate) const TEMPLATE_HASH: &str = "pod-template-hash";
pub(crate) const ARGO_TEMPLATE_HASH: &str = "rollouts-pod-template-hash";

/// The request and the limit of one resource. Kubernetes reads zero as not set, and so does this.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Amounts<T> {
    /// The request.
    pub request: Option<T>,
    /// The limit.
    pub limit: Option<T>,
}

/// Reads `resource`, such as `memory`, and converts each amount with `unit`.
pub fn amounts<T>(
    resources: Option<&ResourceRequirements>,
    resource: &str,
    unit: fn(f64) -> T,
) -> Amounts<T> {
    let [request, limit] = [resources.map(|it| &it.requests), resources.map(|it| &it.limits)]
        .map(|all| amount(all?.as_ref()?.get(resource)?).filter(|it| *it > 0.0).map(unit));
    Amounts { request, limit }
}

pub(crate) fn cpu(resources: Option<&ResourceRequirements>) -> Amounts<Cores> {
    amounts(resources, "cpu", |it| Cores::from_millicores(Cores(it).millicores().max(1)))
}

/// Whether the pod as a whole has requests or limits.
pub fn has_pod_level_resources(spec: &PodSpec) -> bool {
    let sections = spec.resources.iter().flat_map(|it| [&it.requests, &it.limits]);
    sections.flatten().any(|it| !it.is_empty())
}

/// Whether a change to `resource`, such as `cpu`, would restart the container.
pub fn restarts_to_resize(container: &Container, resource: &str) -> bool {
    let mut policies = container.resize_policy.iter().flatten();
    policies.any(|it| it.resource_name == resource && it.restart_policy == "RestartContainer")
}

/// Lookups in a pod.
pub trait PodExt {
    /// The container of this name in its spec.
    fn container(&self, name: &str) -> Option<&Container>;
    /// The status of that container.
    fn container_status(&self, name: &str) -> Option<&ContainerStatus>;
    /// The condition of this type.
    fn condition(&self, kind: &str) -> Option<&PodCondition>;
    /// Whether it has neither ended nor begun to terminate.
    fn is_alive(&self) -> bool;
    /// Whether a VerticalPodAutoscaler has set its size.
    fn is_sized_by_vpa(&self) -> bool;
    /// The hash of the template that it was made from.
    fn revision(&self) -> &str;
}

impl PodExt for Pod {
    fn container(&self, name: &str) -> Option<&Container> {
        self.spec.as_ref()?.containers.iter().find(|it| it.name == name)
    }

    fn container_status(&self, name: &str) -> Option<&ContainerStatus> {
        self.status.as_ref()?.container_statuses.as_ref()?.iter().find(|it| it.name == name)
    }

    fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.status.as_ref()?.conditions.as_ref()?.iter().find(|it| it.type_ == kind)
    }

    fn is_alive(&self) -> bool {
        let phase = self.status.as_ref().and_then(|it| it.phase.as_deref());
        self.metadata.deletion_timestamp.is_none() && !matches!(phase, Some("Succeeded" | "Failed"))
    }

    fn is_sized_by_vpa(&self) -> bool {
        // The first annotation marks a pod that was sized at creation, the second a pod resized later.
        ["vpaUpdates", "vpaInPlaceUpdated"].iter().any(|key| self.annotations().contains_key(*key))
    }

    fn revision(&self) -> &str {
        REVISION_LABELS.iter().find_map(|it| self.labels().get(*it)).map_or("", String::as_str)
    }
}

/// Drops the bulk that tailfit never reads, before a pod is cached.
pub(crate) fn trim(pod: &mut Pod) {
    let trimmed = |it: Container| {
        let Container { name, resources, resize_policy, restart_policy, .. } = it;
        Container { name, resources, resize_policy, restart_policy, ..Container::default() }
    };
    pod.metadata.managed_fields = None;
    pod.spec = pod.spec.take().map(|spec| PodSpec {
        containers: spec.containers.into_iter().map(trimmed).collect(),
        init_containers: spec.init_containers.map(|all| all.into_iter().map(trimmed).collect()),
        resources: spec.resources,
        overhead: spec.overhead,
        ..PodSpec::default()
    });
    for status in pod.status.iter_mut() {
        status.init_container_statuses = None;
        status.container_statuses.iter_mut().flatten().for_each(|it| it.volume_mounts = None);
    }
}

/// A pod of a workload. Its sizes are those of the container that serves requests.
#[derive(Clone, Debug)]
pub struct WorkloadPod {
    /// The pod.
    pub object: Arc<Pod>,
    /// The container that serves requests.
    pub container: String,
    /// The request in force, whatever the spec says.
    pub request: Option<Cores>,
    /// The limit in force.
    pub limit: Option<Cores>,
    /// The request in its spec.
    pub desired_request: Option<Cores>,
    /// When it became ready, if it is ready.
    pub ready_since: Option<Millis>,
}

/// Why a resize that the API server accepted is not in force.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PendingResize {
    /// The kubelet has not objected.
    InProgress,
    /// The node has no room now.
    Deferred,
    /// The node can never have room.
    Infeasible,
}

/// The containers that run beside `main` for the pod's whole life.
fn sidecars<'a>(pod: &'a Pod, main: &'a str) -> impl Iterator<Item = &'a Container> {
    pod.spec.iter().flat_map(move |spec| {
        let init = spec.init_containers.iter().flatten();
        let native = init.filter(|it| it.restart_policy.as_deref() == Some("Always"));
        spec.containers.iter().filter(move |it| it.name != main).chain(native)
    })
}

impl WorkloadPod {
    pub(crate) fn new(pod: &Arc<Pod>, container: &str) -> Self {
        let desired = cpu(pod.container(container).and_then(|it| it.resources.as_ref()));
        // A container that has not started will get what its spec says.
        let is_running = |it: &&ContainerStatus| it.state.iter().any(|it| it.running.is_some());
        let status = pod.container_status(container).filter(is_running);
        let reported = cpu(status.and_then(|it| it.resources.as_ref()));
        let in_force = if reported.request.is_some() { reported } else { desired };
        // Pod-level resources apply to a container that has none of its own.
        let whole = cpu(pod.spec.as_ref().and_then(|it| it.resources.as_ref()));
        let others: Cores =
            sidecars(pod, container).filter_map(|it| cpu(it.resources.as_ref()).request).sum();
        let rest =
            whole.request.map(|all| Cores::from_millicores((all - others).millicores().max(1)));
        let ready = pod.condition("Ready").filter(|it| it.status == "True");
        Self {
            object: pod.clone(),
            container: container.into(),
            request: in_force.request.or(rest),
            limit: in_force.limit.or(whole.limit),
            desired_request: desired.request.or(rest),
            ready_since: ready
                .and_then(|it| Some(since_epoch(it.last_transition_time.as_ref()?.0))),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.object.metadata.name.as_deref().unwrap_or_default()
    }

    /// A hash of its UID.
    pub fn id(&self) -> u64 {
        hash::text(self.object.metadata.uid.as_deref().unwrap_or_default())
    }

    /// When it was created.
    pub fn created(&self) -> Option<Millis> {
        self.object.metadata.creation_timestamp.as_ref().map(|it| since_epoch(it.0))
    }

    /// Whether it has a node.
    pub fn is_scheduled(&self) -> bool {
        self.object.condition("PodScheduled").is_some_and(|it| it.status == "True")
            || self.object.status.iter().any(|it| it.container_statuses.is_some())
    }

    /// The scheduler's message, if it has found no node for the pod.
    pub fn why_unschedulable(&self) -> Option<&str> {
        let condition = self.object.condition("PodScheduled").filter(|it| it.status == "False")?;
        Some(condition.message.as_deref().or(condition.reason.as_deref()).unwrap_or_default())
    }

    /// The name and the CPU limit of each sidecar that has one.
    pub fn sidecar_limits(&self) -> impl Iterator<Item = (&str, Cores)> {
        sidecars(&self.object, &self.container)
            .filter_map(|it| Some((it.name.as_str(), cpu(it.resources.as_ref()).limit?)))
    }

    /// The state of its resize, if one is not yet in force.
    pub fn pending_resize(&self) -> Option<PendingResize> {
        let reason = self.object.condition("PodResizePending").and_then(|it| it.reason.as_deref());
        (self.desired_request != self.request).then_some(match reason {
            Some("Infeasible") => PendingResize::Infeasible,
            Some("Deferred") => PendingResize::Deferred,
            _ => PendingResize::InProgress,
        })
    }

    /// Its CPU at `request`. The limit follows from that of `template`, so the template's request
    /// brings back the template's limit. The QoS class stays the same.
    pub(crate) fn resized(&self, template: Pods, request: Cores) -> Amounts<Cores> {
        // A LimitRange, a webhook or an earlier template may have put the pod in another class.
        let present = self.request.unwrap_or(template.request);
        let own = Pods { request: present, limit: self.limit, ..template };
        let class = |it: Pods| it.limit.map(|limit| limit > it.request);
        let basis = if class(template) == class(own) { template } else { own };
        Amounts { request: Some(request), limit: basis.resized(request).limit }
    }
}
