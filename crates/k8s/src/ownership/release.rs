//! Hands a workload back: restores its HPA or its replicas, and its template's pod size, with never
//! less capacity on the way. Each step follows from what the cluster shows, so any process can go
//! on from where another stopped.

use kube::{Client, ResourceExt};
use tailfit_core::prose::counted;
use tailfit_core::{Cores, Millis};

use super::claim::{Claim, Mode, SavedHpa};
use crate::actuator::{self, Change};
use crate::hpa::Hpa;
use crate::kinds::api;
use crate::pod::WorkloadPod;
use crate::{ApiError, Result, Workload};

/// How long a release usually waits for pods to start or to be resized.
pub const POD_TIMEOUT: Millis = Millis::from_seconds(120.0);

/// What one step of a release did.
#[derive(Debug, PartialEq)]
pub enum Progress {
    /// It changed something, which the sentence describes.
    Changed(String),
    /// It waits. The sentence says for what, if that may take more than a moment.
    Waiting(Option<String>),
    /// The claim is removed. The sentence says what could not be put back.
    Done(Option<String>),
}

enum Step<'a> {
    /// A write, and what to report once it is made.
    Write(Change<'a>, Progress),
    ResizeToTemplate(Vec<&'a WorkloadPod>),
    Wait(String),
}

/// Takes the next step. Unless it `may_wait`, it leaves the pods as they are and finishes.
pub async fn advance(
    client: &Client,
    workload: &Workload,
    claim: &Claim,
    may_wait: bool,
) -> Result<Progress> {
    match next_step(workload, claim, may_wait) {
        Step::Wait(sentence) => Ok(Progress::Waiting(Some(sentence))),
        Step::ResizeToTemplate(pods) => resize(client, workload, &pods).await,
        Step::Write(change, progress) => match (actuator::apply(client, &change).await, change) {
            (Err(error), Change::CreateHpa(_, hpa)) if error.is_conflict() => {
                check_namesake(client, workload, hpa).await
            }
            (result, _) => result.map(|()| progress),
        },
    }
}

fn next_step<'a>(workload: &'a Workload, claim: &'a Claim, may_wait: bool) -> Step<'a> {
    let size = workload.template().request;
    let was_resizing =
        claim.mode == Mode::ReplicasAndSize && workload.why_not_resizable().is_none();
    let resized = workload.pods.iter().filter(|pod| {
        was_resizing && (pod.desired_request != Some(size) || pod.request != Some(size))
    });
    let (large, small): (Vec<&WorkloadPod>, Vec<&WorkloadPod>) =
        resized.partition(|pod| pod.request > Some(size));
    let Some(replicas) = claim.release_replicas else {
        let claim = begun(workload, claim, !large.is_empty());
        return Step::Write(Change::claim(workload, Some(claim)), Progress::Waiting(None));
    };
    let scale =
        |to, sentence| Step::Write(Change::Scale(workload, to), Progress::Changed(sentence));

    let may_add = may_wait && !claim.lacks_room && workload.replicas > 0;
    // An HPA with a lower maximum would take away the pods that make up for the smaller size.
    let can_shrink = may_add
        && !large.is_empty()
        && claim.hpa.iter().all(|it| replicas <= it.manifest.max_replicas().value);
    let adds_pods = can_shrink || may_add && has_no_scaler(workload, claim);
    if adds_pods && workload.replicas < replicas {
        let why = match has_no_scaler(workload, claim) && replicas == claim.replicas {
            true => "as it had before tailfit",
            false => "to keep its capacity at the template's size",
        };
        let sentence = format!("Scaled from {} to {replicas} pods, {why}.", workload.replicas);
        return scale(replicas, sentence);
    }
    // Small pods grow before the HPA returns, since the HPA would read their high use as a surge in load.
    if may_wait && !small.is_empty() {
        return Step::ResizeToTemplate(small);
    }
    if let Some(step) = claim.hpa.as_ref().and_then(|it| restore_hpa(workload, claim.mode, it)) {
        return step;
    }
    let shortfall = workload.shortfall().map(|it| it.sentence);
    let has_added = claim.fallback_replicas.is_some_and(|before| before < replicas);
    if can_shrink && workload.ready_pods() >= replicas {
        return Step::ResizeToTemplate(large);
    } else if can_shrink || adds_pods && has_added && workload.scheduled_pods() < replicas {
        let (ready, cause) = (workload.ready_pods(), shortfall.unwrap_or_default());
        let sentence = format!("Waiting for {replicas} ready pods, and it has {ready}. {cause}");
        return Step::Wait(sentence.trim_end().into());
    }
    // Pods without a node would hold up the next rollout, so they are withdrawn.
    let fewest = workload.hpas.first().map_or(1, |it| it.min_replicas().value);
    let fallback = claim.fallback_replicas.unwrap_or(claim.replicas);
    let kept = workload.scheduled_pods().max(fallback).max(fewest);
    if claim.mode != Mode::Floor && kept < workload.replicas && (shortfall.is_some() || !may_wait) {
        let cause = shortfall.unwrap_or("The other pods did not start in time.".into());
        let pods = counted(kept as usize, "pod");
        return scale(kept, format!("Scaled back from {} to {pods}. {cause}", workload.replicas));
    }
    let differences = differences(workload, claim, large.len() + small.len());
    Step::Write(Change::claim(workload, None), Progress::Done(differences))
}

/// With no HPA, nothing adds pods after the release, so the workload must get its original replicas back.
fn has_no_scaler(workload: &Workload, claim: &Claim) -> bool {
    claim.hpa.is_none() && workload.hpas.is_empty()
}

/// The claim with the replicas that the release aims for. They are stored, since they cannot be
/// worked out again once the pods have been resized.
fn begun(workload: &Workload, claim: &Claim, has_large_pods: bool) -> Claim {
    let same_capacity = (workload.requested() / workload.template().request - 1e-9).ceil() as u32;
    let is_short = workload.shortfall().is_some();
    let fallback = match is_short {
        true => workload.scheduled_pods().max(claim.replicas).min(workload.replicas),
        false => workload.replicas,
    };
    let replicas = fallback
        .max(if has_large_pods { same_capacity } else { 0 })
        .max(if has_no_scaler(workload, claim) { claim.replicas } else { 0 });
    let mut claim = claim.clone();
    (claim.release_replicas, claim.fallback_replicas) = (Some(replicas), Some(fallback));
    claim.lacks_room = is_short && replicas > workload.scheduled_pods();
    claim
}

/// Creates the HPA again, or in the mode `Floor` sets its `minReplicas` back. `None` once that is done.
fn restore_hpa<'a>(workload: &'a Workload, mode: Mode, saved: &'a SavedHpa) -> Option<Step<'a>> {
    let name = saved.manifest.name_any();
    let (change, sentence) = if mode == Mode::Floor {
        let hpa = workload.hpas.iter().find(|it| it.name_any() == name)?;
        let original = saved.manifest.min_replicas().value.min(hpa.max_replicas().value);
        if hpa.min_replicas().value == original || hpa.has_users_minimum() {
            return None;
        }
        let sentence = format!("Set minReplicas of the HPA {name} back to {original}.");
        (Change::SetMinReplicas(hpa, original), sentence)
    } else if workload.hpas.is_empty() {
        (Change::CreateHpa(workload, &saved.manifest), format!("Restored the HPA {name}."))
    } else {
        return None;
    };
    Some(Step::Write(change, Progress::Changed(sentence)))
}

/// An HPA of the saved name exists. Either the cache is behind, or that HPA is another workload's.
async fn check_namesake(client: &Client, workload: &Workload, saved: &Hpa) -> Result<Progress> {
    let name = saved.name_any();
    let present = api::<Hpa>(client, workload.object.namespace().as_deref()).get(&name).await?;
    if present.scales(&workload.kind.kind, &workload.object.name_any()) {
        return Ok(Progress::Waiting(None));
    }
    let message =
        format!("its HPA cannot be restored, since another workload's HPA is now named {name}");
    Err(ApiError { status: Some(422), message })
}

/// A refused resize is waited for, like one that the node has not granted.
async fn resize(client: &Client, workload: &Workload, pods: &[&WorkloadPod]) -> Result<Progress> {
    let size: Cores = workload.template().request;
    let (mut count, mut refusal) = (0, String::new());
    for pod in Vec::from_iter(pods.iter().filter(|pod| pod.desired_request != Some(size))) {
        match actuator::apply(client, &Change::resize(workload, pod, size)).await {
            Ok(()) => count += 1,
            Err(error) if error.is_refusal() => refusal = format!(" The cluster refuses: {error}."),
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error),
        }
    }
    let [waiting, resized] = [pods.len(), count].map(|it| counted(it, "pod"));
    Ok(match count {
        0 => Progress::Waiting(Some(format!(
            "Waiting for {waiting} to get the template's {size}.{refusal}"
        ))),
        _ => Progress::Changed(format!("Resized {resized} to the template's {size}.")),
    })
}

/// How the workload differs from what it was. `resized` pods do not have the template's size.
fn differences(workload: &Workload, claim: &Claim, resized: usize) -> Option<String> {
    let sizes = (resized > 0).then(|| {
        let (pods, size) = (counted(resized, "pod"), workload.template().request);
        format!(
            "{pods} could not safely get the template's size of {size}. The next rollout sets it."
        )
    });
    let differs = workload.hpas.is_empty() && ![0, claim.replicas].contains(&workload.replicas);
    let replicas = differs.then(|| {
        let now = counted(workload.replicas as usize, "replica");
        format!("It has {now}, and had {} before tailfit. Nothing scales it now.", claim.replicas)
    });
    let pending = workload.shortfall().filter(|_| workload.scheduled_pods() < workload.replicas);
    let sentences = [sizes, replicas, pending.map(|it| it.sentence)];
    sentences.into_iter().flatten().reduce(|all, next| format!("{all} {next}"))
}
