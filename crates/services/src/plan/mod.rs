//! A plan: the solver's answer, corrected and then verified on the twin.

mod bearing;
mod rare_apis;
mod reasons;
mod recipe;
mod search;
mod steering;

use tailfit_core::{Allocation, Millis, Objective, Pods, Rps, ServiceId, hash};
use tailfit_traces::{PathShare, Stalls, critical_path};

use crate::check::{Check, CheckError, Run, Verdict};
use crate::model::{Model, PodDelay};
use crate::{Limits, System};
pub use bearing::CalibrationPoint;
pub use rare_apis::SlowApi;
pub use reasons::Reason;
pub use recipe::TrainingConfig;
pub(crate) use search::{FIRST_VERIFICATION, VERIFIED_MISSES};
use tailfit_core::progress::{Progress, during};

/// A service is named as a cause if it has this share of the critical path.
const NOTABLE_SHARE: f64 = 0.1;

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
    /// For each service under our control, why it has no less.
    pub reasons: Vec<Option<Reason>>,
}

/// Why no allocation within the limits will do.
#[derive(Debug)]
pub struct Unreachable {
    /// The position of the objective that is missed by most.
    pub objective: usize,
    /// For each objective, what ample CPU gives.
    pub at_best: Vec<Verdict>,
    /// That objective's percentile with ample CPU, among the requests served.
    pub least_latency: Millis,
    /// The API that has most of the requests which miss it even so, with its share of those.
    pub slowest_api: Option<(usize, f64)>,
    /// The services to blame, the worst first.
    pub causes: Vec<(ServiceId, Cause)>,
}

/// How a service keeps an objective out of reach.
#[derive(Debug)]
pub enum Cause {
    /// It has as many pods as it may, and they are this busy.
    Capped(f64),
    /// Its pods may be no larger, and each call waits this long for their CPU.
    Small(Millis),
    /// It takes this long in the slowest requests, with ample CPU.
    Slow(PathShare),
}

/// Plans for one load and one set of objectives.
pub struct Planner<'a> {
    system: &'a System,
    check: Check<'a>,
    seed: u64,
    progress: &'a dyn Progress,
}

/// Proof that the objectives can be met.
pub struct Reachable {
    at_best: Vec<Verdict>,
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

    fn objectives(&self) -> impl Iterator<Item = &Objective> {
        self.check.objectives().iter().map(|(objective, _)| objective)
    }

    /// Runs `allocation` on the requests that `purpose` keys.
    pub fn judge(&self, allocation: &Allocation, purpose: &str) -> (Run, Vec<Verdict>) {
        during(self.progress, "Checking on the twin", 0, || {
            let run = self.check.run(allocation, hash::derive(self.seed, purpose));
            let verdicts = self.check.verdicts(&run);
            (run, verdicts)
        })
    }

    /// Tries ample CPU. This needs no model, so a hopeless objective is refused at once.
    pub fn reach(&self) -> Result<Reachable, Unreachable> {
        let ample = self.system.ample(self.check.rate);
        let (run, at_best) = self.judge(&ample, search::PURPOSE);
        let is_overloaded = ample
            .iter()
            .any(|(id, pods)| self.system.utilization(id, self.check.rate, pods) >= 1.0);
        if at_best.iter().all(Verdict::is_met) && !is_overloaded {
            return Ok(Reachable { at_best });
        }
        Err(self.unreachable(&run, at_best))
    }

    /// What ample CPU gives, as the account of a refusal that has another cause.
    pub(crate) fn at_best(&self) -> Unreachable {
        let (run, at_best) = self.judge(&self.system.ample(self.check.rate), search::PURPOSE);
        self.unreachable(&run, at_best)
    }

    /// `run` is of the ample allocation.
    fn unreachable(&self, run: &Run, at_best: Vec<Verdict>) -> Unreachable {
        let excesses = at_best
            .iter()
            .zip(self.objectives())
            .map(|(best, objective)| best.ceiling / objective.limit);
        let objective =
            excesses.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(at, _)| at);
        let (Objective { target, limit }, scope) = &self.check.objectives()[objective];

