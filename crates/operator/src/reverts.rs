//! Notices another tool undoing our changes, and keeps out of a fight with it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tailfit_core::Millis;
use tailfit_core::control::Reason;

use crate::cluster::{Object, manager, name, version};
use crate::moment::{self, minutes};
use crate::workload::Workload;

/// One change by another hand may be a person's. A second within this time is a fight.
const MEMORY: Millis = minutes(30.0);
/// The pause doubles with each fight, from the first of these to the second.
const PAUSES: [Millis; 2] = [minutes(5.0), minutes(60.0)];

/// The object and the field that say how many replicas tailfit asks for, and their value.
pub(crate) type Lever<'a> = (&'a Object, &'static str, u32);

/// By service or function.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reverts {
    fights: BTreeMap<String, Fight>,
    #[serde(skip)]
    written: BTreeMap<String, Written>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Fight {
    reverts: i32,
    last: Millis,
    /// With none, it lasts until the spec changes.
    until: Option<Millis>,
    /// That of the spec at the time.
    generation: i64,
    sentence: String,
}

#[derive(Clone, Debug)]
struct Written {
    field: &'static str,
    value: u32,
    /// The version that was changed. Any other one is later.
    over: String,
}

impl Reverts {
    pub fn wrote(&mut self, key: &str, (object, field, _): Lever<'_>, value: u32) {
        self.written.insert(key.into(), Written { field, value, over: version(object).into() });
    }

    /// After a hand-back, others may change the workload as they like.
    pub fn forget_write(&mut self, key: &str) {
        self.written.remove(key);
    }

    /// Looks whether the last write still stands.
    pub fn check(
        &mut self,
        key: &str,
        (object, field, value): Lever<'_>,
        generation: i64,
        now: Millis,
    ) {
        let is_undone =
            |it: &Written| it.field == field && it.over != version(object) && it.value != value;
        if !self.written.get(key).is_some_and(is_undone) {
            return;
        }
        self.forget_write(key);
        let fight = self.fights.entry(key.into()).or_default();
        let quiet_since = fight.until.unwrap_or(fight.last);
        let reverts = if now - quiet_since < MEMORY { fight.reverts + 1 } else { 1 };
        let pause = if reverts < 2 {
            Millis::ZERO
        } else {
            (PAUSES[0] * 2f64.powi(reverts - 2)).min(PAUSES[1])
        };
        let sentence = format!(
            "{} keeps setting spec.{field} back to {value}, so tailfit leaves it until {}. Take the field out of Git, or in Argo CD add it to ignoreDifferences and set RespectIgnoreDifferences=true.",
            manager(object, field),
            moment::stamp(now + pause)
        );
        *fight = Fight { reverts, last: now, until: Some(now + pause), generation, sentence };
    }

    /// Deleting it again would only bring it back again.
    pub fn hpa_came(&mut self, key: &str, hpa: &serde_json::Value, generation: i64, now: Millis) {
        let sentence = format!(
            "{} made the HPA {} while tailfit acted, so tailfit leaves it to that until the objective is edited. Take the HPA out of Git first, or use the mode Floor.",
            manager(hpa, "maxReplicas"),
            name(hpa)
        );
        self.fights
            .insert(key.into(), Fight { reverts: 0, last: now, until: None, generation, sentence });
    }

    /// Why the workload is left alone, if it is.
    pub fn backoff(
        &self,
        key: &str,
        workload: &Workload,
        generation: i64,
        now: Millis,
    ) -> Option<Reason> {
        let fight = self.fights.get(key).filter(|it| it.generation == generation)?;
        let is_on = fight.until.map_or(!workload.hpas.is_empty(), |until| now < until);
        is_on.then(|| Reason::new("reverted", fight.sentence.clone()))
    }
}
