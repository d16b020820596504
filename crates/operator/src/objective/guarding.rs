//! The rules that the guard applies to an objective's services.

use tailfit_core::control::{Decision, Reason, Rules};
use tailfit_core::{Cores, ServiceId};

use super::target::{Target, Targets};
use crate::model_bundle::LoadedModel;

/// `max_cpu` is the spec's bound on all managed services. `is_missed` is true while an objective is missed.
pub(super) fn rules(
    targets: &Targets,
    model: Option<&LoadedModel>,
    decision: &Decision,
    max_cpu: Option<Cores>,
    is_missed: bool,
) -> Rules {
    let bounds =
        targets.0.iter().map(|it| it.as_ref().filter(|it| it.is_managed()).map(Target::bounds));
    // A Pending pod counts against the quota, since it may get a node at any time.
    let pending = targets.managed().flat_map(|target| &target.workload.unschedulable);
    let pending: Cores = pending.filter_map(|pod| pod.request).sum();
    let quota = max_cpu.map(|most| most - pending);
    let kept = if is_missed { kept_while_missed(targets, decision, quota) } else { Vec::new() };
    let warm_ups = model.map(|it| it.system.warm_ups()).unwrap_or_default();
    Rules { quota, warm_ups, kept, ..Rules::within(bounds.collect()) }
}

/// The services that must not shrink while an objective is missed: those that would get less CPU than
/// the user gave them. There are none if the quota leaves no room to keep them.
fn kept_while_missed(
    targets: &Targets,
    decision: &Decision,
    quota: Option<Cores>,
) -> Vec<(ServiceId, Reason)> {
    let decided = targets.managed().filter_map(|target| {
        let sizing = decision.0.get(target.id)?.as_ref()?;
        Some((target, sizing.request * f64::from(sizing.replicas)))
    });
    let uncut: Cores = decided.clone().map(|(it, cpu)| cpu.max(it.workload.requested())).sum();
    if quota.is_some_and(|quota| uncut > quota) {
        return Vec::new();
    }
    let reason = Reason::new("objective-missed", "Not shrinking while an objective is missed.");
    let cut = decided.filter(|(target, cpu)| *cpu < target.original_cpu());
    cut.map(|(target, _)| (target.id, reason.clone())).collect()
}
