//! Claims workloads, takes their HPAs over and releases them, one write at a time.

use std::collections::BTreeMap;

use kube::{Resource, ResourceExt};
use tailfit_core::control::Reason;
use tailfit_k8s::ApiError;
use tailfit_k8s::actuator::{self, Change};
use tailfit_k8s::ownership::claim::{self, Claim, Mode};
use tailfit_k8s::ownership::pause::{is_paused, is_workload_paused};
use tailfit_k8s::ownership::rollback;

use super::decision_log::DecisionLog;
use super::ownership::{Claimant, OwnershipStep, next_step};
use super::target::{Ownership, Target};
use crate::context::Step;
use crate::events::Event;
use crate::releases::Releases;
use crate::scaler::Scaler;

#[derive(Default)]
pub(super) struct Claims {
    /// By workload. Replacing a workload drops its annotations, and with them the only other copy of its HPA.
    pub copies: BTreeMap<String, Claim>,
    releases: Releases,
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
        let (now, service) = (step.now, target.service.clone());
        let claiming = Reason::new("taking", "It is being claimed.");
        if !scaler.is_backing_off(&service, now) {
            match self.repair(target, claimant, step).await {
                Ok(None) => {}
                Ok(Some(sentence)) => {
                    log.ownership_changed(target, Event::warning, "RolledBack", sentence, step)
                }
                Err(error) => scaler.fail(&service, &error, now),
            }
        }
        if self.may_repair(target) && claim::is_lost(&target.workload.object.metadata) {
            return Ownership::Held(scaler.failure(&service, now).unwrap_or(claiming));
        }
        self.copy_claim(target, claimant);

        let generation = claimant.objective.meta().generation.unwrap_or_default();
        let decide = |target: &Target, scaler: &Scaler| {
            next_step(
                target,
                claimant,
                scaler.conflicts.hold(&service, &target.workload, generation, now),
            )
        };
        let mut next = decide(target, scaler);
        if matches!(next, OwnershipStep::Stay(Ownership::Managed)) {
            target.ownership = Ownership::Managed;
            scaler.conflicts.check(&service, target.scalable().replica_field(), generation, now);
            next = decide(target, scaler);
        } else {
            scaler.conflicts.forget_write(&service);
        }
        let reason = match &next {
            OwnershipStep::Stay(ownership) => return ownership.clone(),
            OwnershipStep::Release(_, new_hpa) => {
                new_hpa
                    .iter()
                    .for_each(|hpa| scaler.conflicts.hpa_appeared(&service, hpa, generation, now));
                Reason::new("leaving", "It is being handed back.")
            }
            _ => claiming,
        };
        if !scaler.is_backing_off(&service, now) {
            match self.write(target, next, step).await {
                Ok(None) => {}
                Ok(Some((kind, sentence))) => {
                    log.ownership_changed(target, Event::normal, kind, &sentence, step)
                }
                Err(error) => scaler.fail(&service, &error, now),
            }
        }
        Ownership::Held(scaler.failure(&service, now).unwrap_or(reason))
    }

    /// Returns the reason and the message of an Event, if the write is worth one.
    async fn write(
        &mut self,
        target: &Target,
        next: OwnershipStep,
        step: &Step<'_>,
    ) -> Result<Option<(&'static str, String)>, ApiError> {
        let (client, workload) = (&step.context.client, &target.workload);
        match next {
            OwnershipStep::Stay(_) => Ok(None),
            OwnershipStep::WriteClaim(claim) => {
                let claim = self.recovered(target, claim);
                let sentence =
                    format!("Now managing {}, in the mode {}.", workload.name(), claim.mode);
                actuator::apply(client, &Change::claim(workload, Some(claim))).await?;
                Ok(Some(("Claimed", sentence)))
            }
            OwnershipStep::DeleteHpa(hpa) => {
                actuator::apply(client, &Change::DeleteHpa(&hpa)).await?;
                let name = hpa.name_any();
                Ok(Some((
                    "TookOver",
                    format!(
                        "Deleted the HPA {name}. It is saved on the workload, and a release restores it."
                    ),
                )))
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
    async fn repair(
        &self,
        target: &Target,
        claimant: Claimant<'_>,
        step: &Step<'_>,
    ) -> Result<Option<&'static str>, ApiError> {
        let (client, workload) = (&step.context.client, &target.workload);
        if !self.may_repair(target) {
            return Ok(None);
        } else if claim::is_lost(&workload.object.metadata) {
            let claim = match self.copy(target) {
                Some(copy) => Some(copy.clone()),
                None => rollback::best_claim(client, workload).await?,
            };
            let sentence = match claim {
                Some(_) => {
                    "Its claim was replaced, as happens in a rollback, so it was written again."
                }
                None => {
                    "Its claim was lost, as happens in a rollback, and no copy was found. If it had an HPA, tailfit cannot restore that."
                }
            };
            return actuator::apply(client, &Change::claim(workload, claim))
                .await
                .map(|()| Some(sentence));
        }
        // The first release of tailfit wrote claims without this label.
        let lacks_hash = claim::label(&workload.object.metadata, claim::HASH_LABEL).is_none();
        match workload
            .claim()
            .filter(|it| lacks_hash && it.objective == claimant.objective.name_any())
        {
            Some(claim) => actuator::apply(client, &Change::claim(workload, Some(claim.clone())))
                .await
                .map(|()| None),
            None => rollback::keep_pause(client, workload).await,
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
            // The workload may have been replaced, which is what the copy is for.
            None if !is_released && target.policy.mode != Mode::Recommend => {}
            _ => drop(self.copies.remove(&key)),
        }
    }

    /// The `new` claim, unless a lost claim had saved something that the cluster no longer shows.
    fn recovered(&self, target: &Target, new: Claim) -> Claim {
        let is_hidden = target
            .workload
            .hpas
            .first()
            .is_none_or(|hpa| new.mode == Mode::Floor && !hpa.has_users_minimum());
        let lost = self.copy(target).filter(|it| it.mode == new.mode && is_hidden);
        lost.filter(|_| target.workload.claim().is_none()).cloned().unwrap_or(new)
    }
}
