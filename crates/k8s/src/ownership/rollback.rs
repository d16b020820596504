//! Keeps a Deployment's claim and its pause through `kubectl rollout undo`.
//!
//! Kubernetes copies a Deployment's annotations to its newest ReplicaSet, and never removes them
//! there. A rollback replaces the annotations with those of an older ReplicaSet, but leaves the
//! labels. So labels record what is in force.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ReplicaSet;
use kube::core::Selector;
use kube::{Client, ResourceExt};

use super::claim::{self, Claim, annotation};
use super::pause::{self, PAUSE, RecordedPause};
use crate::actuator::{self, Change};
use crate::kinds::{Listed, api, controller_of, deployments, list};
use crate::pod::TEMPLATE_HASH;
use crate::{Result, Workload};

const REVISION: &str = "deployment.kubernetes.io/revision";
/// A ReplicaSet has this once it has been used a second time.
const REVISION_HISTORY: &str = "deployment.kubernetes.io/revision-history";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The newest first. An account that may not list ReplicaSets gets none.
async fn replica_sets(client: &Client, workload: &Workload) -> Listed<ReplicaSet> {
    let object = &workload.object;
    let labels = object.spec.selector.iter().flat_map(|it| it.match_labels.clone()).flatten();
    let sets = api::<ReplicaSet>(client, object.metadata.namespace.as_deref());
    let mut all = match list(&sets, &Selector::from_iter(labels).to_string()).await {
        Err(error) if error.is_refusal() => Vec::new(),
        listed => listed?,
    };
    all.retain(|it| controller_of(&it.metadata) == Some((&workload.kind.kind, &object.name_any())));
    let revision = |it: &ReplicaSet| annotation(&it.metadata, REVISION)?.parse::<u64>().ok();
    all.sort_by_key(|it| std::cmp::Reverse(revision(it)));
    Ok(all)
}

/// The claim that a workload has lost, from the ReplicaSet that ran before the rollback.
pub async fn find_claim(client: &Client, workload: &Workload) -> Result<Option<Claim>> {
    let sets = replica_sets(client, workload).await?;
    let holder = sets.iter().find(|it| claim::is_held_by(&it.metadata, &workload.object.metadata));
    Ok(holder.and_then(|it| Claim::annotated(&it.metadata).ok().flatten()))
}

/// Like [`find_claim`], but falls back to the older claim that the rollback brought back, which
/// may hold the same HPA.
pub async fn best_claim(client: &Client, workload: &Workload) -> Result<Option<Claim>> {
    let older = || Claim::annotated(&workload.object.metadata).ok().flatten();
    Ok(find_claim(client, workload).await?.or_else(older))
}

/// Whether the present template came by a rollback. `None` if there are no ReplicaSets to tell by.
async fn is_rolled_back(client: &Client, workload: &Workload) -> Result<Option<bool>> {
    let sets = replica_sets(client, workload).await?;
    let is_reused = |(age, set): (usize, &Arc<ReplicaSet>)| {
        let mut template = set.spec.as_ref().and_then(|it| it.template.clone());
        for metadata in template.iter_mut().flat_map(|it| &mut it.metadata) {
            metadata.labels.iter_mut().for_each(|labels| drop(labels.remove(TEMPLATE_HASH)));
        }
        template == workload.object.spec.template
            && (age > 0 || annotation(&set.metadata, REVISION_HISTORY).is_some())
    };
    Ok((!sets.is_empty()).then(|| sets.iter().enumerate().any(is_reused)))
}

/// Records whether the workload is paused, and undoes what a rollback did to its pause. If it undid
/// something, it returns a sentence about that. In doubt, the workload stays paused.
pub async fn keep_pause(client: &Client, workload: &Workload) -> Result<Option<&'static str>> {
    let metadata = &workload.object.metadata;
    let is_paused = pause::is_paused(metadata);
    let must_undo = match pause::recorded(&workload.object) {
        _ if workload.kind != deployments() => return Ok(None),
        None if !is_paused => return Ok(None),
        Some(it) if it.was_paused == is_paused && !it.has_new_template => return Ok(None),
        Some(RecordedPause { was_paused: true, has_new_template: true }) if !is_paused => {
            is_rolled_back(client, workload).await? != Some(false)
        }
        Some(RecordedPause { was_paused: false, has_new_template: true }) if is_paused => {
            let is_applied =
                annotation(metadata, LAST_APPLIED).is_some_and(|it| it.contains(PAUSE));
            !is_applied && is_rolled_back(client, workload).await? == Some(true)
        }
        _ => false,
    };
    let pause = (is_paused != must_undo).then_some("true");
    actuator::apply(client, &Change::SetPause(workload, pause)).await?;
    Ok(must_undo.then_some(match is_paused {
        true => "A rollback brought back a pause that had been lifted, so the pause is lifted again.",
        false => "A change of its template, such as a rollback, removed its pause, so it is paused again.",
    }))
}