        let ample = self.system.ample(self.check.rate);
        let busy =
            ample.iter().map(|(id, pods)| (id, self.system.utilization(id, self.check.rate, pods)));
        let mut capped: Vec<_> = busy.filter(|(_, utilization)| *utilization > 0.5).collect();
        capped.sort_by(|a, b| b.1.total_cmp(&a.1));

        let loads = self.system.loads(&ample, self.check.rate);
        let is_small = |(id, pods): (ServiceId, &Pods)| {
            let delay = PodDelay::of_call(&self.system.profile.services[id], loads[id].as_ref()?);
            let is_notable =
                pods.request < Limits::DEFAULT.max_cpu && delay >= *limit * NOTABLE_SHARE;
            (is_notable && capped.iter().all(|it| it.0 != id)).then_some((id, Cause::Small(delay)))
        };
        let small: Vec<(ServiceId, Cause)> = ample.iter().filter_map(is_small).collect();

        let path = critical_path(&self.system.app, scope, target.percentile, Stalls::Removed);
        let whole: Millis = path.iter().map(PathShare::total).sum();
        let mut slow: Vec<_> = path
            .into_iter()
            .enumerate()
            .filter(|(id, _)| {
                capped.iter().all(|c| c.0 != *id) && small.iter().all(|it| it.0 != *id)
            })
            .collect();
        slow.sort_by(|a, b| b.1.total().0.total_cmp(&a.1.total().0));
        let notable =
            slow.iter().filter(|(_, share)| share.total() >= whole * NOTABLE_SHARE).count();
        // If the requests' own time fits the objective, the caps alone are to blame.
        let caps_explain = !(capped.is_empty() && small.is_empty()) && whole <= *limit;
        slow.truncate(if caps_explain { 0 } else { notable.max(1) });

        let capped = capped.into_iter().map(|(id, utilization)| (id, Cause::Capped(utilization)));
        Unreachable {
            objective,
            at_best,
            least_latency: run.served_latency(scope, target.percentile).unwrap_or(whole),
            slowest_api: run.slowest_api(scope, *limit).filter(|_| !caps_explain),
            causes: capped
                .chain(small)
                .chain(slow.into_iter().map(|(id, share)| (id, Cause::Slow(share))))
                .collect(),
        }
    }

    /// Finds and verifies the cheapest allocation. `models` has one for each objective. It fails
    /// only for an objective so near the least possible that fresh requests miss it.
    pub fn plan(&self, reachable: &Reachable, models: &mut [Model]) -> Result<Plan, Unreachable> {
        let cheapest = self.search(reachable, models);
        let (allocation, run, verified) = self.verify(reachable, models, cheapest);
        if !verified.iter().all(Verdict::is_met) {
            return Err(self.unreachable(&run, verified));
        }
        let loads = self.system.loads(&allocation, self.check.rate);
        Ok(Plan {
            predicted: models.iter_mut().map(|model| model.predict(&loads)).collect(),
            reasons: self.reasons(&allocation, models),
            allocation,
            verified,
            at_best: reachable.at_best.clone(),
            run,
        })
    }

    /// `plan` with another allocation, which the twin has judged. A service whose pods stay keeps its reason.
    pub(crate) fn replaced(
        &self,
        plan: Plan,
        allocation: Allocation,
        (run, verified): (Run, Vec<Verdict>),
        models: &mut [Model],
    ) -> Plan {
        let (loads, mut reasons) =
            (self.system.loads(&allocation, self.check.rate), self.reasons(&allocation, models));
        for id in (0..reasons.len()).filter(|id| plan.allocation.0[*id] == allocation.0[*id]) {
            reasons[id] = plan.reasons[id];
        }
        let predicted = models.iter_mut().map(|model| model.predict(&loads)).collect();
        Plan { allocation, predicted, verified, at_best: plan.at_best, run, reasons }
    }

    /// The most that calls to one service may be delayed on average.
    fn patience(&self) -> Millis {
        self.objectives().map(|objective| objective.limit).fold(Millis::ZERO, Millis::max) / 2.0
    }
}
