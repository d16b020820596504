//! The solver's variable for one service, and its bounds.

use tailfit_core::{Cores, Millis, Pods, Rps, ServiceId, ServiceLoad};

use super::Demand;
use crate::model::PodDelay;
use crate::system::least_enough;
use crate::{Limits, System};

/// A first guess of the share of its limit that a bursting pod may use.
const UTILIZATION_UNDER_LIMIT: f64 = 0.7;

/// One service's total CPU, as the solver may choose it.
#[derive(Clone)]
pub(crate) struct Variable<'a> {
    system: &'a System,
    pub id: ServiceId,
    pub limits: Limits,
    rate: Rps,
    /// The part of the load that requests must cover.
    mean: Rps,
    /// `None` for a service that nobody waits for.
    max_delay: Option<Millis>,
    /// What its calls use of its requests. The rest, if any, is a burst.
    pub load: Cores,
    pub least: Cores,
    pub most: Cores,
}

impl<'a> Variable<'a> {
    pub fn new(system: &'a System, id: ServiceId, demand: Demand, max_delay: Millis) -> Self {
        let Demand { rate, limits, .. } = demand;
        let mean = if system.is_burstable(id) { demand.mean } else { rate };
        // A service that computes for seconds may be delayed in proportion.
        let max_delay =
            system.profile.is_awaited(id).then(|| max_delay.max(system.profile.services[id].cpu));
        let limits = system.narrowed(id, rate, limits);
        let load = system.load(id, mean.min(rate));
        Self { system, id, limits, rate, mean, max_delay, load, least: load, most: load }
            .within(limits)
    }

    /// The same service under other limits.
    pub fn within(&self, limits: Limits) -> Self {
        let most = self.system.ample_cpu(self.id, self.rate, &limits);
        let is_allowed = |total: Cores| {
            let (replicas, cpu) = limits.spread(total);
            self.keeps_up(replicas, cpu) && self.is_within_delay(replicas, cpu)
        };
        let least = least_enough(self.load, [limits.least().max(self.load), most], 14, is_allowed);
        Self { limits, least, most, ..self.clone() }
    }

    pub fn gains_from_pods(&self) -> bool {
        self.system.gains_from_pods(self.id)
    }

    /// If its pods may burst up to a limit, the replicas whose limits hold its load with room to spare.
    pub fn replicas_under_limit(&self) -> Option<u32> {
        let limit = self.system.app.services[self.id].burstable?.limit?;
        Some((self.system.load(self.id, self.rate) / limit / UTILIZATION_UNDER_LIMIT).ceil() as u32)
    }

    pub fn bounded(&self, total: Cores) -> Cores {
        total.max(self.least).min(self.most)
    }

    pub fn service_load(&self, replicas: f64, cpu: Cores) -> ServiceLoad {
        ServiceLoad { rps: self.system.calls(self.id, self.rate), replicas, cpu }
    }

    pub fn keeps_up(&self, replicas: f64, cpu: Cores) -> bool {
        let Self { system, id, limits, .. } = *self;
        let fits_ceiling = || {
            let usable = system.ceiling(id, cpu) * replicas * Limits::DEFAULT.max_utilization;
            system.used(id, self.rate, replicas) <= usable
        };
        system.used(id, self.mean, replicas) <= cpu * replicas * limits.max_utilization
            && (!system.is_burstable(id) || fits_ceiling())
    }

    pub fn is_within_delay(&self, replicas: f64, cpu: Cores) -> bool {
        let service = &self.system.profile.services[self.id];
        self.max_delay.is_none_or(|most| {
            PodDelay::of_call(service, &self.service_load(replicas, cpu)) <= most
        })
    }

    pub fn allows(&self, pods: &Pods) -> bool {
        self.keeps_up(pods.replicas.into(), pods.request)
            && self.is_within_delay(pods.replicas.into(), pods.request)
    }

    pub fn price(&self, pods: &Pods) -> Cores {
        self.limits.price(pods.replicas.into(), pods.request)
    }
}
