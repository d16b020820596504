//! Finds the cheapest allocation that latency models accept: gradient descent on fractional pods,
//! then a search over whole ones.

mod descent;
mod integer;
mod surface;

use tailfit_core::{Allocation, Cores, Millis, Pods, Rps, ServiceId, ServiceLoad};

use crate::model::{Model, PodDelay};
use crate::system::least_enough;
use crate::{Limits, System};
pub(crate) use integer::notch_down;
use surface::Surface;

/// A model, and the latency that it must not predict more than.
pub struct Aim<'a> {
    /// The model.
    pub model: &'a mut Model,
    /// The most that it may predict.
    pub latency: Millis,
}

/// The cheapest allocation within the system's limits that meets every aim, or the nearest to it.
///
/// `patience` is the most delay that the calls to any awaited service may have on average. Without
/// it, the cheapest way to meet a p95 is to starve whatever fewer than 5% of requests use.
pub fn solve(system: &System, rate: Rps, aims: &mut [Aim<'_>], patience: Millis) -> Allocation {
    let demand = |limits: &Option<Limits>| limits.map(|limits| Demand { rate, limits });
    solve_for(system, &system.limits.iter().map(demand).collect::<Vec<_>>(), aims, patience)
}

/// One service's load, and what may be done to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    /// The front-door rate that would give it that load, if the application were as recorded.
    pub rate: Rps,
    /// Its limits.
    pub limits: Limits,
}

/// The same as [`solve`], where each service has a load and limits of its own.
pub(crate) fn solve_for(
    system: &System,
    demands: &[Option<Demand>],
    aims: &mut [Aim<'_>],
    patience: Millis,
) -> Allocation {
    let variable = |(id, demand): (usize, &Option<Demand>)| {
        demand.map(|it| Variable::new(system, id, it.limits, it.rate, patience))
    };
    let variables: Vec<Variable<'_>> = demands.iter().enumerate().filter_map(variable).collect();
    let mut surface = Surface::new(aims, system.limits.len());
    let mut totals: Vec<Cores> =
        variables.iter().map(|variable| variable.bounded(variable.load * 1.5)).collect();
    descent::descend(&mut surface, &variables, &mut totals, descent::FROM_AFAR);
    let pods = integer::search(&mut surface, &variables, &totals);

    let mut allocation = Allocation(vec![None; system.limits.len()]);
    variables.iter().zip(pods).for_each(|(variable, pods)| allocation.0[variable.id] = Some(pods));
    allocation
}

/// One service's total CPU, as the solver may choose it.
#[derive(Clone)]
pub(crate) struct Variable<'a> {
    system: &'a System,
    id: ServiceId,
    limits: Limits,
    rate: Rps,
    /// `None` for a service that nobody waits for.
    patience: Option<Millis>,
    load: Cores,
    least: Cores,
    most: Cores,
}

impl<'a> Variable<'a> {
    pub(crate) fn new(
        system: &'a System,
        id: ServiceId,
        limits: Limits,
        rate: Rps,
        patience: Millis,
    ) -> Self {
        // A service that computes for seconds may be delayed in proportion.
        let patience =
            system.profile.is_awaited(id).then(|| patience.max(system.profile.services[id].cpu));
        let load = system.load(id, rate);
        Self { system, id, limits, rate, patience, load, least: load, most: load }.within(limits)
    }

    /// The same service under other limits.
    fn within(&self, limits: Limits) -> Self {
        let most = limits.ample(self.load);
        let is_sound = |total: Cores| {
            let (replicas, cpu) = limits.spread(total);
            self.keeps_up(replicas, cpu) && self.is_prompt(replicas, cpu)
        };
        let least = least_enough(self.load, [limits.least().max(self.load), most], 14, is_sound);
        Self { limits, least, most, ..self.clone() }
    }

    fn bounded(&self, total: Cores) -> Cores {
        total.max(self.least).min(self.most)
    }

    fn service_load(&self, replicas: f64, cpu: Cores) -> ServiceLoad {
        ServiceLoad { rps: self.system.calls(self.id, self.rate), replicas, cpu }
    }

    pub(crate) fn keeps_up(&self, replicas: f64, cpu: Cores) -> bool {
        self.system.used(self.id, self.rate, replicas)
            <= cpu * replicas * self.limits.max_utilization
    }

    pub(crate) fn is_prompt(&self, replicas: f64, cpu: Cores) -> bool {
        let service = &self.system.profile.services[self.id];
        self.patience.is_none_or(|most| {
            PodDelay::of_call(service, &self.service_load(replicas, cpu)) <= most
        })
    }

    fn allows(&self, pods: &Pods) -> bool {
        self.keeps_up(pods.replicas.into(), pods.request)
            && self.is_prompt(pods.replicas.into(), pods.request)
    }

    fn price(&self, pods: &Pods) -> Cores {
        self.limits.price(pods.replicas.into(), pods.request)
    }
}
