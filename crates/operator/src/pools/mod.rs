//! Keeps each `FunctionPool`, with the controller and the shield that a replay of functions runs.
//!
//! A pool takes nothing over, so there is nothing to hand back: it leaves alone any Deployment that
//! something else scales.

mod act;
mod charter;
mod counsel;
mod keeper;
mod report;
pub mod resource;
mod tenant;

use std::collections::BTreeMap;

use crate::assistants::Assistants;
use crate::cluster::{POOL, uid};
use crate::metrics::Sample;
use crate::operator::Round;
use crate::scenery::Scenery;
use keeper::Keeper;

/// By UID.
#[derive(Default)]
pub(crate) struct Pools(BTreeMap<String, Keeper>);

impl Pools {
    /// A cluster that does not know pools, or does not let them be read, has none.
    pub fn tick(
        &mut self,
        round: &Round<'_>,
        assistants: &mut dyn Assistants,
        scenery: &mut Scenery,
    ) {
        let all = match round.cluster.watched(&POOL, round.settings.namespace.as_deref()) {
            Err(error) if !error.is_refusal() => return,
            listed => listed.unwrap_or_default(),
        };
        let own = || all.iter().filter(|it| round.settings.selector.selects(it));
        self.0
            .extract_if(.., |known, _| own().all(|it| uid(it) != known))
            .for_each(|(uid, _)| assistants.dismiss(&uid));
        for pool in own() {
            self.0
                .entry(uid(pool).into())
                .or_insert_with(|| Keeper::new(pool))
                .tick(round, pool, &all, assistants, scenery);
        }
    }

    pub fn uids(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.0.values().flat_map(|it| &it.samples)
    }
}
