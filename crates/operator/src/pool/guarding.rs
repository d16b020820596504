//! Shares the pool's free CPU among the functions, and asks the guard for each one's next step.

use std::collections::BTreeMap;

use tailfit_core::control::{
    Action, Bounds, Decision, Guard, GuardStep, PodState, Reason, Rules, ServiceState, Sizing,
};
use tailfit_core::{Cores, Millis};
use tailfit_functions::Setting;

use super::target::Target;
use crate::clock::minutes;
use crate::observation::OVERDUE;

/// Keeps rounding from making an exact fit fail.
const SLACK: Cores = Cores(1e-9);
/// After the cluster has not granted a resize, the function's pods do not grow for this long.
const PAUSE_AFTER_REFUSAL: Millis = minutes(10.0);

/// By function. Each has its own guard, so that one function's outage does not stop cuts in the others.
#[derive(Default)]
pub(super) struct Guards(BTreeMap<String, FunctionGuard>);

#[derive(Default)]
struct FunctionGuard {
    guard: Guard,
    no_growth_until: Millis,
}

fn state(target: &Target) -> Option<&ServiceState> {
    target.observed.services.first()?.as_ref()
}

/// The larger of a pod's present and desired request. A cut frees CPU only once it is in force.
fn held_by(pod: &PodState) -> Cores {
    pod.request.max(pod.desired_request())
}

/// The CPU that the function's pods hold, and that its missing pods will request once created.
fn reserved(target: &Target) -> Cores {
    let Target { workload, .. } = target;
    let to_create = workload.replicas.saturating_sub(workload.pods.len() as u32);
    let held: Cores = state(target).iter().flat_map(|it| &it.pods).map(held_by).sum();
    held + workload.template().request * f64::from(to_create)
}

/// The replicas that each function can have now, and the CPU that is then still free. Functions take
/// one pod each in turn.
fn replicas_within(pool: Cores, targets: &[Target], settings: &[Setting]) -> (Vec<u32>, Cores) {
    let mut free = pool - targets.iter().map(reserved).sum() + SLACK;
    let wanted = |at: usize| {
        settings[at].containers.min(targets[at].room_limit.as_ref().map_or(u32::MAX, |it| it.most))
    };
    let mut replicas =
        Vec::from_iter((0..targets.len()).map(|at| targets[at].workload.replicas.min(wanted(at))));
    let mut growing = Vec::from_iter((0..targets.len()).filter(|at| targets[*at].hold.is_none()));
    while !growing.is_empty() {
        growing.retain(|&at| {
            let pod = targets[at].workload.template().request;
            let grows = replicas[at] < wanted(at) && pod <= free;
            if grows {
                (replicas[at], free) = (replicas[at] + 1, free - pod);
            }
            grows
        });
    }
    (replicas, free)
}

impl Guards {
    /// The next step for each target. Replicas get the pool's free CPU before sizes do.
    pub fn step(&mut self, pool: Cores, targets: &[Target], goals: &[Setting]) -> Vec<GuardStep> {
        let managed = || targets.iter().filter(|it| it.hold.is_none());
        self.0.retain(|name, _| managed().any(|it| it.function.name == *name));
        let (replicas, mut free) = replicas_within(pool, targets, goals);
        let step = |((target, setting), replicas): ((&Target, &Setting), u32)| {
            let state = state(target).filter(|_| target.hold.is_none())?;
            let guard = self.0.entry(target.function.name.clone()).or_default();
            Some(guard.step(target, state, (*setting, replicas), &mut free))
        };
        let steps = targets.iter().zip(goals).zip(replicas).map(step);
        steps.map(Option::unwrap_or_default).collect()
    }
}

impl FunctionGuard {
    /// `replicas` is how many of the setting's pods fit in the pool. Pods that grow take CPU from `free`.
    fn step(
        &mut self,
        target: &Target,
        state: &ServiceState,
        (setting, replicas): (Setting, u32),
        free: &mut Cores,
    ) -> GuardStep {
        let now = target.observed.time;
        if state.pods.iter().flat_map(|pod| pod.resize).any(|it| now - it.since >= OVERDUE) {
            self.no_growth_until = now + PAUSE_AFTER_REFUSAL;
        }
        let lacking = |pod: &PodState| (setting.cpu - held_by(pod)).max(Cores::ZERO);
        let growth: Cores = state.pods.iter().map(lacking).sum();
        let fits = growth <= free.max(Cores::ZERO);
        let is_sized =
            target.may_resize && (growth == Cores::ZERO || fits && now >= self.no_growth_until);
        // The guard cuts no replicas until every pod has the decided size. So while the pods cannot
        // grow, it is told the size of the smallest.
        let smallest = state.pods.iter().map(|pod| pod.request).fold(setting.cpu, Cores::min);
        let request = if is_sized { setting.cpu } else { smallest };
        *free = *free - if is_sized { growth } else { Cores::ZERO };
        let bounds = Bounds { replicas: [replicas; 2], request: [request; 2] };
        let kept = Vec::from_iter(target.shrink_hold.clone().map(|reason| (0, reason)));
        self.guard.rules = Rules { kept, ..Rules::within(vec![Some(bounds)]) };
        let sizing = Sizing { replicas, request, reason: Reason::new("load", "") };
        let mut next = self.guard.step(&Decision(vec![Some(sizing)]), &target.observed);
        // The guard may then shrink larger pods to that size. They must not go below the setting's.
        next.actions.retain_mut(|action| {
            let Action::Resize(_, id, to) = action else { return true };
            let Some(pod) = state.pods.iter().find(|it| it.id == *id && *to < it.request) else {
                return true;
            };
            *to = to.max(setting.cpu);
            *to < pod.request
        });
        let lacks_replicas = replicas < setting.containers && target.room_limit.is_none();
        if target.may_resize && !fits || lacks_replicas {
            next.holds.insert(0, (0, Reason::new("quota", "The pool has no room for more.")));
        }
        next
    }
}
