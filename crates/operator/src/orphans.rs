//! Hands back the workloads of objectives that were deleted. With that, no finalizer is needed.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::Millis;

use crate::claim;
use crate::cluster::{
    ApiError, Cluster, DEPLOYMENT, OBJECTIVE, Object, STATEFUL_SET, name, namespace,
};
use crate::evidence::{Event, Log};
use crate::hand_back::{self, PATIENCE, Step};
use crate::moment::minutes;
use crate::resource::{WorkloadName, is_paused};
use crate::scenery::Scenery;

/// An objective may also go while no operator runs.
const SEARCH_EVERY: Millis = minutes(5.0);

#[derive(Default)]
pub(crate) struct Orphans {
    suspected: BTreeSet<String>,
    leaving_since: BTreeMap<(String, WorkloadName), Millis>,
    /// Those that were told to be paused since the last search.
    paused: BTreeSet<(String, WorkloadName)>,
    next_search: Millis,
}

impl Orphans {
    pub fn suspect(&mut self, namespace: &str) {
        self.suspected.insert(namespace.into());
    }

    /// Suspects each namespace within `scope` that has a claim.
    pub fn search(
        &mut self,
        cluster: &dyn Cluster,
        scope: Option<&str>,
        scenery: &mut Scenery,
        now: Millis,
    ) {
        if now < self.next_search {
            return;
        }
        self.next_search = now + SEARCH_EVERY;
        self.paused.clear();
        // The operator may not be allowed to list StatefulSets, and then it has claimed none.
        for kind in [DEPLOYMENT, STATEFUL_SET] {
            for workload in cluster.list(&kind, scope, claim::LABEL).unwrap_or_default() {
                scenery.include(namespace(&workload), kind.clone());
                self.suspect(namespace(&workload));
            }
        }
    }

    /// `objectives` are all that there are, by namespace.
    pub fn tick(
        &mut self,
        cluster: &dyn Cluster,
        log: &Log,
        objectives: &BTreeMap<&str, Vec<Object>>,
        scenery: &mut Scenery,
        now: Millis,
    ) {
        for namespace in std::mem::take(&mut self.suspected) {
            let objectives = objectives.get(namespace.as_str()).map_or(&[][..], Vec::as_slice);
            match self.sweep(cluster, log, &namespace, objectives, scenery, now) {
                Ok(false) => {}
                // The next search tries again.
                Err(error) if error.is_refusal() => {
                    log(Event::warning(
                        "HandBackFailed",
                        format!("In the namespace {namespace}: {error}"),
                    )
                    .line(now));
                }
                Ok(true) | Err(_) => self.suspect(&namespace),
            }
        }
    }

    /// True while there is more to do.
    fn sweep(
        &mut self,
        cluster: &dyn Cluster,
        log: &Log,
        namespace: &str,
        objectives: &[Object],
        scenery: &mut Scenery,
        now: Millis,
    ) -> Result<bool, ApiError> {
        let scene = scenery.look(cluster, namespace, objectives, now)?;
        let (mut has_more, mut failure) = (!scene.is_settled, None);
        for (workload, claim) in scene.claims() {
            let Some(claim) =
                claim.filter(|claim| objectives.iter().all(|it| name(it) != claim.objective))
            else {
                continue;
            };
            let Some(workload) = scene.workload(cluster, &workload) else {
                continue;
            };
            // The watch may not yet show an objective that has just come.
            if claim.leaving_with.is_none()
                && cluster.find(&OBJECTIVE.path_to(namespace, &claim.objective))?.is_some()
            {
                continue;
            }
            let key = (namespace.to_owned(), workload.name());
            if is_paused(&workload.object) {
                if self.paused.insert(key) {
                    let sentence = "Its objective is gone, and it is paused, so it is not handed back. Run tailfit release.";
                    Event::warning("Held", sentence).record(cluster, log, &workload.object, now);
                }
                continue;
            }
            let since = *self.leaving_since.entry(key.clone()).or_insert(now);
            let tell = |reason, sentence| {
                Event::normal(reason, sentence).record(cluster, log, &workload.object, now)
            };
            has_more = true;
            match hand_back::step(cluster, &workload, &claim, now - since < PATIENCE) {
                Ok(Step::Waiting) => {}
                Ok(Step::Changed(sentence)) => tell("HandingBack", sentence),
                Ok(Step::Done(left)) => {
                    self.leaving_since.remove(&key);
                    tell("HandedBack", hand_back::farewell(left));
                }
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(has_more), Err)
    }
}
