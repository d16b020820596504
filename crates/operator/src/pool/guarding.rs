//! Shares the pool's free CPU among the functions, and asks the guard for each one's next step.

use std::collections::BTreeMap;

use tailfit_core::Cores;
use tailfit_core::control::{
    Action, Bounds, Decision, Guard, GuardStep, Reason, Rules, ServiceState, Sizing,
};
use tailfit_functions::Setting;

use super::target::Target;

/// Keeps rounding from making an exact fit fail.
const SLACK: Cores = Cores(1e-9);

/// By function. Each has its own guard, so that one function's outage does not stop cuts in the others.
#[derive(Default)]
pub(super) struct Guards(BTreeMap<String, Guard>);

fn state(target: &Target) -> Option<&ServiceState> {
    target.observed.services.first()?.as_ref()
}

/// What its pods have or have asked for. CPU that a cut frees counts only once the pods show it.
fn held_by_pods(target: &Target) -> Cores {
    state(target)
        .iter()
        .flat_map(|it| &it.pods)
        .map(|pod| pod.request.max(pod.desired_request()))
        .sum()
}

/// The CPU of the pods that must be created for it to have `replicas`. They start at the template's size.
fn new_pods(target: &Target, from: u32, to: u32) -> Cores {
    target.workload.template().request * f64::from(to.saturating_sub(from))
}

/// The replicas that each function can have now, and the CPU that is then still free. Functions take
/// one pod each in turn.
fn replicas_within(pool: Cores, targets: &[Target], settings: &[Setting]) -> (Vec<u32>, Cores) {
    let reserved = |it: &Target| {
        held_by_pods(it) + new_pods(it, it.workload.pods.len() as u32, it.workload.replicas)
    };
    let mut free = pool - targets.iter().map(reserved).sum() + SLACK;
    let wanted = |at: usize| {
        settings[at].containers.min(targets[at].room_limit.as_ref().map_or(u32::MAX, |it| it.most))
    };
    let mut replicas =
        Vec::from_iter((0..targets.len()).map(|at| targets[at].workload.replicas.min(wanted(at))));
    let mut growing = Vec::from_iter((0..targets.len()).filter(|at| targets[*at].hold.is_none()));
    while !growing.is_empty() {
        growing.retain(|&at| {
            let pod = new_pods(&targets[at], 0, 1);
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
    pub fn step(
        &mut self,
        pool: Cores,
        targets: &[Target],
        settings: &[Setting],
    ) -> Vec<GuardStep> {
        self.0.retain(|name, _| {
            targets.iter().any(|it| it.function.name == *name && it.hold.is_none())
        });
        let (replicas, mut free) = replicas_within(pool, targets, settings);
        let step = |((target, setting), replicas): ((&Target, &Setting), u32)| {
            let Some(state) = state(target).filter(|_| target.hold.is_none()) else {
                return GuardStep::default();
            };
            let growth = |request: Cores| {
                state.pods.iter().map(move |pod| {
                    (request - pod.request.max(pod.desired_request())).max(Cores::ZERO)
                })
            };
            // With no room for the wanted size, the pods keep theirs, so that replicas can still be cut.
            let may_resize = target.may_resize
                && growth(setting.cpu).all(|more| more == Cores::ZERO || more <= free);
            let request = if may_resize { setting.cpu } else { state.least_request() };
            let guard = self.0.entry(target.function.name.clone()).or_default();
            guard.rules = Rules {
                quota: Some(
                    held_by_pods(target)
                        + new_pods(target, target.workload.replicas, replicas)
                        + free.max(Cores::ZERO),
                ),
                kept: Vec::from_iter(target.shrink_hold.clone().map(|reason| (0, reason))),
                ..Rules::within(vec![Some(Bounds {
                    replicas: [replicas; 2],
                    request: [request; 2],
                })])
            };
            let sizing = Sizing { replicas, request, reason: Reason::new("load", "") };
            let mut next = guard.step(&Decision(vec![Some(sizing)]), &target.observed);
            for (pod, more) in state.pods.iter().zip(growth(request)) {
                if next.actions.contains(&Action::Resize(0, pod.id, request)) {
                    free = free - more;
                }
            }
            let is_limited = target.room_limit.is_some();
            if target.may_resize && !may_resize || replicas < setting.containers && !is_limited {
                next.holds.insert(0, (0, Reason::new("quota", "The pool has no room for more.")));
            }
            next
        };
        targets.iter().zip(settings).zip(replicas).map(step).collect()
    }
}
