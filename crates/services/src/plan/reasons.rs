//! Why each service cannot have less CPU.

use tailfit_core::{Allocation, Millis, Pods};

use super::Planner;
use crate::Limits;
use crate::model::Model;
use crate::solver::{Demand, Variable, step_down};

/// A reason quotes the effect of cutting the spare CPU to this share.
const CUT: f64 = 0.5;

/// What stops a service from having less CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// Its limits allow nothing smaller.
    Smallest,
    /// Less would pass the cap on utilisation.
    Utilization,
    /// Less would make its own calls slow, though too few requests use it for an objective to show that.
    Starvation,
    /// Smaller pods would not get through the rollout that a patch causes.
    Rollout,
    /// Less would cost more latency than the same money saves elsewhere.
    Latency {
        /// The index of the objective that would suffer most.
        objective: usize,
        /// Smaller pods, or fewer: about half the spare CPU.
        with: Pods,
        /// The latency that those pods would add, by the model.
        added: Millis,
    },
}

impl Planner<'_> {
    pub(super) fn reasons(
        &self,
        allocation: &Allocation,
        models: &mut [Model],
    ) -> Vec<Option<Reason>> {
        let (rate, planned) = (self.check.rate, self.predict(allocation, models));
        let mut reason = |id: usize, pods: Pods, limits: Limits| {
            let Some(less) = step_down(&limits, &pods) else { return Reason::Smallest };
            let variable =
                Variable::new(self.system, id, Demand::steady(rate, limits), self.max_delay());
            if !variable.keeps_up(less.replicas.into(), less.request) {
                return Reason::Utilization;
            }
            if !variable.is_within_delay(less.replicas.into(), less.request) {
                return Reason::Starvation;
            }
            let used = self.system.used(id, rate, pods.replicas.into());
            let keeps_count = less.replicas == pods.replicas;
            let same_count = if keeps_count { limits.with_replicas(pods.replicas) } else { limits };
            let with = same_count.round_up((used + (pods.total() - used) * CUT).min(less.total()));
            let mut smaller = allocation.clone();
            smaller.0[id] = Some(with);
            let predicted = self.predict(&smaller, models);
            let added = predicted.into_iter().zip(&planned).map(|(now, before)| now - *before);
            let shares = added.zip(self.objectives()).map(|(added, it)| (added, added / it.limit));
            let (objective, (added, _)) =
                shares.enumerate().max_by(|a, b| a.1.1.total_cmp(&b.1.1)).unwrap_or_default();
            Reason::Latency { objective, with, added }
        };
        let services = allocation.0.iter().zip(&self.system.limits).enumerate();
        services.map(|(id, (pods, limits))| Some(reason(id, (*pods)?, (*limits)?))).collect()
    }
}
