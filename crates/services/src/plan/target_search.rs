//! Searches for the solver's latency target at which the twin's windows end just under the limit.
//!
//! The model's prediction and the twin's ceiling are both measured as the logarithm of their rise above their
//! value with ample CPU. In those terms they are nearly proportional, even for a very tight objective.

use tailfit_core::Millis;

use crate::model::{Loads, Method, Model};

/// The search aims at this share of the limit, so that it ends on the passing side.
const SHORT_OF_LIMIT: f64 = 0.993;
/// Windows vary more as queues grow, so the ceiling moves faster than the prediction.
const CEILING_SLOPE: f64 = 1.15;
const LARGEST_STEP: f64 = 1.5;

#[derive(Clone, Copy)]
struct Point {
    predicted: f64,
    ceiling: f64,
}

pub(super) struct TargetSearch {
    least_predicted: Millis,
    least_ceiling: Millis,
    limit: Millis,
    target: f64,
    /// The highest prediction that passed, and the lowest that failed.
    passed: Option<Point>,
    failed: Option<Point>,
}

fn log_above(latency: Millis, least: Millis) -> f64 {
    (latency - least).max(least * 1e-4).max(Millis(1e-6)).0.ln()
}

impl TargetSearch {
    /// The first target is where the model's bound, rather than its estimate, meets the limit.
    pub fn new(model: &mut Model, ample: &Loads, least_ceiling: Millis, limit: Millis) -> Self {
        // GRAF's network says nothing sensible that far outside its samples.
        let (least_predicted, from) = match model.method() {
            Method::QueueingGnn => (model.predict(ample), least_ceiling),
            Method::Graf | Method::GrafNoMpnn => (Millis::ZERO, Millis::ZERO),
        };
        let target = log_above(limit, from) - model.margin().ln();
        Self { least_predicted, least_ceiling: from, limit, target, passed: None, failed: None }
    }

    pub fn target(&self) -> Millis {
        self.least_predicted + Millis(self.target.exp())
    }

    /// `is_repeat` says that an earlier target gave the same allocation.
    pub fn learn(&mut self, predicted: Millis, ceiling: Millis, is_repeat: bool) {
        let passes = ceiling <= self.limit;
        let reached = log_above(predicted, self.least_predicted);
        let predicted = match (is_repeat, passes) {
            (false, _) => reached,
            (true, true) => reached.max(self.target),
            (true, false) => reached.min(self.target),
        };
        let ceiling = log_above(ceiling.min(self.limit * 10.0), self.least_ceiling);
        let point = Point { predicted, ceiling };
        if passes {
            self.passed = self.passed.filter(|best| best.predicted > predicted).or(Some(point));
        } else {
            self.failed = self.failed.filter(|best| best.predicted < predicted).or(Some(point));
        }
        let wanted = log_above(self.limit * SHORT_OF_LIMIT, self.least_ceiling);
        self.target = match (self.passed, self.failed) {
            (Some(low), Some(high)) if low.predicted < high.predicted => {
                let along = (wanted - low.ceiling) / (high.ceiling - low.ceiling).max(1e-9);
                low.predicted + (high.predicted - low.predicted) * along.clamp(0.2, 0.8)
            }
            _ => {
                predicted + ((wanted - ceiling) / CEILING_SLOPE).clamp(-LARGEST_STEP, LARGEST_STEP)
            }
        };
    }
}
