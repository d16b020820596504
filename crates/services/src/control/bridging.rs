//! Makes the most of the pods that are ready. A resize takes seconds, but a new pod takes far longer, and
//! keeps its template's CPU until it is warm.

use tailfit_core::control::Observation;
use tailfit_core::{Allocation, Millis, Pods, ServiceId};

use super::Tailfit;
use crate::Limits;
use crate::solver::Demand;

/// Bursting pods are added or removed only if that saves more than this share of the price.
const LEAST_SAVING: f64 = 0.02;

impl Tailfit<'_> {
    /// Many numbers of bursting pods cost about the same. So the present number stays while it meets the
    /// objectives and another would save next to nothing. A service that `is_urgent` gets no pods to save CPU.
    pub(super) fn solve_with_ready_pods(
        &mut self,
        observation: &Observation,
        demands: &[Option<Demand>],
        is_urgent: &[bool],
    ) -> Allocation {
        let (system, cheapest) = (self.sizer.system, self.solve(demands));
        let (mut kept, mut differs, mut hurries) = (demands.to_vec(), false, false);
        for (id, pods) in cheapest.iter().filter(|(id, _)| system.is_burstable(*id)) {
            let Some((demand, state)) = kept[id].as_mut().zip(observation.services[id].as_ref())
            else {
                continue;
            };
            let present = state.template.replicas.saturating_sub(self.spares());
            let least = match is_urgent[id] {
                true => self.fewest_as_strong(id, pods, &demand.limits),
                false => self.fewest_that_keep_up(id, demand),
            };
            let Limits { min_replicas, max_replicas, .. } = demand.limits;
            let count = least.min(pods.replicas).max(present).max(min_replicas).min(max_replicas);
            demand.limits = demand.limits.with_replicas(count);
            differs |= count != pods.replicas;
            hurries |= count < pods.replicas && is_urgent[id];
        }
        if !differs {
            return cheapest;
        }
        let (resized, tightness) = (self.solve(&kept), self.tightness());
        let saving = 1.0 - system.price(&cheapest) / system.price(&resized);
        let is_enough =
            self.sizer.is_enough(demands, self.state.front_door.rate, &tightness, &resized);
        if is_enough && (hurries || saving <= LEAST_SAVING) { resized } else { cheapest }
    }

    /// The fewest pods that can use as much CPU as `pods`.
    fn fewest_as_strong(&self, id: ServiceId, pods: &Pods, limits: &Limits) -> u32 {
        let system = self.sizer.system;
        let usable = system.ceiling(id, pods.request) * f64::from(pods.replicas);
        (usable / system.ceiling(id, limits.max_cpu) - 1e-9).ceil() as u32
    }

    /// The fewest pods whose requests can hold the load.
    fn fewest_that_keep_up(&self, id: ServiceId, Demand { rate, mean, limits }: &Demand) -> u32 {
        let system = self.sizer.system;
        let usable =
            limits.max_cpu * Limits::DEFAULT.max_utilization - system.app.services[id].idle;
        (system.load(id, rate.max(*mean)) / usable.max(limits.max_cpu * 0.1)).ceil() as u32
    }

    /// In a surge, the pods that are ready must carry the load until the new ones are.
    pub(super) fn bridged(
        &self,
        id: ServiceId,
        pods: Pods,
        ready: usize,
        demand: &Demand,
        now: Millis,
    ) -> Pods {
        let (system, count) = (self.sizer.system, ready as f64);
        let is_short =
            system.used(id, demand.rate, count) > system.ceiling(id, pods.request) * count;
        let is_growing = (1..pods.replicas as usize).contains(&ready);
        match self.state.front_door.is_unsettled(now) && is_growing && is_short {
            true => Pods::guaranteed(pods.replicas, demand.limits.size(pods.total() / count)),
            false => pods,
        }
    }
}
