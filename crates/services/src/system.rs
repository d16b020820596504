//! An application together with the limits on its services.

use std::collections::BTreeMap;

use tailfit_core::{
    Allocation, Api, App, Cores, Millis, Pods, Rps, Scope, ServiceId, ServiceLoad, WarmUp,
};
use tailfit_twin::CompiledApp;

use crate::Limits;
use crate::model::Profile;

/// Short requests still cost the twin about this many bursts, in arrivals and in memory.
const LEAST_COST: f64 = 12.0;
/// Past this share of its slots, a pod's queue grows without bound as soon as a callee slows down.
pub(crate) const MOST_SLOT_USE: f64 = 0.85;
/// At this share, more pods no longer shorten the wait for a slot to speak of.
const AMPLE_SLOT_USE: f64 = 0.03;

/// The least price of one more bursting pod. Many ways to split such a service request the same, and without
/// a price its replicas would wander between them.
const POD_PRICE: Cores = Cores(0.01);

/// What the collector, the solver and the check all work on.
pub struct System {
    /// The calibrated application.
    pub app: App,
    /// For each service, its limits; `None` for one outside our control.
    pub limits: Vec<Option<Limits>>,
    pub(crate) compiled_app: CompiledApp,
    pub(crate) profile: Profile,
    pub(crate) weights: Weights,
    request_cost: f64,
}

/// For each API, the services that it uses, each with a weight. The weight is the CPU that one request to the
/// API takes in the service, divided by what a front-door request in the recorded mix takes there.
pub(crate) type Weights = Vec<Vec<(ServiceId, f64)>>;

fn weights(app: &App) -> Weights {
    let (visits, cpu) = (app.visits(), app.cpu_per_request());
    let of_api = |api: &Api| {
        let mut weights = BTreeMap::new();
        for request in &api.requests {
            request.root.walk(&mut |visit| {
                let id = visit.service;
                let share =
                    if cpu[id] > Millis::ZERO { visit.cpu() / cpu[id] } else { visits[id].recip() };
                *weights.entry(id).or_insert(0.0) += request.weight * share;
            });
        }
        weights.into_iter().filter(|(_, weight): &(_, f64)| weight.is_finite()).collect()
    };
    app.apis.iter().map(of_api).collect()
}

impl System {
    /// Recorded throttling is kept only for the services that cannot be given more CPU.
    pub fn new(mut app: App, limits: Vec<Option<Limits>>) -> Self {
        app.keep_stalls(|service| limits[service].is_none());
        let compiled_app = CompiledApp::new(&app);
        let request_cost = compiled_app.bursts_per_request().max(LEAST_COST);
        let (profile, weights) = (Profile::new(&app), weights(&app));
        Self { app, limits, compiled_app, profile, weights, request_cost }
    }

    /// A system that has no call trees, and so cannot be simulated.
    pub(crate) fn from_summary(app: App, profile: Profile, weights: Weights) -> Self {
        let (limits, compiled_app) =
            (vec![None; app.services.len()], CompiledApp::new(&App::default()));
        Self { app, limits, compiled_app, profile, weights, request_cost: LEAST_COST }
    }

    /// What simulating one request costs, in CPU bursts.
    pub fn request_cost(&self) -> f64 {
        self.request_cost
    }

    /// The calls that a service gets at a front-door rate.
    pub fn calls(&self, service: ServiceId, rate: Rps) -> Rps {
        rate * self.profile.services[service].visits
    }

    /// The CPU that those calls use.
    pub fn load(&self, service: ServiceId, rate: Rps) -> Cores {
        self.calls(service, rate) * self.profile.services[service].cpu
    }

    /// The CPU that a service's pods use, idle CPU included.
    pub fn used(&self, service: ServiceId, rate: Rps, replicas: f64) -> Cores {
        self.load(service, rate) + self.app.services[service].idle * replicas
    }

    /// The share of their request that `pods` use.
    pub fn utilization(&self, service: ServiceId, rate: Rps, pods: &Pods) -> f64 {
        self.used(service, rate, pods.replicas.into()) / pods.total()
    }

