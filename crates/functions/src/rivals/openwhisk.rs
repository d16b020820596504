//! What OpenWhisk does by itself: a container for each request that finds none free.

use tailfit_core::Millis;

use crate::{Controller, Observation, Setting};

const KEEP_ALIVE: Millis = Millis::from_seconds(600.0);

/// It keeps nothing warm, and lets an idle container go after ten minutes.
pub struct OpenWhisk;

impl Controller for OpenWhisk {
    fn period(&self) -> Millis {
        Millis::from_seconds(5.0)
    }

    fn decide(&mut self, observations: &[Observation<'_>]) -> Vec<Setting> {
        let least = observations.iter().map(|obs| Setting::least(obs.function));
        least.map(|it| Setting { on_demand: true, keep_alive: KEEP_ALIVE, ..it }).collect()
    }
}
