//! The solver's variable for one service, and its bounds.

use tailfit_core::{Cores, Millis, Pods, Rps, ServiceId, ServiceLoad};

use crate::model::PodDelay;
use crate::system::least_enough;
use crate::{Limits, System};

/// One service's total CPU, as the solver may choose it.
#[derive(Clone)]
pub(crate) struct Variable<'a> {
    system: &'a System,
    pub id: ServiceId,
    pub limits: Limits,
    rate: Rps,
    /// `None` for a service that nobody waits for.
    max_delay: Option<Millis>,
    pub load: Cores,
    pub least: Cores,
    pub most: Cores,
}

impl<'a> Variable<'a> {
    pub fn new(
        system: &'a System,
        id: ServiceId,
        limits: Limits,
        rate: Rps,
        max_delay: Millis,
    ) -> Self {
        // A service that computes for seconds may be delayed in proportion.
        let max_delay =
            system.profile.is_awaited(id).then(|| max_delay.max(system.profile.services[id].cpu));
        let (load, limits) = (system.load(id, rate), system.narrowed(id, rate, limits));
        Self { system, id, limits, rate, max_delay, load, least: load, most: load }.within(limits)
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

    pub fn has_slots(&self) -> bool {
        self.system.has_slots(self.id)
    }

    pub fn bounded(&self, total: Cores) -> Cores {
        total.max(self.least).min(self.most)
    }

    pub fn service_load(&self, replicas: f64, cpu: Cores) -> ServiceLoad {
        ServiceLoad { rps: self.system.calls(self.id, self.rate), replicas, cpu }
    }

    pub fn keeps_up(&self, replicas: f64, cpu: Cores) -> bool {
        self.system.used(self.id, self.rate, replicas)
            <= cpu * replicas * self.limits.max_utilization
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
