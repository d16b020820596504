//! What metrics would show of an allocation, according to the twin.

use rayon::prelude::*;
use tailfit_core::scoring::Outcome;
use tailfit_core::{Allocation, Rps, hash, stats};
use tailfit_twin::LoadTest;

use crate::System;
use crate::check::SHORTEST_WINDOW;

/// A varying load is simulated as this many steady loads.
const LEVELS: usize = 16;
/// In CPU bursts.
const BUDGET: f64 = 4e6;

/// The twin's side of a comparison with metrics.
pub struct Prediction {
    /// Of the front-door requests, in milliseconds. A dropped request's is infinite.
    pub latencies: Vec<f64>,
    /// For each service, the share of all 100 ms periods in which one of its pods is throttled.
    pub throttled: Vec<f64>,
}

impl Prediction {
    /// For a load that spends equal time at each of `rates`. With `times_spans`, a request is timed
    /// from the start of its server span, and not from its arrival.
    pub fn new(
        system: &System,
        allocation: &Allocation,
        rates: &[Rps],
        times_spans: bool,
        seed: u64,
    ) -> Self {
        let mut rates: Vec<f64> = rates.iter().map(|rate| rate.0).collect();
        let level = |index| stats::quantile(&mut rates, (index as f64 + 0.5) / LEVELS as f64);
        let levels: Vec<Rps> = (0..LEVELS).filter_map(level).map(Rps).collect();
        let duration = system.affordable(BUDGET, levels.iter().copied().sum()).max(SHORTEST_WINDOW);
        let run = |(index, rate): (usize, &Rps)| {
            let test = LoadTest { rate: *rate, duration, seed: hash::mix(seed, index as u64) };
            test.observe(&system.compiled_app, allocation, times_spans)
        };
        let runs: Vec<_> = levels.par_iter().enumerate().map(run).collect();
        let scope = system.app.front_door();
        let outcomes = runs.iter().flat_map(|run| &run.0).filter(|it| scope.0[it.api]);
        let throttled = |id: usize| stats::mean(runs.iter().map(|run| run.1[id]));
        Self {
            latencies: outcomes.map(Outcome::millis).collect(),
            throttled: (0..allocation.0.len()).map(throttled).collect(),
        }
    }
}
