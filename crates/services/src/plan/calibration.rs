//! Calibrates a model against the twin at one load, so that a controller can solve without the twin.

use serde::{Deserialize, Serialize};
use tailfit_core::Millis;

use super::planner::SEARCH_KEY;
use super::target_search::TargetSearch;
use super::{Planner, Reachable};
use crate::model::Model;

const RUNS: usize = 4;
/// A slope outside this range is taken to be noise in the measurement.
const LEAST_SLOPE: f64 = 0.5;
const MOST_SLOPE: f64 = 3.0;

/// How one objective's model and the twin agree at one load.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CalibrationPoint {
    /// The model's estimate with ample CPU.
    pub least_predicted: Millis,
    /// The twin's latency with ample CPU.
    pub least_measured: Millis,
    /// How far above `least_predicted` the estimate may be, with about 99 windows in 100 still meeting the
    /// objective.
    pub headroom: Millis,
    /// How much the twin's latency rises for each millisecond that the model's does.
    pub slope: f64,
}

impl CalibrationPoint {
    /// Interpolates a share `along` of the way to `other`.
    pub fn towards(&self, other: &Self, along: f64) -> Self {
        let blend = |from: Millis, to: Millis| from + (to - from) * along;
        Self {
            least_predicted: blend(self.least_predicted, other.least_predicted),
            least_measured: blend(self.least_measured, other.least_measured),
            headroom: blend(self.headroom, other.headroom),
            slope: self.slope + (other.slope - self.slope) * along,
        }
    }
}

impl Planner<'_> {
    /// A calibration point for each objective. Unlike a plan's prediction, it does not depend on how pods
    /// happen to be rounded at this load.
    pub fn calibrate(&self, models: &mut [Model]) -> Vec<CalibrationPoint> {
        let reachable = &Reachable { at_best: self.judge(&self.ample(), SEARCH_KEY).1 };
        let (limits, mut target_searches) = self.target_searches(reachable, models);
        let least = self.predict(&self.ample(), models);
        // For each objective: how far the run nearest to its limit was from that, and its slope.
        let mut nearest = vec![(f64::INFINITY, 1.0); models.len()];
        let (mut last, mut verdicts) = (None, Vec::new());
        for _ in 0..RUNS {
            let allocation = self.solve(models, target_searches.iter().map(TargetSearch::target));
            let is_repeat = last.as_ref() == Some(&allocation);
            if !is_repeat {
                verdicts = self.conservative_verdicts(&allocation, models);
            }
            let predictions = self.predict(&allocation, models);
            for (index, (verdict, predicted)) in verdicts.iter().zip(predictions).enumerate() {
                target_searches[index].learn(predicted, verdict.ceiling, is_repeat);
                let distance = (verdict.ceiling / limits[index]).ln().abs();
                if distance < nearest[index].0 {
                    let rise = verdict.latency - reachable.at_best[index].latency;
                    nearest[index] =
                        (distance, rise / (predicted - least[index]).max(Millis(1e-6)));
                }
            }
            last = Some(allocation);
        }
        let point = |(index, search): (usize, &TargetSearch)| {
            let (best, slope) =
                (reachable.at_best[index], nearest[index].1.clamp(LEAST_SLOPE, MOST_SLOPE));
            // If even the smallest pods meet the objective, no run fails, and the target would grow without
            // bound.
            let most = (limits[index] - best.ceiling) / slope.max(1.0);
            CalibrationPoint {
                least_predicted: least[index],
                least_measured: best.latency,
                headroom: (search.target() - least[index]).min(most).max(least[index] * 1e-3),
                slope,
            }
        };
        target_searches.iter().enumerate().map(point).collect()
    }
}
