//! The scene of each namespace, looked at once in a turn however many objectives it has.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use tailfit_core::Millis;

use crate::cluster::{ApiError, Cluster, Kind, Object};
use crate::moment::minutes;
use crate::resource::WorkloadName;
use crate::scene::Scene;

/// A kind that is not known may be installed later.
const ASK_AGAIN: Millis = minutes(1.0);

#[derive(Default)]
pub(crate) struct Scenery {
    scenes: BTreeMap<String, Rc<Scene>>,
    /// By namespace, the kinds that were ever named there. A claim outlives the spec that led to it.
    kinds: BTreeMap<String, BTreeSet<Kind>>,
    /// By API version and name.
    unknown: BTreeMap<(String, String), (String, Millis)>,
}

impl Scenery {
    pub fn next_turn(&mut self) {
        self.scenes.clear();
    }

    pub fn include(&mut self, namespace: &str, kind: Kind) {
        self.kinds.entry(namespace.into()).or_default().insert(kind);
    }

    /// `objectives` are those of the namespace.
    pub fn look(
        &mut self,
        cluster: &dyn Cluster,
        namespace: &str,
        objectives: &[Object],
        now: Millis,
    ) -> Result<Rc<Scene>, ApiError> {
        if let Some(scene) = self.scenes.get(namespace) {
            return Ok(scene.clone());
        }
        self.unknown.retain(|_, (_, asked)| now - *asked < ASK_AGAIN);
        let (kinds, mut fault) = (self.kinds.entry(namespace.into()).or_default(), None);
        // A kind that was uninstalled has no workloads left. If a spec names it, it is asked for again.
        kinds.retain(|it| {
            !cluster.watched(it, Some(namespace)).is_err_and(|error| error.is_not_found())
        });
        let named = objectives.iter().flat_map(|it| WorkloadName::named_in(it));
        for WorkloadName { api_version, kind, .. } in named {
            if kinds.iter().any(|it| it.api_version == api_version && it.name == kind) {
                continue;
            }
            let key = (api_version, kind);
            if !self.unknown.contains_key(&key) {
                match cluster.scalable(&key.0, &key.1) {
                    Ok(kind) => drop(kinds.insert(kind)),
                    Err(error) if error.is_refusal() => {
                        drop(self.unknown.insert(key.clone(), (error.message, now)))
                    }
                    Err(error) => return Err(error),
                }
            }
            fault = fault.or(self.unknown.get(&key).map(|(cause, _)| cause.clone()));
        }
        let mut scene = Scene::look(cluster, namespace, kinds)?;
        scene.fault = scene.fault.or(fault);
        Ok(self.scenes.entry(namespace.into()).or_insert(Rc::new(scene)).clone())
    }
}
