//! Notices when another tool undoes tailfit's replicas, and backs off rather than fight it.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tailfit_core::Millis;
use tailfit_core::control::Reason;
use tailfit_k8s::time::timestamp;
use tailfit_k8s::{Hpa, ReplicaField, Workload};

use crate::clock::{Backoff, minutes};
use crate::context::Step;

/// One undone change may be a person's edit. A second one within this time is a conflict.
const CONFLICT_WINDOW: Millis = minutes(30.0);
/// After a conflict, the workload is left alone for this long.
const PAUSE: Backoff = Backoff { first: minutes(5.0), longest: minutes(60.0) };
const UNKNOWN_MANAGER: &str = "Another tool";

/// By service or function.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Conflicts {
    #[serde(rename = "fights")]
    conflicts: BTreeMap<String, Conflict>,
    #[serde(skip)]
    last_writes: BTreeMap<String, Write>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Conflict {
    reverts: i32,
    last: Millis,
    /// When the pause ends. With `None`, it lasts until the spec changes or the HPA is deleted.
    until: Option<Millis>,
    /// The generation of the spec at the time.
    generation: i64,
    sentence: String,
}

#[derive(Clone, Debug)]
struct Write {
    field: &'static str,
    value: u32,
    /// The resource version before the write. While the cache still shows it, the write is not visible.
    over: Option<String>,
}

impl Conflicts {
    pub fn wrote(&mut self, key: &str, field: ReplicaField<'_>, value: u32) {
        let over = field.metadata.resource_version.clone();
        self.last_writes.insert(key.into(), Write { field: field.name, value, over });
    }

    /// While tailfit does not manage a workload, others may change it as they like.
    pub fn forget_write(&mut self, key: &str) {
        self.last_writes.remove(key);
    }

    /// Checks whether the last write still stands.
    pub fn check(&mut self, key: &str, field: ReplicaField<'_>, step: &Step<'_>) {
        let Step { generation, now, .. } = *step;
        let ReplicaField { metadata, name, value } = field;
        let is_undone = |it: &Write| {
            it.field == name && it.over != metadata.resource_version && it.value != value
        };
        if !self.last_writes.get(key).is_some_and(is_undone) {
            return;
        }
        self.forget_write(key);
        let conflict = self.conflicts.entry(key.into()).or_default();
        let quiet_since = conflict.until.unwrap_or(conflict.last);
        let reverts = if now - quiet_since < CONFLICT_WINDOW { conflict.reverts + 1 } else { 1 };
        let until = now + if reverts < 2 { Millis::ZERO } else { PAUSE.after(reverts - 2) };
        let sentence = format!(
            "{} keeps setting spec.{name} back to {value}, so tailfit does not change it until {}. Take the field out of Git, or in Argo CD add it to ignoreDifferences and set RespectIgnoreDifferences=true.",
            field.manager().unwrap_or(UNKNOWN_MANAGER),
            timestamp(until)
        );
        *conflict = Conflict { reverts, last: now, until: Some(until), generation, sentence };
    }

    /// Deleting this HPA would only make its creator bring it back.
    pub fn hpa_appeared(&mut self, key: &str, hpa: &Hpa, step: &Step<'_>) {
        let Step { generation, now, .. } = *step;
        let sentence = format!(
            "{} created the HPA {} while tailfit managed the workload, so that HPA scales it until the objective is edited. Take the HPA out of Git first, or use the mode Floor.",
            hpa.max_replicas().manager().unwrap_or(UNKNOWN_MANAGER),
            hpa.name_any()
        );
        let conflict = Conflict { reverts: 0, last: now, until: None, generation, sentence };
        self.conflicts.insert(key.into(), conflict);
    }

    /// Why the workload is left alone, if it is.
    pub fn hold(&self, key: &str, workload: &Workload, step: &Step<'_>) -> Option<Reason> {
        let conflict = self.conflicts.get(key).filter(|it| it.generation == step.generation)?;
        let lasts = conflict.until.map_or(!workload.hpas.is_empty(), |until| step.now < until);
        lasts.then(|| Reason::new("reverted", conflict.sentence.clone()))
    }
}
