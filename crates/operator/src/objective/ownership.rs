//! Decides who may change a workload, and what must happen before this objective may. It writes nothing.

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use tailfit_core::control::Reason;
use tailfit_core::prose::listed;
use tailfit_k8s::Hpa;
use tailfit_k8s::kinds::controller_of;
use tailfit_k8s::ownership::claim::{Claim, Mode, SavedHpa};
use tailfit_k8s::ownership::pause::{PAUSE, is_paused, is_workload_paused};

use super::target::{Ownership, Target};
use crate::crd::{ObjectiveObject, status_of};

pub(super) const SCALED_TO_ZERO: &str = "It was scaled to zero, and stays so until you start it.";

pub(super) enum OwnershipStep {
    /// Nothing needs writing.
    Stay(Ownership),
    WriteClaim(Claim),
    DeleteHpa(Arc<Hpa>),
    /// With an HPA, the cause is that this HPA appeared after the workload was claimed.
    Release(Claim, Option<Arc<Hpa>>),
}

/// The objective that wants the workload.
#[derive(Clone, Copy)]
pub(super) struct Claimant<'a> {
    pub objective: &'a ObjectiveObject,
    /// All objectives of its namespace.
    pub neighbours: &'a [Arc<ObjectiveObject>],
    /// Whether it has a model and fresh metrics.
    pub is_ready: bool,
}

fn held(code: &'static str, sentence: impl Into<String>) -> OwnershipStep {
    OwnershipStep::Stay(Ownership::Held(Reason::new(code, sentence.into())))
}

/// `conflict` says why the workload is left alone after another tool undid a change.
pub(super) fn next_step(
    target: &Target,
    claimant: Claimant<'_>,
    conflict: Option<Reason>,
) -> OwnershipStep {
    let (Target { workload, policy, .. }, objective) = (target, claimant.objective.name_any());
    let own = workload.claim().filter(|claim| claim.objective == objective);
    let paused = |what: &str| {
        held("paused", format!("Nothing changes while {what} has the annotation {PAUSE}."))
    };
    if policy.mode == Mode::Recommend && own.is_none() {
        return OwnershipStep::Stay(Ownership::Recommending);
    } else if is_paused(claimant.objective.meta()) {
        return paused("the objective");
    } else if is_workload_paused(&workload.object) {
        return paused(&workload.name().to_string());
    }
    let hold = why_not_to_scale(target).or(conflict);
    match (&workload.claim, own) {
        (Err(fault), _) => held("claim-unreadable", fault),
        (_, Some(claim)) => for_own_claim(target, claim, hold),
        (Ok(Some(other)), _) => for_other_claim(target, &other.objective, claimant.neighbours),
        (Ok(None), _) => match hold.or_else(|| why_not_to_claim(target)) {
            Some(reason) => OwnershipStep::Stay(Ownership::Held(reason)),
            None if !claimant.is_ready => {
                held("waiting", "It is left as it is until there are a model and fresh metrics.")
            }
            None => {
                let (replicas, hpa) =
                    (workload.original_replicas(), workload.hpas.first().map(|it| &**it));
                let claim = Claim::new(&objective, &target.service, policy.mode, replicas, hpa);
                OwnershipStep::WriteClaim(claim)
            }
        },
    }
}

/// Why tailfit must not set its replicas in any mode, if it must not.
fn why_not_to_scale(target: &Target) -> Option<Reason> {
    if target.workload.has_argo_pods {
        let sentence = "An Argo Rollout runs the pods of its template. Name the Rollout in spec.services.SERVICE.workload.";
        return Some(Reason::new("other-scaler", sentence));
    }
    target.is_off().then(|| Reason::new("scaled-to-zero", SCALED_TO_ZERO))
}

