//! One fixed allocation under one steady load.

use tailfit_core::scoring::Outcome;
use tailfit_core::{Allocation, Millis, Nanos, Rps};

use crate::{CompiledApp, Settings, Twin};

/// Queues start empty, so the first part of a run is not measured.
const WARM_UP_SHARE: f64 = 0.1;
const LONGEST_WARM_UP: Millis = Millis::from_seconds(15.0);

/// A steady load for a time.
#[derive(Clone, Copy, Debug)]
pub struct LoadTest {
    /// The rate of front-door requests.
    pub rate: Rps,
    /// How long is measured.
    pub duration: Millis,
    /// Keys the requests.
    pub seed: u64,
}

impl LoadTest {
    /// How each request that arrived in the measured time ended. That time starts at zero.
    pub fn run(&self, compiled_app: &CompiledApp, allocation: &Allocation) -> Vec<Outcome> {
        let warm_up = (self.duration * WARM_UP_SHARE).min(LONGEST_WARM_UP).nanos();
        let end = warm_up + self.duration.nanos();
        let mut twin = Twin::new(compiled_app, allocation, Settings::seeded(self.seed));
        twin.set_load(self.rate);
        // The last measured requests must meet as much competition as the others did.
        twin.advance_to(end + Nanos(warm_up.0 / 4));
        twin.drain();
        let mut outcomes = twin.take_outcomes();
        outcomes.retain_mut(|outcome| {
            let is_measured = (warm_up..end).contains(&outcome.arrival);
            outcome.arrival = outcome.arrival - warm_up;
            is_measured
        });
        outcomes
    }
}
