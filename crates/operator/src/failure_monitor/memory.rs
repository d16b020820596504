//! Decides whether to raise a container's memory in place, up to what its pod's annotation allows.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tailfit_core::{Mebibytes, Millis};
use tailfit_failures::Risk;
use tailfit_inputs::quantity;
use tailfit_k8s::pod::{Amounts, PodExt, amounts, has_pod_level_resources, restarts_to_resize};

const MAX_MEMORY: &str = "tailfit.dev/max-memory";
/// A raise that is not in force by then is taken back, since a restart might apply half of it.
const DEADLINE: Millis = Millis::from_seconds(30.0);

/// A container's memory request and limit.
#[derive(Clone, Copy)]
pub(super) struct MemorySize {
    request: Mebibytes,
    pub limit: Mebibytes,
}

impl MemorySize {
    pub fn amounts(self) -> Amounts<Mebibytes> {
        Amounts { request: Some(self.request), limit: Some(self.limit) }
    }
}

pub(super) struct Raise {
    pod_uid: Option<String>,
    pub before: MemorySize,
    pub after: MemorySize,
    since: Millis,
}

/// The size in the spec, and the limit in force.
fn sizes(pod: &Pod, container: &str) -> Option<(MemorySize, Mebibytes)> {
    let memory =
        |resources: &Option<_>| amounts(resources.as_ref(), "memory", Mebibytes::from_bytes);
    let desired = memory(&pod.container(container)?.resources);
    let size = MemorySize { request: desired.request.or(desired.limit)?, limit: desired.limit? };
    Some((size, memory(&pod.container_status(container)?.resources).limit?))
}

impl Raise {
    /// The raise that `risk` calls for, if the pod asks for raises. The error says why it cannot be made.
    pub fn plan(pod: &Pod, risk: &Risk, now: Millis) -> Result<Option<Self>, String> {
        let Some((needed, judged)) = risk.needed.zip(risk.limit) else { return Ok(None) };
        let Some(stated) = pod.annotations().get(MAX_MEMORY) else { return Ok(None) };
        let most = quantity::parse(stated).map(Mebibytes::from_bytes);
        let most = most.ok_or_else(|| {
            format!("{MAX_MEMORY} is {stated:?}, which is not a quantity such as 512Mi")
        })?;
        let (before, in_force) =
            sizes(pod, &risk.container).ok_or("the cluster cannot resize it")?;
        if pod.container(&risk.container).is_some_and(|it| restarts_to_resize(it, "memory")) {
            return Err("its resizePolicy would restart it".into());
        } else if pod.is_sized_by_vpa() {
            return Err("a VerticalPodAutoscaler sizes it".into());
        } else if pod.spec.iter().any(has_pod_level_resources) {
            return Err("its pod sets spec.resources".into());
        } else if before.limit != in_force || (judged / before.limit - 1.0).abs() > 0.01 {
            // The warning is about a limit that the container no longer has.
            return Ok(None);
        } else if most <= before.limit {
            return Err(format!("it already has all that {MAX_MEMORY} allows"));
        }
        // The request grows by as much as the limit, so that the node has the room and the QoS class stays.
        let limit = needed.min(most);
        let after = MemorySize { request: before.request + (limit - before.limit), limit };
        Ok(Some(Self { pod_uid: pod.uid(), before, after, since: now }))
    }

    /// A raise that the node has granted is never taken back, since the container may already use it.
    pub fn is_pending(&self, pod: &Pod, container: &str, now: Millis) -> bool {
        let may_be_ungranted = !self.is_overdue(now) || pod.condition("PodResizePending").is_some();
        pod.uid() == self.pod_uid
            && may_be_ungranted
            && sizes(pod, container).is_some_and(|(desired, in_force)| desired.limit != in_force)
    }

    pub fn is_overdue(&self, now: Millis) -> bool {
        now - self.since >= DEADLINE
    }
}
