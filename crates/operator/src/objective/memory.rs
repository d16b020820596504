//! Gives running pods the memory that their history calls for, where the spec asks for that.

use std::collections::BTreeMap;

use tailfit_core::Mebibytes;
use tailfit_core::control::{MemoryGoal, MemoryGuard, MemorySize, PodMemory};
use tailfit_k8s::actuator::{self, Change};
use tailfit_k8s::ownership::claim::Mode;
use tailfit_k8s::pod::{Amounts, PodExt, WorkloadPod, amounts, restarts_to_resize};

use super::target::{Target, Targets};
use crate::context::Step;
use crate::events::Event;
use crate::model_bundle::LoadedModel;

/// Each service's guard, by its name.
#[derive(Default)]
pub(super) struct MemoryResizer(BTreeMap<String, MemoryGuard>);

impl MemoryResizer {
    /// Resizes at most one pod of each managed service.
    pub async fn apply(
        &mut self,
        targets: &Targets,
        model: &LoadedModel,
        is_missed: bool,
        step: &mut Step<'_>,
    ) {
        for target in Vec::from_iter(targets.managed()) {
            let Some(goal) = goal(target, model, is_missed) else { continue };
            let (guard, pods) =
                (self.0.entry(target.service.clone()).or_default(), &target.workload.pods);
            let sizes = Vec::from_iter(pods.iter().filter_map(memory_of));
            let Some((id, size)) = guard.step(&sizes, goal, step.now) else { continue };
            let Some(pod) = pods.iter().find(|it| it.id() == id) else { continue };
            let amounts = Amounts { request: Some(size.request), limit: size.limit };
            let change = Change::ResizeMemory(&pod.object, &pod.container, amounts);
            let (service, name) = (&target.service, pod.name());
            match actuator::apply(&step.context.client, &change).await {
                Ok(()) => {
                    let message =
                        format!("{service}: Set the memory request of {name} to {}.", size.request);
                    step.events.record(Event::normal("MemoryResized", message));
                }
                Err(error) if error.is_refusal() => {
                    guard.pause(step.now);
                    step.warn(
                        "MemoryNotResized",
                        format!("{service}: The cluster refused to resize {name}: {error}."),
                    );
                }
                // The guard asks again after its interval.
                Err(_) => {}
            }
        }
    }
}

fn goal(target: &Target, model: &LoadedModel, is_missed: bool) -> Option<MemoryGoal> {
    let (workload, main) = (&target.workload, &target.workload.deployed.main);
    let mut containers = workload.pods.iter().filter_map(|it| it.object.container(&it.container));
    let may_resize = target.policy.mode == Mode::ReplicasAndSize
        && workload.why_not_resizable().is_none()
        && !containers.any(|it| restarts_to_resize(it, "memory"));
    let advice = model.bundle.memory.get(&target.service).filter(|_| may_resize)?;
    let template = MemorySize { request: main.memory?, limit: main.memory_limit };
    // Advice for another template may be of another release.
    (advice.template == Some(template)).then_some(MemoryGoal {
        template,
        advised: advice.advised,
        may_shrink: !is_missed && !workload.is_rolling_out,
    })
}

/// `None` for a pod whose node has not reported its size.
fn memory_of(pod: &WorkloadPod) -> Option<PodMemory> {
    let size = |resources: &Option<_>| {
        let Amounts { request, limit } =
            amounts(resources.as_ref(), "memory", Mebibytes::from_bytes);
        Some(MemorySize { request: request?, limit })
    };
    Some(PodMemory {
        id: pod.id(),
        in_force: size(&pod.object.container_status(&pod.container)?.resources)?,
        desired: size(&pod.object.container(&pod.container)?.resources)?,
        ready_since: pod.ready_since,
    })
}