fn for_other_claim(target: &Target, holder: &str, all: &[Arc<ObjectiveObject>]) -> OwnershipStep {
    let workload = target.workload.name().to_string();
    let acts = |objective: &ObjectiveObject| {
        let status = status_of(objective);
        status.conditions().iter().any(|it| it.name == "Ready" && it.is_true() == Some(true))
            && status.services().iter().any(|it| it.workload == workload && it.acting)
    };
    if all.iter().any(|it| it.name_any() == holder && acts(it)) {
        return OwnershipStep::Stay(Ownership::Shared(holder.into()));
    }
    let sentence = format!("The objective {holder} has claimed it, but does not act on it now.");
    held("other-objective", sentence)
}

/// To change its mode, the workload is released and then claimed again.
fn for_own_claim(target: &Target, claim: &Claim, hold: Option<Reason>) -> OwnershipStep {
    let Target { workload, policy, .. } = target;
    let adds_resizing = (claim.mode, policy.mode) == (Mode::Replicas, Mode::ReplicasAndSize);
    let has_taken_over = claim.mode != Mode::Floor && claim.hpa.is_some();
    let mut claim = claim.clone();
    if claim.release_replicas.is_some()
        || claim.mode != policy.mode && !adds_resizing
        || has_taken_over && !policy.take_over
    {
        return OwnershipStep::Release(claim, None);
    }
    let stay = OwnershipStep::Stay(hold.map_or(Ownership::Managed, Ownership::Held));
    match (claim.mode, workload.hpas.as_slice(), &claim.hpa) {
        (Mode::Floor, [hpa], Some(saved)) if saved.manifest.metadata.name == hpa.metadata.name => {
            if saved.manifest.min_replicas().value == hpa.min_replicas().value
                || !hpa.has_users_minimum()
            {
                return stay;
            }
            // The user has set a new minimum, which a release must keep.
            claim.hpa = Some(SavedHpa::of(hpa));
            OwnershipStep::WriteClaim(claim)
        }
        (Mode::Floor, ..) => OwnershipStep::Release(claim, None),
        (_, [hpa], Some(saved)) if hpa.uid().as_ref() == Some(&saved.uid) => {
            OwnershipStep::DeleteHpa(hpa.clone())
        }
        (_, [hpa, ..], _) => OwnershipStep::Release(claim, Some(hpa.clone())),
        (_, [], _) if adds_resizing => {
            claim.mode = policy.mode;
            OwnershipStep::WriteClaim(claim)
        }
        (_, [], _) => stay,
    }
}

fn why_not_to_claim(target: &Target) -> Option<Reason> {
    let Target { workload, policy, .. } = target;
    let other_scaler = |sentence: String| Some(Reason::new("other-scaler", sentence));
    if workload.deployed.main_is_guessed {
        let sentence = "Several of its containers could be the service, so it is left as it is. Name the right one in the pod annotation kubectl.kubernetes.io/default-container.";
        return Some(Reason::new("unmeasured", sentence));
    } else if !target.is_modelled {
        let sentence = "No metric shows the CPU that its calls take, so it is left as it is.";
        return Some(Reason::new("unmeasured", sentence));
    }
    let names = listed(workload.hpas.iter().map(|it| it.name_any()));
    match workload.hpas.as_slice() {
        [] => {
            let sentence =
                "The mode Floor needs an HPA, and it has none. Add one, or use the mode Replicas.";
            (policy.mode == Mode::Floor).then(|| Reason::new("no-hpa", sentence))
        }
        [hpa] => match controller_of(&hpa.metadata) {
            Some((kind, name)) => other_scaler(format!(
                "The {kind} {name} scales it. Have the {kind} read the metric tailfit_recommended_replicas, or remove the {kind}."
            )),
            None if policy.mode == Mode::Floor || policy.take_over => None,
            None => other_scaler(format!(
                "The HPA {} scales it. Use the mode Floor, or set takeOver.",
                hpa.name_any()
            )),
        },
        _ => other_scaler(format!("Several HPAs scale it: {names}. Keep one.")),
    }
}
