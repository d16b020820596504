//! Keeps a steward's model and what it has learned over a restart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tailfit_core::Millis;
use tailfit_services::control::State;

use super::diary::Diary;
use super::mind::Mind;
use super::reverts::Reverts;
use super::{Steward, Turn};
use crate::claim::Claim;
use crate::cluster::ApiError;
use crate::evidence::Event;
use crate::knowledge::Knowledge;
use crate::moment::minutes;
use crate::resource::Status;
use crate::store::Shelf;

const SAVE_EVERY: Millis = minutes(5.0);

#[derive(Serialize, Deserialize)]
struct Kept {
    /// When the model was trained that `controller` belongs to.
    trained: Millis,
    controller: State,
    reverts: Reverts,
    #[serde(default)]
    claims: BTreeMap<String, Claim>,
}

impl Steward {
    /// The guard always starts afresh, so nothing shrinks until the load has been watched again.
    pub(crate) fn resume(turn: &Turn<'_>) -> Result<Self, ApiError> {
        let (store, status) = (&turn.settings.store, Status::of(turn.objective));
        let unusable = |error: anyhow::Error| {
            turn.record(Event::warning("StoreUnreadable", format!("It starts afresh: {error:#}")))
        };
        let knowledge = store.load::<Knowledge>(turn.cluster, turn.objective, Shelf::Model)?;
        let model = knowledge
            .and_then(|it| it.map(Knowledge::open).transpose())
            .map_err(unusable)
            .ok()
            .flatten();
        let mut steward = Self {
            diary: Diary::resume(&status),
            status,
            status_written: turn.now,
            ..Self::default()
        };
        if let Some(model) = model {
            let kept = store
                .load::<Kept>(turn.cluster, turn.objective, Shelf::State)?
                .map_err(unusable)
                .ok()
                .flatten();
            let earlier =
                kept.as_ref().map(|it| (&it.controller, it.trained == model.knowledge.trained));
            steward.schooling.resume(Mind::new(model, earlier), turn.settings.retrain_every);
            (steward.reverts, steward.claims) =
                kept.map(|it| (it.reverts, it.claims)).unwrap_or_default();
            steward.next_save = turn.now + SAVE_EVERY;
        }
        Ok(steward)
    }

    pub(crate) fn save(&mut self, turn: &Turn<'_>) {
        self.next_save = turn.now + SAVE_EVERY;
        let saved = self.schooling.save_model(turn).and_then(|()| {
            let Some(mind) = &self.schooling.mind else { return Ok(()) };
            let kept = Kept {
                trained: mind.model.knowledge.trained,
                controller: mind.state().clone(),
                reverts: self.reverts.clone(),
                claims: self.claims.clone(),
            };
            turn.settings.store.save(turn.cluster, turn.objective, Shelf::State, &kept)
        });
        if let Err(error) = saved {
            turn.record(Event::warning(
                "StoreUnwritten",
                format!("A restart would lose what it has learned: {error:#}"),
            ));
        }
    }
}
