//! Keeps a cut from slowing an API whose requests are too few to show in any objective.

use tailfit_core::{Allocation, Millis, Percentile, Scope, ServiceId, ServiceLoad};
use tailfit_traces::Tail;

use super::{FIRST_VERIFICATION, Plan, Planner};
use crate::check::{Run, Verdict};
use crate::model::{Model, PodDelay};

/// An API is slow at this many times the loosest objective.
const FAR_OVER: f64 = 1.5;
/// Each step multiplies a service's CPU by this.
const STEP: f64 = 1.5;
const MOST_STEPS: usize = 8;

/// A front-door API with no objective of its own, which is far slower than the loosest one.
pub struct SlowApi {
    /// The API's index.
    pub api: usize,
    /// The percentile of the loosest objective.
    pub percentile: Percentile,
    /// The API's latency at that percentile.
    pub latency: Millis,
}

impl Planner<'_> {
    /// The APIs that were slow in `run`.
    pub fn slow_apis(&self, run: &Run) -> Vec<SlowApi> {
        let Some(loosest) = self.objectives().max_by(|a, b| a.limit.0.total_cmp(&b.limit.0)) else {
            return Vec::new();
        };
        let (apis, percentile) = (&self.system.app.apis, loosest.target.percentile);
        let has_own = |api: usize| {
            let mut objectives = self.check.objectives().iter();
            objectives.any(|(it, scope)| it.target.api.is_some() && scope.0[api])
        };
        let slow = |api: usize| {
            let latency = run.served_latency(&Scope::only(api, apis.len()), percentile)?;
            (latency > loosest.limit * FAR_OVER).then_some(SlowApi { api, percentile, latency })
        };
        let is_unwatched = |api: &usize| !apis[*api].background && !has_own(*api);
        (0..apis.len()).filter(is_unwatched).filter_map(slow).collect()
    }

    /// Finds the APIs that `plan` makes slow, and gives CPU back to the services that delay them, up to what
    /// those services have `today`.
    pub(crate) fn protect_rare_apis(
        &self,
        mut plan: Plan,
        today: &Allocation,
        models: &mut [Model],
    ) -> Plan {
        for _ in 0..MOST_STEPS {
            let mut allocation = plan.allocation.clone();
            let slow = self.slow_apis(&plan.run);
            for id in slow.iter().flat_map(|it| self.delaying(it, &plan.allocation)) {
                let known = plan.allocation.0[id].zip(today.0[id]).zip(self.system.limits[id]);
                let Some(((pods, today), limits)) = known else { continue };
                if pods.total() < today.total() {
                    let mut limits = self.system.narrowed(id, self.check.rate, limits);
                    if self.system.gains_from_pods(id) {
                        limits.min_replicas = pods.replicas;
                    }
                    allocation.0[id] =
                        Some(limits.round_up((pods.total() * STEP).min(today.total())));
                }
            }
            if allocation == plan.allocation {
                break;
            }
            let judged = self.judge(&allocation, FIRST_VERIFICATION);
            if !judged.1.iter().all(Verdict::is_met) {
                break;
            }
            plan = self.replaced(plan, allocation, judged, models);
        }
        plan
    }

    /// The services that add most to the API's latency. There are none if the API is as slow with ample CPU.
    fn delaying(&self, slow: &SlowApi, allocation: &Allocation) -> Vec<ServiceId> {
        let (system, app) = (self.system, &self.system.app);
        let least = Tail::of(app, &Scope::only(slow.api, app.apis.len()), slow.percentile).estimate;
        if slow.latency <= least * FAR_OVER {
            return Vec::new();
        }
        let loads = system.loads(allocation, self.check.rate);
        let of_call = |(profile, load): (_, &Option<ServiceLoad>)| {
            load.as_ref().map_or(Millis::ZERO, |it| PodDelay::of_call(profile, it))
        };
        let each_call: Vec<Millis> =
            system.profile.services.iter().zip(&loads).map(of_call).collect();
        let mut delays = vec![Millis::ZERO; loads.len()];
        for (weight, root) in app.apis[slow.api].trees() {
            root.walk(&mut |visit| delays[visit.service] += each_call[visit.service] * weight);
        }
        let most = delays.iter().copied().fold(Millis::ZERO, Millis::max);
        (0..delays.len()).filter(|id| delays[*id] > most / 2.0).collect()
    }
}
