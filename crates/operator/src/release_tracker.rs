//! The releases that the operator has under way, each with the time at which it began.

use std::collections::BTreeMap;

use kube::{Client, ResourceExt};
use tailfit_core::Millis;
use tailfit_k8s::ownership::claim::Claim;
use tailfit_k8s::ownership::release::{self, POD_TIMEOUT, Progress};
use tailfit_k8s::{ApiError, Workload, WorkloadName};

use crate::events::Event;

/// The result of a write, with an Event if the write is worth one.
pub(crate) type Written = Result<Option<Event>, ApiError>;

/// By namespace and workload.
#[derive(Default)]
pub(crate) struct ReleaseTracker(BTreeMap<(Option<String>, WorkloadName), Millis>);

impl ReleaseTracker {
    /// Takes the next step of the workload's release.
    pub async fn advance(
        &mut self,
        client: &Client,
        workload: &Workload,
        claim: &Claim,
        now: Millis,
    ) -> Written {
        let key = (workload.object.namespace(), workload.name());
        let began = self.0.entry(key.clone()).or_insert(now);
        // Another process may have finished the last release of this workload.
        if claim.release_replicas.is_none() {
            *began = now;
        }
        Ok(match release::advance(client, workload, claim, now - *began < POD_TIMEOUT).await? {
            Progress::Waiting(_) => None,
            Progress::Changed(sentence) => Some(Event::normal("HandingBack", sentence)),
            Progress::Done(differences) => {
                self.0.remove(&key);
                let sentence =
                    format!("No longer managed by tailfit. {}", differences.unwrap_or_default());
                Some(Event::normal("HandedBack", sentence.trim_end()))
            }
        })
    }
}
