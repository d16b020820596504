//! The patch that applies a plan.

use tailfit_core::Deployed;
use tailfit_k8s::patch::{self, HpaTarget};
use tailfit_report::plan::Plan;
use tailfit_services::proposal::Proposal;

use super::context::Context;
use crate::error::{Error, GIVE_MANIFESTS, Result};
use crate::{Calibrated, Diagnostic, Input};

/// The patch of one Kubernetes object.
pub struct Document {
    /// Why the service has this size. Only a service's first document has it.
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

pub fn documents(context: &Context<'_>, proposal: &Proposal, plan: &Plan) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for ((id, pods), service) in proposal.plan.allocation.iter().zip(&plan.services) {
        let Some(binding) = context.bindings.services[id].as_ref().filter(|it| !it.unmeasured)
        else {
            continue;
        };
        let hpa = proposal.hpas[id].map(|it| HpaTarget {
            percent: it.percent,
            min_replicas: it.min_replicas,
            max_replicas: it.max_replicas,
            keeps_metrics: it.keeps_metrics,
        });
        let mut reason = Some(service.reason.clone());
        for (old, new) in binding.patched(*pods) {
            let all = patch::documents(old, &new, binding.has_other_owner, hpa.as_ref())?;
            documents.extend(all.into_iter().map(|yaml| Document { reason: reason.take(), yaml }));
        }
    }
    Ok(documents)
}
