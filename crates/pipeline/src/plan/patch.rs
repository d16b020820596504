//! The patch that applies a plan.

use tailfit_core::Deployed;
use tailfit_k8s::patch;

use super::sized::SizedWorkload;
use crate::error::{Error, GIVE_MANIFESTS, Result};
use crate::{Calibrated, Diagnostic, Input};

/// The patch of one Kubernetes object.
pub struct Document {
    /// Why the workload has this size. Only its first document has it.
    pub reason: Option<String>,
    /// A strategic merge patch.
    pub yaml: String,
}

/// Fails if the user's manifests cannot be patched. Call it before the slow work of gathering.
pub fn check_patchable(workloads: Option<&[Deployed]>) -> Result<()> {
    let workloads = workloads.ok_or(Error::PatchWithoutManifests)?;
    // A patch replaces an HPA's whole list of metrics.
    match workloads.iter().any(|it| it.is_rebuilt && it.autoscaler.is_some()) {
        true => Err(Error::PatchOfRebuiltHpa),
        false => Ok(()),
    }
}

pub fn rebuilt_manifests(calibrated: &Calibrated) -> Option<Diagnostic> {
    calibrated.workloads.iter().flatten().find(|it| it.is_rebuilt)?;
    let cause = "These manifests were rebuilt from the pods that ran, whose sizes may differ from their templates.";
    let remedy =
        Input::Manifests.remedy(format!("For a patch that you will apply, {GIVE_MANIFESTS}."));
    Some(Diagnostic::new("manifests-rebuilt", cause).with(remedy))
}

/// The patch that gives each workload its new size.
pub fn documents(workloads: &[SizedWorkload]) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for SizedWorkload { old, new, fields, hpa, reason, .. } in workloads {
        let mut reason = Some(reason.clone());
        let all = patch::documents(old, new, *fields, hpa.as_ref())?;
        documents.extend(all.into_iter().map(|yaml| Document { reason: reason.take(), yaml }));
    }
    Ok(documents)
}