    /// An allocation as a latency model takes it.
    pub fn loads(&self, allocation: &Allocation, rate: Rps) -> Vec<Option<ServiceLoad>> {
        let load = |(id, pods): (usize, &Option<Pods>)| {
            pods.map(|pods| ServiceLoad::new(self.calls(id, rate), pods))
        };
        allocation.0.iter().enumerate().map(load).collect()
    }

    /// The pods' worth of slots that a service's calls hold on average, with ample CPU. It is zero
    /// for a service without slots.
    pub fn slot_load(&self, service: ServiceId, rate: Rps) -> f64 {
        let slots = self.profile.services[service].slots;
        slots.map_or(0.0, |it| {
            self.calls(service, rate).0 * it.held.seconds() / f64::from(it.count.max(1))
        })
    }

    /// How long a new pod of the service takes to become warm, once it is ready.
    pub(crate) fn warm_up(&self, service: ServiceId) -> Millis {
        self.app.services[service].runtime.warm_up.map_or(Millis::ZERO, |it| it.length())
    }

    /// For each service, how a new pod warms up.
    pub fn warm_ups(&self) -> Vec<Option<WarmUp>> {
        self.app.services.iter().map(|it| it.runtime.warm_up).collect()
    }

    /// Whether each pod of a service brings something that is not paid for: slots, or room to burst.
    pub(crate) fn gains_from_pods(&self, service: ServiceId) -> bool {
        self.profile.services[service].slots.is_some() || self.is_burstable(service)
    }

    /// Whether a service's sizes count on bursting.
    pub fn is_burstable(&self, service: ServiceId) -> bool {
        self.app.services[service].burstable.is_some()
    }

    /// Whether they do, and it is the pods' limit that ends a burst.
    pub(crate) fn bursts_to_limit(&self, service: ServiceId) -> bool {
        let template = self.app.services[service].burstable;
        template.is_some_and(|it| it.limit == Some(self.ceiling(service, it.request)))
    }

    /// Whether it counts on other bursts than `earlier` did, or on fewer free cores. Their models then answer
    /// different questions.
    pub fn bursts_differ_from(&self, earlier: &Self) -> bool {
        let bursts = |it: &Self| {
            let services = it.profile.services.iter();
            let bursts =
                services.filter_map(|it| Some((it.name.clone(), it.burstable?, it.burst_cores)));
            Vec::from_iter(bursts)
        };
        let busy = |it: &Self| Some(it.profile.services.first()?.contention?.chance);
        bursts(self) != bursts(earlier) || busy(self) > busy(earlier)
    }

    /// The CPU that one pod of the service can count on while its node has a free core.
    pub fn ceiling(&self, service: ServiceId, request: Cores) -> Cores {
        let service = &self.app.services[service];
        service.burstable.map_or(request, |it| it.ceiling(request, service.burst_cores))
    }

    /// `allocation` as the twin runs it. Pods whose limit is their request get their [`System::ceiling`].
    pub(crate) fn with_ceilings(&self, allocation: &Allocation) -> Allocation {
        let raised = |(id, pods): (ServiceId, &Option<Pods>)| {
            let pods = (*pods)?;
            let is_raised = self.is_burstable(id) && !pods.can_burst();
            let limit = is_raised.then(|| self.ceiling(id, pods.request)).or(pods.limit);
            Some(Pods { limit, ..pods })
        };
        Allocation(allocation.0.iter().enumerate().map(raised).collect())
    }

    /// Narrows `limits` to pods that the service's runtime can use, and that have enough slots.
    pub(crate) fn narrowed(&self, service: ServiceId, rate: Rps, limits: Limits) -> Limits {
        let usable = self.profile.services[service].max_pod_cpu.map(|it| Cores(it.0.ceil()));
        let needed = (self.slot_load(service, rate) / MOST_SLOT_USE).ceil() as u32;
        let max_utilization = match self.is_burstable(service) {
            true => limits.max_burstable_utilization,
            false => limits.max_utilization,
        };
        Limits {
            overhead: limits.overhead.max(POD_PRICE * f64::from(self.is_burstable(service))),
            max_utilization,
            min_replicas: needed.min(limits.max_replicas).max(limits.min_replicas),
            max_cpu: usable.map_or(limits.max_cpu, |it| it.max(limits.min_cpu).min(limits.max_cpu)),
            ..limits
        }
    }

