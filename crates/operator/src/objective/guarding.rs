//! The rules that the guard applies to an objective's services.

use tailfit_core::control::{Decision, Reason, Rules};
use tailfit_core::{Cores, ServiceId};

use super::target::{Target, Targets};

/// `cap` is the spec's `maxCpu` for all managed services. `is_missed` is true while an objective is missed.
pub(super) fn rules(
    targets: &Targets,
    decision: &Decision,
    cap: Option<Cores>,
    is_missed: bool,
) -> Rules {
    let bounds =
        targets.0.iter().map(|it| it.as_ref().filter(|it| it.is_managed()).map(Target::bounds));
    // A Pending pod counts against the quota, since it may get a node at any time.
    let pending = targets.managed().flat_map(|(_, target)| &target.workload.unschedulable);
    let pending: Cores = pending.filter_map(|pod| pod.request).sum();
    let quota = cap.map(|most| most - pending);
    let kept = if is_missed { kept_while_missed(targets, decision, quota) } else { Vec::new() };
    Rules { quota, kept, ..Rules::within(bounds.collect()) }
}

/// While an objective is missed, nothing is cut to under what the user gave it, whatever the model
/// says. CPU that tailfit added may go, and so may CPU that another service needs within the quota.
fn kept_while_missed(
    targets: &Targets,
    decision: &Decision,
    quota: Option<Cores>,
) -> Vec<(ServiceId, Reason)> {
    let decided = targets.managed().filter_map(|(id, target)| {
        let sizing = decision.0.get(id)?.as_ref()?;
        Some((id, target, sizing.request * f64::from(sizing.replicas)))
    });
    let uncut: Cores =
        decided.clone().map(|(_, target, cpu)| cpu.max(target.workload.requested())).sum();
    if quota.is_some_and(|quota| uncut > quota) {
        return Vec::new();
    }
    let reason = Reason::new("objective-missed", "Not shrinking while an objective is missed.");
    let cut = decided.filter(|(_, target, cpu)| *cpu < target.original_cpu());
    cut.map(|(id, ..)| (id, reason.clone())).collect()
}
