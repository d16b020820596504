//! The model that a plan trains for itself when it is given none.

use rand::RngExt;
use tailfit_core::{Allocation, Millis, Objective, Rps, hash};
use tailfit_learn::Random;

use crate::System;
use crate::collector::{Precision, Space};
use crate::model::{Method, Model, ModelError, Training};
use crate::solver::{Constraint, solve};
use tailfit_core::progress::Progress;

/// In bursts: about five seconds of two cores.
const BUDGET: f64 = 160e6;
const FEWEST_SAMPLES: usize = 80;
const MOST_SAMPLES: usize = 800;
const FIRST_STEPS: usize = 600;
/// The second half of the samples is drawn around this many of the solver's answers.
const CENTRES: usize = 32;
/// The targets of those answers, as shares of the way from the least latency to the limit.
const TARGET_SHARES: [f64; 4] = [0.15, 0.45, 0.28, 0.7];
/// Each service's spare CPU is varied by up to this factor.
const JITTER: f64 = 1.6;

/// Together with the system, this fully determines the model. Loads and limits are rounded to powers of two,
/// so that one cached model serves nearby plans, and a plan is the same with or without the cache.
#[derive(Clone, Debug, PartialEq)]
pub struct TrainingConfig {
    objective: Objective,
    rate: Rps,
    seed: u64,
}

impl TrainingConfig {
    /// For one objective at one load.
    pub fn new(system: &System, objective: &Objective, rate: Rps, seed: u64) -> Self {
        // Pods do not affect each other, so a model of a few holds for thousands.
        let rate = rate.min(Space::highest_affordable_rate(system));
        let limit = Millis(objective.limit.0.log2().ceil().exp2());
        let rate = Rps(rate.0.log2().round().exp2());
        Self { objective: Objective { limit, ..objective.clone() }, rate, seed }
    }

    /// Samples the twin and trains. A first model, from samples between GRAF's bounds, shows where
    /// the cheapest allocations lie. Half of the samples are then taken around those, since the
    /// model's errors cost money only there.
    pub fn train(&self, system: &System, progress: &dyn Progress) -> Result<Model, ModelError> {
        let space = Space::around(system, &self.objective, self.rate, progress)?;
        let half = space.affordable_samples(BUDGET).clamp(FEWEST_SAMPLES, MOST_SAMPLES) / 2;
        let training =
            || Training::new(Method::QueueingGnn, self.objective.target.clone(), self.seed);
        let mut samples = space.collect(half, Precision::ROUGH, self.seed, progress);
        let brief = Training { steps: Some(FIRST_STEPS), ..training() };
        let mut first = brief.run(&system.app, &samples, progress)?;

        let cheapest = self.cheapest_allocations(system, &space, &mut first);
        let nearby = |random: &mut Random| {
            let (rate, centre) = &cheapest[random.random_range(0..cheapest.len())];
            let allocation = system.allocate(|id, limits| {
                let load = system.load(id, *rate);
                let total = centre.0[id].map_or(limits.least(), |pods| pods.total());
                limits.round_up(load + (total - load) * JITTER.powf(random.random_range(-1.0..1.0)))
            });
            (*rate, allocation)
        };
        let seed = hash::derive(self.seed, "nearby samples");
        let more = space.collect_from(half, Precision::ROUGH, seed, progress, nearby);
        samples.rows.extend(more.rows);
        training().run(&system.app, &samples, progress)
    }

    /// The solver's answers over the sampled loads, and over targets from near the least latency to the
    /// limit.
    fn cheapest_allocations(
        &self,
        system: &System,
        space: &Space<'_>,
        model: &mut Model,
    ) -> Vec<(Rps, Allocation)> {
        let limit = self.objective.limit;
        let least = model.predict(&system.loads(&system.ample(self.rate), self.rate));
        let answer = |index: usize| {
            let rate = space.rate_at((index as f64 + 0.5) / CENTRES as f64);
            let latency = least
                + (limit - least).max(least * 0.1) * TARGET_SHARES[index % TARGET_SHARES.len()];
            let constraint = Constraint { model: &mut *model, latency };
            (rate, solve(system, rate, &mut [constraint], limit / 2.0))
        };
        (0..CENTRES).map(answer).collect()
    }
}