    /// The system's limits for a service, narrowed to what its runtime can use and needs at `rate`.
    pub fn limits_at(&self, service: ServiceId, rate: Rps) -> Option<Limits> {
        Some(self.narrowed(service, rate, self.limits[service]?))
    }

    /// The total CPU beyond which neither more CPU nor more slots help a service.
    pub(crate) fn ample_cpu(&self, service: ServiceId, rate: Rps, limits: &Limits) -> Cores {
        let for_slots = (self.slot_load(service, rate) / AMPLE_SLOT_USE).ceil();
        let for_slots = limits.max_cpu * for_slots.min(limits.max_replicas.into());
        limits.ample(self.load(service, rate)).max(for_slots)
    }

    /// The pods that hold [`System::ample_cpu`].
    pub(crate) fn ample_pods(&self, service: ServiceId, rate: Rps, limits: Limits) -> Pods {
        let limits = self.narrowed(service, rate, limits);
        limits.round_up(self.ample_cpu(service, rate, &limits))
    }

    /// The allocation that `pods` chooses for each service under our control.
    pub fn allocate(&self, mut pods: impl FnMut(ServiceId, &Limits) -> Pods) -> Allocation {
        let one =
            |(id, limits): (usize, &Option<Limits>)| limits.as_ref().map(|limits| pods(id, limits));
        Allocation(self.limits.iter().enumerate().map(one).collect())
    }

    /// As much CPU as can help, within the limits.
    pub fn ample(&self, rate: Rps) -> Allocation {
        self.allocate(|id, limits| self.ample_pods(id, rate, *limits))
    }

    /// What an allocation costs, as CPU.
    pub fn price(&self, allocation: &Allocation) -> Cores {
        let one = |(id, pods): (usize, &Pods)| {
            Some(self.limits[id]?.price(pods.replicas.into(), pods.request))
        };
        allocation.iter().filter_map(one).sum()
    }

    /// The rate of the requests in `scope`.
    pub(crate) fn rate_in(&self, scope: &Scope, rate: Rps) -> Rps {
        let shares = self.app.apis.iter().zip(&scope.0).filter(|(_, covered)| **covered);
        rate * shares.map(|(api, _)| api.share).sum::<f64>()
    }

    /// How much time at `rate` can be simulated for a budget of CPU bursts. Budgets are in bursts
    /// rather than seconds so that results do not depend on the machine.
    pub(crate) fn affordable(&self, bursts: f64, rate: Rps) -> Millis {
        time_for(bursts / self.request_cost, rate)
    }
}

/// How long it takes for `requests` to arrive.
pub(crate) fn time_for(requests: f64, rate: Rps) -> Millis {
    Millis::from_seconds(requests / rate.0)
}

/// The least total CPU from `low` to `high` that is `enough`, or `high` if none is. The search is
/// over the logarithm of the CPU beyond `load`, on which latency depends most evenly.
pub(crate) fn least_enough(
    load: Cores,
    [low, high]: [Cores; 2],
    steps: usize,
    mut enough: impl FnMut(Cores) -> bool,
) -> Cores {
    if low >= high || enough(low) {
        return low.min(high);
    }
    let (mut short, mut ample) = (low, high);
    for _ in 0..steps {
        let middle = between(load, [short, ample], 0.5);
        *(if enough(middle) { &mut ample } else { &mut short }) = middle;
    }
    ample
}

/// The total CPU at a share `along` of the way from `low` to `high`, in the logarithm of the CPU beyond
/// `load`.
pub(crate) fn between(load: Cores, [low, high]: [Cores; 2], along: f64) -> Cores {
    let spare = |total: Cores| (total - load).0.max(1e-4 * total.0);
    (load + Cores(spare(low).powf(1.0 - along) * spare(high).powf(along))).max(low).min(high)
}
