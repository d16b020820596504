//! Releases the workloads of objectives that were deleted, so that no finalizer is needed.

use std::collections::BTreeSet;

use kube::{Resource, ResourceExt};
use tailfit_core::Millis;
use tailfit_k8s::actuator;
use tailfit_k8s::kinds::{api, deployments, list, stateful_sets, workload_api};
use tailfit_k8s::ownership::claim::{self, Claim};
use tailfit_k8s::ownership::pause::is_workload_paused;
use tailfit_k8s::ownership::rollback;
use tailfit_k8s::{ApiError, Workload, WorkloadName};

use crate::clock::minutes;
use crate::context::Context;
use crate::crd::ObjectiveObject;
use crate::events::{Event, Events};
use crate::release_tracker::ReleaseTracker;

/// An objective may also be deleted while no operator runs, so claims are searched for this often.
const SEARCH_INTERVAL: Millis = minutes(5.0);

#[derive(Default)]
pub(crate) struct Orphans {
    /// The namespaces that may have a claim without an objective.
    suspected: BTreeSet<String>,
    releases: ReleaseTracker,
    /// The paused workloads that have been reported since the last search.
    reported: BTreeSet<(String, WorkloadName)>,
    next_search: Millis,
    /// Whether the store holds nothing of objectives that are gone.
    is_store_clean: bool,
}

impl Orphans {
    /// An objective of this namespace was deleted, or is now another operator's.
    pub fn objective_left(&mut self, namespace: String) {
        self.suspected.insert(namespace);
        self.is_store_clean = false;
    }

    pub async fn step(&mut self, context: &Context) {
        if context.clock.now() >= self.next_search {
            self.search(context).await;
        }
        for namespace in self.suspected.clone() {
            match self.release_in(context, &namespace).await {
                Ok(false) => {}
                // The next search tries again.
                Err(error) if error.is_refusal() => {
                    let message = format!("In the namespace {namespace}: {error}");
                    Event::warning("HandBackFailed", message).log();
                }
                Ok(true) | Err(_) => continue,
            }
            self.suspected.remove(&namespace);
        }
        if !self.is_store_clean {
            let cleaned = context.clean_store().await;
            self.is_store_clean = cleaned.map_or_else(|error| error.is_refusal(), |()| true);
        }
    }

    /// Suspects each namespace that has a claim.
    async fn search(&mut self, context: &Context) {
        self.next_search = context.clock.now() + SEARCH_INTERVAL;
        self.reported.clear();
        for kind in [deployments(), stateful_sets()] {
            let scope = context.settings.namespace.as_deref();
            let claimed = list(&workload_api(&context.client, scope, &kind), claim::LABEL).await;
            // An operator that may not list StatefulSets has claimed none.
            for workload in claimed.unwrap_or_default() {
                let namespace = workload.namespace().unwrap_or_default();
                context.cache.include(&namespace, kind.clone());
                self.suspected.insert(namespace);
            }
        }
    }

    /// Takes one step for each orphan of the namespace. True while there is more to do.
    async fn release_in(&mut self, context: &Context, namespace: &str) -> Result<bool, ApiError> {
        let mut snapshot = context.cache.snapshot(namespace, &[]).await?;
        let objectives = context.objectives_in(Some(namespace)).await?;
        let has_objective =
            |it: &Claim| objectives.iter().any(|own| own.name_any() == it.objective);
        let orphans = snapshot.claims().into_iter().filter(|(_, it)| !it.iter().any(has_objective));
        let (names, claims): (Vec<_>, Vec<_>) = orphans.unzip();
        snapshot.read_scales(&context.client, &names).await;
        let (mut has_more, mut failure) = (snapshot.is_partial, None);
        for (name, claim) in names.into_iter().zip(claims) {
            let Some(workload) = snapshot.workload(&name) else { continue };
            let result = match claim {
                Some(claim) => self.release(context, &workload, &claim).await,
                None => restore_claim(context, &workload).await,
            };
            // One workload that fails must not keep the others from being released.
            match result {
                Ok(more) => has_more |= more,
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(has_more), Err)
    }

    async fn release(
        &mut self,
        context: &Context,
        workload: &Workload,
        claim: &Claim,
    ) -> Result<bool, ApiError> {
        let (client, namespace) =
            (&context.client, workload.object.namespace().unwrap_or_default());
        // The watch may not yet show an objective that has just been created.
        if claim.release_replicas.is_none() {
            let objectives = api::<ObjectiveObject>(client, Some(&namespace));
            match objectives.get(&claim.objective).await.map_err(ApiError::from) {
                Err(error) if error.is_not_found() => {}
                found => return found.map(|_| false),
            }
        }
        let is_paused = is_workload_paused(&workload.object);
        let mut events = Events::about(workload.object.object_ref(&workload.kind));
        if !is_paused {
            let now = context.clock.now();
            events.record_all(self.releases.advance(client, workload, claim, now).await?);
        } else if self.reported.insert((namespace, workload.name())) {
            let sentence = "Its objective was deleted, but the workload is paused, so it is not handed back. Run tailfit release.";
            events.record(Event::warning("Held", sentence));
        }
        events.publish(client).await;
        Ok(!is_paused)
    }
}

/// Without its claim, nothing says whose a workload is or how to release it. True if one was written.
async fn restore_claim(context: &Context, workload: &Workload) -> Result<bool, ApiError> {
    if !claim::is_lost(&workload.object.metadata) {
        return Ok(false);
    }
    let Some(claim) = rollback::find_claim(&context.client, workload).await? else {
        return Ok(false);
    };
    actuator::set_claim(&context.client, workload, Some(claim)).await.map(|()| true)
}
