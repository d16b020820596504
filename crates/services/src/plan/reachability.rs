//! Whether any allocation can meet the objectives, and which services are the cause if none can.

use tailfit_core::{Millis, Objective, Pods, ServiceId};
use tailfit_traces::{PathShare, Stalls, critical_path};

use super::planner::{Planner, SEARCH_KEY};
use crate::Limits;
use crate::check::{Run, Verdict};
use crate::model::PodDelay;

/// A service is named as a cause if it has this share of the critical path.
const NOTABLE_SHARE: f64 = 0.1;
/// It is also named if its calls hold this share of all the slots that it may have.
const NOTABLE_SLOT_USE: f64 = 0.3;

/// Why no allocation within the limits will do.
#[derive(Debug)]
pub struct Unreachable {
    /// The index of the objective that is missed by the most.
    pub objective: usize,
    /// For each objective, what ample CPU gives.
    pub at_best: Vec<Verdict>,
    /// That objective's percentile with ample CPU, among the requests served.
    pub least_latency: Millis,
    /// The API with the most requests that miss the objective even then, and its share of those requests.
    pub slowest_api: Option<(usize, f64)>,
    /// The services to blame, the worst first.
    pub causes: Vec<(ServiceId, Cause)>,
}

/// How a service keeps an objective out of reach.
#[derive(Debug)]
pub enum Cause {
    /// It has as many pods as it may, and they are this busy.
    Capped(f64),
    /// It has as many pods as it may, and its calls hold this share of their slots.
    FewSlots(f64),
    /// Its pods may be no larger, and each call waits this long for their CPU.
    Small(Millis),
    /// It takes this long in the slowest requests, with ample CPU.
    Slow(PathShare),
}

/// Proof that the objectives can be met.
pub struct Reachable {
    pub(super) at_best: Vec<Verdict>,
}

impl Planner<'_> {
    /// Tries ample CPU. This needs no model, so a hopeless objective is refused at once.
    pub fn reach(&self) -> Result<Reachable, Unreachable> {
        let ample = self.ample();
        let (run, at_best) = self.screen(&ample, SEARCH_KEY);
        let is_full = |(id, pods)| {
            self.system.utilization(id, self.check.rate, pods).max(self.slot_use(id, pods)) >= 1.0
        };
        let is_overloaded = ample.iter().any(is_full);
        if at_best.iter().all(Verdict::is_met) && !is_overloaded {
            return Ok(Reachable { at_best });
        }
        Err(self.unreachable(&run, at_best))
    }

    fn slot_use(&self, service: ServiceId, pods: &Pods) -> f64 {
        self.system.slot_load(service, self.check.rate) / f64::from(pods.replicas)
    }

    /// The results with ample CPU, to explain a refusal that has another cause.
    pub(crate) fn at_best(&self) -> Unreachable {
        let (run, at_best) = self.judge(&self.ample(), SEARCH_KEY);
        self.unreachable(&run, at_best)
    }

    /// `run` is the run of the ample allocation.
    pub(super) fn unreachable(&self, run: &Run, at_best: Vec<Verdict>) -> Unreachable {
        let excesses = self.objectives().zip(&at_best).map(|(it, best)| best.ceiling / it.limit);
        let objective =
            excesses.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(at, _)| at);
        let (Objective { target, limit }, scope) = &self.check.objectives()[objective];

        let (ample, rate) = (self.ample(), self.check.rate);
        let busy = ample.iter().map(|(id, pods)| (id, self.system.utilization(id, rate, pods)));
        let mut capped: Vec<_> = busy.filter(|(_, utilization)| *utilization > 0.5).collect();
        capped.sort_by(|a, b| b.1.total_cmp(&a.1));

        let loads = self.system.loads(&ample, rate);
        let is_small = |(id, pods): (ServiceId, &Pods)| {
            let slot_use = self.slot_use(id, pods);
            if slot_use > NOTABLE_SLOT_USE && capped.iter().all(|it| it.0 != id) {
                return Some((id, Cause::FewSlots(slot_use)));
            }
            let delay = PodDelay::of_call(&self.system.profile.services[id], loads[id].as_ref()?);
            let is_notable =
                pods.request < Limits::DEFAULT.max_cpu && delay >= *limit * NOTABLE_SHARE;
            (is_notable && capped.iter().all(|it| it.0 != id)).then_some((id, Cause::Small(delay)))
        };
        let small: Vec<(ServiceId, Cause)> = ample.iter().filter_map(is_small).collect();

        let path = critical_path(&self.system.app, scope, target.percentile, Stalls::Removed);
        let whole: Millis = path.iter().map(PathShare::total).sum();
        let is_blamed =
            |id| capped.iter().any(|it| it.0 == id) || small.iter().any(|it| it.0 == id);
        let mut slow = Vec::from_iter(path.into_iter().enumerate().filter(|it| !is_blamed(it.0)));
        slow.sort_by(|a, b| b.1.total().0.total_cmp(&a.1.total().0));
        let notable =
            slow.iter().filter(|(_, share)| share.total() >= whole * NOTABLE_SHARE).count();
        // If the requests' own time fits the objective, the caps alone are to blame.
        let caps_explain = !(capped.is_empty() && small.is_empty()) && whole <= *limit;
        slow.truncate(if caps_explain { 0 } else { notable.max(1) });

        let capped = capped.into_iter().map(|(id, utilization)| (id, Cause::Capped(utilization)));
        let slow = slow.into_iter().map(|(id, share)| (id, Cause::Slow(share)));
        Unreachable {
            objective,
            at_best,
            least_latency: run.served_latency(scope, target.percentile).unwrap_or(whole),
            slowest_api: run.slowest_api(scope, *limit).filter(|_| !caps_explain),
            causes: capped.chain(small).chain(slow).collect(),
        }
    }
}
