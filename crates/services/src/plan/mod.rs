//! A plan: the solver's answer, corrected and then verified on the twin.

mod calibration;
mod planner;
mod rare_apis;
mod reachability;
mod reasons;
mod search;
mod target_search;
mod training_config;

use tailfit_core::{Allocation, Millis};

use crate::check::{Run, Verdict};
use crate::model::Model;
pub use calibration::CalibrationPoint;
pub use planner::Planner;
pub use rare_apis::SlowApi;
pub use reachability::{Cause, Reachable, Unreachable};
pub use reasons::Reason;
pub(crate) use search::{FIRST_VERIFICATION, VERIFIED_MISSES};
pub use training_config::TrainingConfig;

/// An allocation that met its objectives on requests that it was not chosen on.
pub struct Plan {
    /// The pods.
    pub allocation: Allocation,
    /// For each objective, the model's estimate.
    pub predicted: Vec<Millis>,
    /// For each objective, what the twin showed.
    pub verified: Vec<Verdict>,
    /// For each objective, what ample CPU gives.
    pub at_best: Vec<Verdict>,
    /// The run of the twin that verified it.
    pub run: Run,
    /// For each service under our control, why it cannot have less CPU.
    pub reasons: Vec<Option<Reason>>,
}

impl Planner<'_> {
    /// Finds and verifies the cheapest allocation. `models` has one model for each objective. It fails only
    /// if an objective is so near the least possible latency that fresh requests miss it.
    pub fn plan(&self, reachable: &Reachable, models: &mut [Model]) -> Result<Plan, Unreachable> {
        let cheapest = self.search(reachable, models);
        let (allocation, run, verified) = self.verify(reachable, models, cheapest);
        if !verified.iter().all(Verdict::is_met) {
            return Err(self.unreachable(&run, verified));
        }
        let predicted = self.predict(&allocation, models);
        let (reasons, at_best) = (self.reasons(&allocation, models), reachable.at_best.clone());
        Ok(Plan { allocation, predicted, verified, at_best, run, reasons })
    }

    /// Replaces the allocation of `plan` with one that the twin has checked. A service whose pods do not
    /// change keeps its reason.
    pub(crate) fn replaced(
        &self,
        plan: Plan,
        allocation: Allocation,
        (run, verified): (Run, Vec<Verdict>),
        models: &mut [Model],
    ) -> Plan {
        let mut reasons = self.reasons(&allocation, models);
        for id in (0..reasons.len()).filter(|id| plan.allocation.0[*id] == allocation.0[*id]) {
            reasons[id] = plan.reasons[id];
        }
        let predicted = self.predict(&allocation, models);
        Plan { allocation, predicted, verified, at_best: plan.at_best, run, reasons }
    }
}
