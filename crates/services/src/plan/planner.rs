//! The context that every step of planning shares.

use tailfit_core::progress::{Progress, during};
use tailfit_core::{Allocation, Millis, Objective, Rps, hash};

use crate::System;
use crate::check::{Check, CheckError, Run, Verdict};
use crate::model::Model;

/// Keys the requests of the search. All candidates get the same ones, so that noise does not choose among them.
pub(super) const SEARCH_KEY: &str = "search";

/// An objective is met by far if its slowest windows take under this share of its limit.
const FAR_UNDER: f64 = 0.8;

/// Plans for one load and one set of objectives.
pub struct Planner<'a> {
    pub(super) system: &'a System,
    pub(super) check: Check<'a>,
    seed: u64,
    pub(super) progress: &'a dyn Progress,
}

impl<'a> Planner<'a> {
    /// Fails if an objective names no API, or cannot be measured.
    pub fn new(
        system: &'a System,
        rate: Rps,
        objectives: &[Objective],
        seed: u64,
        progress: &'a dyn Progress,
    ) -> Result<Self, CheckError> {
        Ok(Self { system, check: Check::new(system, rate, objectives)?, seed, progress })
    }

    pub(super) fn objectives(&self) -> impl Iterator<Item = &Objective> {
        self.check.objectives().iter().map(|(objective, _)| objective)
    }

    pub(super) fn ample(&self) -> Allocation {
        self.system.ample(self.check.rate)
    }

    /// Each model's estimate at the planned load.
    pub(super) fn predict(&self, allocation: &Allocation, models: &mut [Model]) -> Vec<Millis> {
        let loads = self.system.loads(allocation, self.check.rate);
        models.iter_mut().map(|model| model.predict(&loads)).collect()
    }

    /// Simulates `allocation`. Runs with the same `purpose` get the same requests.
    pub fn judge(&self, allocation: &Allocation, purpose: &str) -> (Run, Vec<Verdict>) {
        during(self.progress, "Checking on the twin", 0, || {
            let run = self.check.run(allocation, hash::derive(self.seed, purpose));
            let verdicts = self.check.verdicts(&run);
            (run, verdicts)
        })
    }

    /// The same as [`Planner::judge`], but a brief run will do if each objective is met or missed by far.
    pub fn screen(&self, allocation: &Allocation, purpose: &str) -> (Run, Vec<Verdict>) {
        let (run, verdicts) =
            Self { check: self.check.brief(), ..*self }.judge(allocation, purpose);
        let is_clear = self.objectives().zip(&verdicts).all(|(objective, it)| {
            it.ceiling < objective.limit * FAR_UNDER
                || it.attainment == 0.0 && it.latency.0.is_infinite()
        });
        if is_clear { (run, verdicts) } else { self.judge(allocation, purpose) }
    }

    /// The highest mean delay that the calls to one service may have.
    pub(super) fn max_delay(&self) -> Millis {
        self.objectives().map(|objective| objective.limit).fold(Millis::ZERO, Millis::max) / 2.0
    }
}
