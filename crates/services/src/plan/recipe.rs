//! The model that a plan trains for itself when it is given none.

use tailfit_core::{Millis, Objective, Rps};

use crate::collector::{Precision, Space};
use crate::model::{Method, Model, ModelError, Training};
use crate::{Progress, System};

/// In bursts: about five seconds of two cores.
const BUDGET: f64 = 160e6;
const FEWEST_SAMPLES: usize = 80;
const MOST_SAMPLES: usize = 600;

/// With the system, all that decides such a model. Loads and limits are rounded to powers of two,
/// so that one cached model serves nearby plans, and a plan is the same with or without the cache.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    objective: Objective,
    rate: Rps,
    seed: u64,
}

impl Recipe {
    /// For one objective at one load.
    pub fn new(system: &System, objective: &Objective, rate: Rps, seed: u64) -> Self {
        // Pods do not affect each other, so a model of a few holds for thousands.
        let rate = rate.min(Space::highest_affordable_rate(system));
        let limit = Millis(objective.limit.0.log2().ceil().exp2());
        Self {
            objective: Objective { limit, ..objective.clone() },
            rate: Rps(rate.0.log2().round().exp2()),
            seed,
        }
    }

    /// Samples the twin and trains.
    pub fn train(&self, system: &System, progress: &dyn Progress) -> Result<Model, ModelError> {
        let space = Space::around(system, &self.objective, self.rate, progress)?;
        let count = space.affordable_samples(BUDGET).clamp(FEWEST_SAMPLES, MOST_SAMPLES);
        let samples = space.collect(count, Precision::ROUGH, self.seed, progress);
        Training::new(Method::QueueingGnn, self.objective.target.clone(), self.seed).run(
            &system.app,
            &samples,
            progress,
        )
    }
}
