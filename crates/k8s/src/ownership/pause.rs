//! The annotation that stops all changes, and the label that keeps it through a rollback.

use kube::api::{ApiResource, ObjectMeta};

use super::claim::{Entries, annotation, label, short_hash};
use crate::kinds::deployments;
use crate::workload_object::WorkloadObject;

/// On an objective, a pool, a workload or a pod, any value but `false` stops all changes to it.
pub const PAUSE: &str = "tailfit.dev/paused";
/// `on` or `off`, a dot, and the hash of the pod template when the pause was last recorded.
const STATE_LABEL: &str = "tailfit.dev/pause-state";

/// What the label says of a Deployment.
pub(super) struct RecordedPause {
    pub was_paused: bool,
    pub has_new_template: bool,
}

/// Whether the object has the annotation.
pub fn is_paused(object: &ObjectMeta) -> bool {
    annotation(object, PAUSE).is_some_and(|it| !it.eq_ignore_ascii_case("false"))
}

/// Whether the workload has the annotation, or has lost it in a change of its template.
pub fn is_workload_paused(workload: &WorkloadObject) -> bool {
    is_paused(&workload.metadata)
        || recorded(workload).is_some_and(|it| it.was_paused && it.has_new_template)
}

fn template_hash(workload: &WorkloadObject) -> String {
    short_hash(&serde_json::json!(workload.spec.template).to_string())
}

pub(super) fn recorded(workload: &WorkloadObject) -> Option<RecordedPause> {
    let (state, hash) = label(&workload.metadata, STATE_LABEL)?.split_once('.')?;
    let has_new_template = hash != template_hash(workload);
    Some(RecordedPause { was_paused: state == "on", has_new_template })
}

/// The labels that record a pause, or its end. Only a Deployment needs any.
pub(crate) fn labels(kind: &ApiResource, workload: &WorkloadObject, is_paused: bool) -> Entries {
    let state = format!("{}.{}", if is_paused { "on" } else { "off" }, template_hash(workload));
    Entries::from_iter((*kind == deployments()).then_some((STATE_LABEL, Some(state))))
}
