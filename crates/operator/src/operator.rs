//! The leader's loop: a turn for each objective that is this operator's.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde_json::Value;
use tailfit_core::Millis;

use crate::assistants::Assistants;
use crate::cluster::{ApiError, Cluster, OBJECTIVE, Object, namespace, uid};
use crate::evidence::{Event, Log};
use crate::metrics::Sample;
use crate::orphans::Orphans;
use crate::pools::Pools;
use crate::scenery::Scenery;
use crate::selector::Selector;
use crate::sentinel::Sentinel;
use crate::steward::{Steward, Turn};
use crate::store::Store;

/// Which objectives are an operator's, and how it keeps them.
#[derive(Clone, Debug)]
pub struct Settings {
    /// With none, it looks in all.
    pub namespace: Option<String>,
    /// Of objectives.
    pub selector: Selector,
    /// Where it keeps what it has learned.
    pub store: Store,
    /// The longest time between two trainings.
    pub retrain_every: Millis,
}

/// What one turn of the loop has to work with.
#[derive(Clone, Copy)]
pub(crate) struct Round<'a> {
    pub cluster: &'a dyn Cluster,
    pub log: &'a Log,
    pub settings: &'a Settings,
    /// By namespace, whoever keeps them.
    pub objectives: &'a BTreeMap<&'a str, Vec<Object>>,
    pub now: Millis,
}

impl Round<'_> {
    pub fn objectives_in(&self, namespace: &str) -> &[Object] {
        self.objectives.get(namespace).map_or(&[], Vec::as_slice)
    }

    pub fn record(&self, object: &Value, event: Event) {
        event.record(self.cluster, self.log, object, self.now);
    }
}

/// Step it about once a second, and only while it leads.
pub struct Operator {
    settings: Settings,
    /// By UID, each with its objective as last seen.
    stewards: BTreeMap<String, (Steward, Object)>,
    scenery: Scenery,
    orphans: Orphans,
    pools: Pools,
    sentinel: Sentinel,
    /// Whether the store holds nothing of objectives that are gone.
    is_store_tidy: bool,
}

impl Operator {
    /// It knows nothing yet.
    pub fn new(settings: Settings) -> Self {
        let (stewards, scenery, orphans, pools, sentinel) = Default::default();
        Self { settings, stewards, scenery, orphans, pools, sentinel, is_store_tidy: false }
    }

    /// It fails only if the objectives cannot be listed. `clock` is asked for each objective.
    pub fn tick(
        &mut self,
        cluster: &dyn Cluster,
        assistants: &mut dyn Assistants,
        log: &Log,
        clock: &dyn Fn() -> Millis,
    ) -> Result<(), ApiError> {
        let Self { settings, stewards, scenery, orphans, pools, sentinel, is_store_tidy } = self;
        // With the definition gone, what its objectives held must still be handed back.
        let (all, fault) = match cluster.watched(&OBJECTIVE, settings.namespace.as_deref()) {
            Err(error) if error.is_not_found() => (Vec::new(), Err(error)),
            listed => (listed?, Ok(())),
        };
        let mut by_namespace: BTreeMap<&str, Vec<Object>> = BTreeMap::new();
        all.iter().for_each(|it| by_namespace.entry(namespace(it)).or_default().push(it.clone()));
        let own: BTreeMap<&str, &Object> =
            all.iter().filter(|it| settings.selector.selects(it)).map(|it| (uid(it), it)).collect();
        for (uid, (_, objective)) in
            stewards.extract_if(.., |uid, _| !own.contains_key(uid.as_str()))
        {
            assistants.dismiss(&uid);
            orphans.suspect(namespace(&objective));
            *is_store_tidy = false;
        }

        scenery.next_turn();
        let round = || Round { cluster, log, settings, objectives: &by_namespace, now: clock() };
        sentinel.tick(&round(), assistants);
        let replaced = &sentinel.replaced();
        for (uid, objective) in own {
            let neighbours = by_namespace.get(namespace(objective)).map_or(&[][..], Vec::as_slice);
            let turn =
                Turn { cluster, log, settings, objective, neighbours, replaced, now: clock() };
            let (steward, seen) = match stewards.entry(uid.into()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => match Steward::resume(&turn) {
                    Ok(steward) => entry.insert((steward, objective.clone())),
                    Err(error) => {
                        turn.complain("StoreUnreadable", &error);
                        continue;
                    }
                },
            };
            seen.clone_from(objective);
            steward.tick(&turn, assistants, scenery);
        }
        pools.tick(&round(), assistants, scenery);
        orphans.tick(&round(), scenery);
        fault?;
        *is_store_tidy = *is_store_tidy
            || settings
                .store
                .keep_only(cluster, &all)
                .map_or_else(|error| error.is_refusal(), |()| true);
        Ok(())
    }

    /// Its metrics.
    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.stewards
            .values()
            .flat_map(|(steward, _)| &steward.samples)
            .chain(self.pools.samples())
            .chain(&self.sentinel.samples)
    }

    /// Stores all that it has learned, before it ends.
    pub fn save(&mut self, cluster: &dyn Cluster, log: &Log, now: Millis) {
        for (steward, objective) in self.stewards.values_mut() {
            steward.save(&Turn {
                cluster,
                log,
                settings: &self.settings,
                objective,
                neighbours: &[],
                replaced: &[],
                now,
            });
        }
    }

    /// Forgets all, since another has led meanwhile.
    pub fn stand_down(&mut self, assistants: &mut dyn Assistants) {
        self.stewards.keys().chain(self.pools.uids()).for_each(|uid| assistants.dismiss(uid));
        assistants.end_watch();
        *self = Self::new(self.settings.clone());
    }
}
