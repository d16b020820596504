//! Gives the guard's actions to the actuator, for the services of objectives and the functions of pools.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;
use tailfit_core::control::{Action, Reason};
use tailfit_core::prose::counted;
use tailfit_core::{Cores, Millis};
use tailfit_k8s::ApiError;
use tailfit_k8s::actuator::{self, Change};

use crate::conflicts::Conflicts;
use crate::context::Step;
use crate::events::Event;
use crate::observation::Resizes;
use crate::pending_pods::PendingPods;
use crate::scalable::Scalable;

/// After a write fails, no other is tried on that workload for this long.
const RETRY_AFTER: Millis = Millis::from_seconds(5.0);
/// The status shows the failure for this long.
const FAILURE_SHOWN_FOR: Millis = Millis::from_seconds(30.0);

/// What is remembered of earlier writes, and of how the cluster answered them.
#[derive(Default)]
pub(crate) struct Scaler {
    pub resizes: Resizes,
    pub conflicts: Conflicts,
    pub pending: PendingPods,
    /// By service or function, the cause and the time of its last failed write.
    failures: BTreeMap<String, (String, Millis)>,
}

/// What was done to one workload in one step.
#[derive(Default)]
pub(crate) struct Applied {
    replicas: Option<u32>,
    resized: Vec<ResizedPod>,
    /// Why the cluster refused a resize, if it did.
    pub refusal: Option<Reason>,
}

#[derive(Serialize)]
struct ResizedPod {
    pod: String,
    from: Cores,
    to: Cores,
}

impl Scaler {
    /// Makes the changes that the guard allows for `target`, until one fails.
    pub async fn apply(
        &mut self,
        target: Scalable<'_>,
        mut actions: Vec<Action>,
        step: &Step<'_>,
    ) -> Applied {
        // The guard holds cuts back during a rollout, which is when Pending pods most need withdrawing.
        if let Some((replicas, _)) = target.withdrawal() {
            actions = vec![Action::Scale(0, *replicas)];
        }
        let mut applied = Applied::default();
        for action in actions {
            if !self.is_backing_off(target.name, step.now)
                && let Err(error) = self.apply_one(target, action, &mut applied, step).await
            {
                self.fail(target.name, &error, step.now);
            }
        }
        applied
    }

    async fn apply_one(
        &mut self,
        target: Scalable<'_>,
        action: Action,
        applied: &mut Applied,
        step: &Step<'_>,
    ) -> Result<(), ApiError> {
        let (client, workload) = (&step.context.client, target.workload);
        match action {
            Action::Scale(_, replicas) => {
                let change = target.floor.map_or(Change::Scale(workload, replicas), |hpa| {
                    Change::SetMinReplicas(hpa, replicas)
                });
                actuator::apply(client, &change).await?;
                self.conflicts.wrote(target.name, target.replica_field(), replicas);
                applied.replicas = Some(replicas);
            }
            Action::Resize(_, id, to) => {
                let pod =
                    workload.pods.iter().find(|it| it.id() == id && it.desired_request != Some(to));
                let Some(pod) = pod.filter(|_| target.may_resize) else { return Ok(()) };
                let from = pod.desired_request.unwrap_or_default();
                match actuator::apply(client, &Change::resize(workload, pod, to)).await {
                    Ok(()) => applied.resized.push(ResizedPod { pod: pod.name().into(), from, to }),
                    Err(error) if error.says_gone(pod.name()) => {}
                    Err(error) if error.is_refusal() => {
                        self.resizes.refuse(pod, to, step.now);
                        let sentence = format!("The cluster refused a resize: {error}.");
                        applied.refusal = Some(Reason::new("resize-refused", sentence));
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// A conflict is no failure: the object changed, and the next step decides from the new one.
    pub fn fail(&mut self, name: &str, error: &ApiError, now: Millis) {
        if !error.is_conflict() {
            self.failures.insert(name.into(), (error.message.clone(), now));
        }
    }

    pub fn is_backing_off(&self, name: &str, now: Millis) -> bool {
        self.failures.get(name).is_some_and(|(_, time)| now - *time < RETRY_AFTER)
    }

    pub fn failure(&self, name: &str, now: Millis) -> Option<Reason> {
        let (cause, _) =
            self.failures.get(name).filter(|(_, time)| now - *time < FAILURE_SHOWN_FOR)?;
        Some(Reason::new("write-failed", format!("A change failed: {cause}.")))
    }

    /// Why a managed workload does not get what it needs: a write failed, or the cluster is full.
    pub fn obstacle(&self, target: Scalable<'_>, now: Millis) -> Option<Reason> {
        self.failure(target.name, now).or_else(|| target.room_limit.map(|it| it.reason.clone()))
    }
}

impl Applied {
    /// What was changed, or `None` if nothing was.
    pub fn sentence(&self, target: Scalable<'_>) -> Option<String> {
        let from = target.replica_field().value;
        let scaled = self.replicas.map(|to| match target.floor {
            Some(hpa) => {
                format!("Set minReplicas of the HPA {} from {from} to {to}.", hpa.name_any())
            }
            None => format!("Scaled from {from} to {}.", counted(to as usize, "pod")),
        });
        let pods = counted(self.resized.len(), "pod");
        let resized =
            self.resized.first().map(|it| format!("Resized {pods} from {} to {}.", it.from, it.to));
        scaled.into_iter().chain(resized).reduce(|first, second| format!("{first} {second}"))
    }

    /// The Event for these changes, which were `decided` for that reason. `details` go to the log.
    pub fn event(
        &self,
        target: Scalable<'_>,
        decided: &Reason,
        mut details: serde_json::Value,
    ) -> Option<Event> {
        let reason = target.withdrawal().map_or(decided, |(_, reason)| reason);
        let message = format!("{}: {} {}", target.name, self.sentence(target)?, reason.sentence);
        details["workload"] = json!(target.workload.name().to_string());
        details["reason"] = json!(reason.code);
        details["replicas"] =
            json!(self.replicas.map(|to| json!({"from": target.replica_field().value, "to": to})));
        details["resizes"] = json!(self.resized);
        let kind = if self.replicas.is_some() { "Scaled" } else { "Resized" };
        Some(Event::normal(kind, message.trim_end()).with(details))
    }
}
