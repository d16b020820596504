//! Claims workloads, takes their HPAs over and releases them, one write at a time.

use std::collections::BTreeMap;

use kube::{Client, Resource, ResourceExt};
use tailfit_core::control::Reason;
use tailfit_k8s::actuator::{self, Change};
use tailfit_k8s::ownership::claim::{self, Claim, Mode};
use tailfit_k8s::ownership::pause::{is_paused, is_workload_paused};
use tailfit_k8s::ownership::rollback;

use super::decision_log::DecisionLog;
use super::ownership::{Claimant, OwnershipStep, next_step};
use super::target::{Ownership, Target};
use crate::conflicts::Conflicts;
use crate::context::Step;
use crate::events::Event;
use crate::release_tracker::{ReleaseTracker, Written};
use crate::scaler::Scaler;

#[derive(Default)]
pub(super) struct Claims {
    /// A copy of each claim, by workload. Replacing a workload drops its annotations, and then this is
    /// the only record of its HPA.
    pub copies: BTreeMap<String, Claim>,
    releases: ReleaseTracker,
}

/// The next step, once `conflicts` has noted whether another tool has undone tailfit's last change.
fn check_conflicts(
    target: &mut Target,
    claimant: Claimant<'_>,
    conflicts: &mut Conflicts,
    step: &Step<'_>,
) -> OwnershipStep {
    let decide = |target: &Target, conflicts: &Conflicts| {
        next_step(target, claimant, conflicts.hold(&target.service, &target.workload, step))
    };
    let mut next = decide(target, conflicts);
    if matches!(next, OwnershipStep::Stay(Ownership::Managed)) {
        target.ownership = Ownership::Managed;
        conflicts.check(&target.service, target.scalable().replica_field(), step);
        next = decide(target, conflicts);
    } else {
        conflicts.forget_write(&target.service);
    }
    if let OwnershipStep::Release(_, Some(hpa)) = &next {
        conflicts.hpa_appeared(&target.service, hpa, step);
    }
    next
}

impl Claims {
    /// Makes the write that is due for the target, if one is, and returns its ownership.
    pub async fn reconcile(
        &mut self,
        target: &mut Target,
        claimant: Claimant<'_>,
        scaler: &mut Scaler,
        log: &mut DecisionLog,
        step: &mut Step<'_>,
    ) -> Ownership {
        let (client, now, service) = (&step.context.client, step.now, target.service.clone());
        let claiming = Reason::new("taking", "It is being claimed.");
        if self.may_repair(target) && !scaler.is_backing_off(&service, now) {
            match self.repair(client, target, claimant.objective.name_any()).await {
                Ok(event) => log.claim_changed(target, event, step),
                Err(error) => scaler.fail(&service, &error, now),
            }
        }
        if self.may_repair(target) && claim::is_lost(&target.workload.object.metadata) {
            return Ownership::Held(scaler.failure(&service, now).unwrap_or(claiming));
        }
        self.copy_claim(target, claimant);

        let next = check_conflicts(target, claimant, &mut scaler.conflicts, step);
        let reason = match &next {
            OwnershipStep::Stay(ownership) => return ownership.clone(),
            OwnershipStep::Release(..) => Reason::new("leaving", "It is being handed back."),
            _ => claiming,
        };
        if !scaler.is_backing_off(&service, now) {
            match self.write(target, next, step).await {
                Ok(event) => log.claim_changed(target, event, step),
                Err(error) => scaler.fail(&service, &error, now),
            }
        }
        Ownership::Held(scaler.failure(&service, now).unwrap_or(reason))
    }

    async fn write(&mut self, target: &Target, next: OwnershipStep, step: &Step<'_>) -> Written {
        let (client, workload) = (&step.context.client, &target.workload);
        match next {
            OwnershipStep::Stay(_) => Ok(None),
            OwnershipStep::WriteClaim(claim) => {
                let claim = self.recovered(target, claim);
                let sentence =
                    format!("Now managing {}, in the mode {}.", workload.name(), claim.mode);
                actuator::set_claim(client, workload, Some(claim)).await?;
                Ok(Some(Event::normal("Claimed", sentence)))
            }
            OwnershipStep::DeleteHpa(hpa) => {
                actuator::apply(client, &Change::DeleteHpa(&hpa)).await?;
                let saved = "It is saved on the workload, and a release restores it.";
                let sentence = format!("Deleted the HPA {}. {saved}", hpa.name_any());
                Ok(Some(Event::normal("TookOver", sentence)))
            }
            OwnershipStep::Release(claim, _) => {
                self.releases.advance(client, workload, &claim, step.now).await
            }
        }
    }

    fn copy(&self, target: &Target) -> Option<&Claim> {
        self.copies.get(&target.workload.name().to_string())
    }

    /// An objective that only recommends, and has never claimed the workload, writes nothing on it.
    fn may_repair(&self, target: &Target) -> bool {
        target.policy.mode != Mode::Recommend || self.copy(target).is_some()
    }

    /// Puts back the claim or the pause after a rollback has replaced the workload's annotations.
    async fn repair(&self, client: &Client, target: &Target, objective: String) -> Written {
        let workload = &target.workload;
        let rolled_back = |sentence| Event::warning("RolledBack", sentence);
        if claim::is_lost(&workload.object.metadata) {
            let claim = match self.copy(target) {
                Some(copy) => Some(copy.clone()),
                None => rollback::best_claim(client, workload).await?,
            };
            let sentence = if claim.is_some() {
                "Its claim was replaced, as happens in a rollback, so it was written again."
            } else {
                "Its claim was lost, as happens in a rollback, and no copy was found. If it had an HPA, tailfit cannot restore that."
            };
            actuator::set_claim(client, workload, claim).await?;
            return Ok(Some(rolled_back(sentence)));
        }
        // The first release of tailfit wrote claims without this label.
        let lacks_hash = claim::label(&workload.object.metadata, claim::HASH_LABEL).is_none();
        match workload.claim().filter(|it| lacks_hash && it.objective == objective) {
            Some(it) => {
                actuator::set_claim(client, workload, Some(it.clone())).await.map(|()| None)
            }
            None => Ok(rollback::keep_pause(client, workload).await?.map(rolled_back)),
        }
    }

    fn copy_claim(&mut self, target: &Target, Claimant { objective, .. }: Claimant<'_>) {
        let (workload, key) = (&target.workload, target.workload.name().to_string());
        let is_released = is_paused(objective.meta()) || is_workload_paused(&workload.object);
        match workload.claim() {
            Some(claim)
                if claim.objective == objective.name_any() && claim.release_replicas.is_none() =>
            {
                self.copies.insert(key, claim.clone());
            }
            // The workload may have been replaced and lost its claim, so the copy is kept.
            None if !is_released && target.policy.mode != Mode::Recommend => {}
            _ => drop(self.copies.remove(&key)),
        }
    }

    /// Returns the copy of a lost claim if it saved something that the cluster no longer shows, such
    /// as a deleted HPA. Otherwise returns `new`.
    fn recovered(&self, target: &Target, new: Claim) -> Claim {
        let hpa = target.workload.hpas.first();
        let is_hidden = hpa.is_none_or(|it| new.mode == Mode::Floor && !it.has_users_minimum());
        let lost = self.copy(target).filter(|it| it.mode == new.mode && is_hidden);
        lost.filter(|_| target.workload.claim().is_none()).cloned().unwrap_or(new)
    }
}
