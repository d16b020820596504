//! What an objective's reconciler stores beside its model, to go on from after a restart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tailfit_core::Millis;
use tailfit_k8s::ownership::claim::Claim;
use tailfit_services::control::State;

use crate::conflicts::Conflicts;
use crate::pending_pods::PendingPods;

/// The guard is not stored, so after a restart nothing shrinks until the load has been watched again.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedState {
    /// When the model that `controller` belongs to was trained.
    pub trained: Millis,
    pub controller: State,
    #[serde(rename = "reverts")]
    pub conflicts: Conflicts,
    /// By workload, a copy of its claim.
    pub claims: BTreeMap<String, Claim>,
    /// Absent in a state from a release that did not track Pending pods.
    #[serde(default)]
    pub pending: PendingPods,
}
