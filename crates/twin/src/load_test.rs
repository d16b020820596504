//! One fixed allocation under one steady load.

use tailfit_core::scoring::Outcome;
use tailfit_core::{Allocation, CFS_PERIOD, Millis, Nanos, Rps};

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

/// For each service, the share of all 100 ms periods in which one of its pods was throttled.
pub type Throttled = Vec<f64>;

impl LoadTest {
    /// How each request that arrived in the measured time ended. That time starts at zero.
    pub fn run(&self, compiled_app: &CompiledApp, allocation: &Allocation) -> Vec<Outcome> {
        self.observe(compiled_app, allocation, false).0
    }

    /// The same, with what counters would show. [`Settings::times_spans`] explains the flag.
    pub fn observe(
        &self,
        compiled_app: &CompiledApp,
        allocation: &Allocation,
        times_spans: bool,
    ) -> (Vec<Outcome>, Throttled) {
        let warm_up = (self.duration * WARM_UP_SHARE).min(LONGEST_WARM_UP).nanos();
        let end = warm_up + self.duration.nanos();
        let settings = Settings { times_spans, ..Settings::seeded(self.seed) };
        let mut twin = Twin::new(compiled_app, allocation, settings);
        twin.set_load(self.rate);
        // The last measured requests must meet as much competition as the others did.
        let last = end + Nanos(warm_up.0 / 4);
        twin.advance_to(last);
        let throttled = |service| {
            let pods = twin.cluster().status(service);
            let periods: u64 = pods.iter().map(|pod| pod.throttled_periods).sum();
            periods as f64 / pods.len().max(1) as f64 / (last.millis() / CFS_PERIOD)
        };
        let throttled = (0..allocation.0.len()).map(throttled).collect();
        twin.drain();
        let mut outcomes = twin.take_outcomes();
        outcomes.retain_mut(|outcome| {
            let is_measured = (warm_up..end).contains(&outcome.arrival);
            outcome.arrival = outcome.arrival - warm_up;
            is_measured
        });
        (outcomes, throttled)
    }
}
