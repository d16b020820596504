//! The second half of a decision: the load to size each service for, its pods, and the reason.

use tailfit_core::control::{Decision, Observation, Reason, ServiceState, Sizing};
use tailfit_core::{Allocation, Millis, Pods, Rps, ServiceId};

use super::Tailfit;
use super::bursting::under_real_limit;
use super::chance::sampling_variance;
use super::pod_size::{Evidence, PodSize};
use super::usage::PodUsage;
use crate::Limits;
use crate::solver::Demand;

/// Pods that have no CPU left are sized for this many times what they served.
const SATURATION: f64 = 1.5;
const RESIZE_DELAY: Millis = Millis::from_seconds(2.0);
/// Pods are started ahead of a load that will have grown by this factor when they are ready.
const NOTABLE_GROWTH: f64 = 1.04;
/// Without rates there is no forecast, so services are sized for this many times their use.
const NO_RATES_FACTOR: f64 = 1.15;
/// Measured use overrides the expected use once it is this many standard deviations higher.
const NOISE_DEVIATIONS: f64 = 3.0;
/// Before a cut, fewer replicas must be enough for this many times the load.
const HYSTERESIS: f64 = 1.04;
/// The same for pods that can be resized, where one pod too many costs little.
const RESIZABLE_HYSTERESIS: f64 = 1.08;
/// A service that is busier than this at its maximum misses the objective, whatever the others get.
const MOST_UTILIZATION: f64 = 0.9;
/// A pod has room to burst if it can get this many times what it uses.
const BURST_ROOM: f64 = 1.5;
/// The limits of bursting pods are sized for this many times the forecast, since room under a limit is not
/// paid for. Where no limit ends a burst, such a margin would only raise the requests.
const BURSTABLE_MARGIN: f64 = 1.1;
/// From this tightness, the correction is given as the reason.
const NOTABLE_TIGHTNESS: f64 = 0.6;

/// The solver's input for one service.
struct Need {
    demand: Demand,
    /// The load without the margin of bursting pods. Later decisions build on it, and would compound that margin.
    load: Rps,
    /// A reason that takes priority over the usual ones.
    reason: Option<Reason>,
    /// Whether its pods had no CPU left, so that the real demand is unknown.
    is_saturated: bool,
    /// Its maximum replicas, if those are too few. The solver is then told that there is no maximum.
    /// Otherwise it would try to make up for this service by giving all others their maximum CPU.
    too_few: Option<u32>,
}

/// The load that the pods' use shows beyond chance.
fn least_served(usage: Option<PodUsage>) -> Rps {
    let PodUsage { served, noise, .. } = usage.unwrap_or_default();
    served * (1.0 - NOISE_DEVIATIONS * noise.sqrt())
}

impl Tailfit<'_> {
    pub(super) fn size(
        &mut self,
        observation: &Observation,
        usages: &[Option<PodUsage>],
    ) -> Decision {
        let (system, now) = (self.sizer.system, observation.time);
        let shares = self.state.front_door.shares();
        let recorded = system.app.apis.iter().map(|api| api.share.max(f64::MIN_POSITIVE));
        let mix: Vec<f64> = shares.iter().zip(recorded).map(|(share, was)| share / was).collect();
        self.sizer.models.iter_mut().for_each(|model| model.set_mix(&mix));

        let weights = self.spread(shares);
        let need = |id: ServiceId| self.need(id, observation, usages[id], weights[id]);
        let needs: Vec<Option<Need>> = (0..system.limits.len()).map(need).collect();
        let mut demands: Vec<Option<Demand>> =
            needs.iter().map(|need| need.as_ref().map(|it| it.demand)).collect();
        self.start_ahead(&mut demands, now);
        self.hold_replicas(observation, &mut demands);
        let is_surge = self.state.front_door.is_unsettled(now);
        let is_urgent = |need: &Option<Need>| is_surge || need.iter().any(|it| it.is_saturated);
        let is_urgent = Vec::from_iter(needs.iter().map(is_urgent));
        let allocation = self.solve_with_ready_pods(observation, &demands, &is_urgent);

        let sizing = |(id, need): (ServiceId, Option<Need>)| {
            let (Need { demand, load, reason, is_saturated, too_few }, pods) =
                (need?, allocation.0[id]?);
            let state = observation.services[id].as_ref()?;
            let pods = under_real_limit(pods, &system.app.services[id], state, &demand.limits);
            let pods = self.hold_size(id, pods, &demand, now);
            let pods = self.bridged(id, pods, state.ready().count(), &demand, now);
            let pods = Pods { replicas: too_few.unwrap_or(pods.replicas), ..pods };
            let estimate = &mut self.state.services[id];
            (estimate.provided, estimate.is_at_limit) = (load, too_few.is_some());
            estimate.replicas.set(pods.replicas, demand.rate, now);
            if is_saturated {
                let earlier = estimate.shortage.filter(|(_, earlier)| *earlier >= load);
                estimate.shortage = earlier.or(Some((now, load)));
            }
            self.is_ours(id).then(|| Sizing {
                replicas: pods.replicas + self.spares(),
                request: pods.request,
                reason: reason.unwrap_or_else(|| self.reason(id, now)),
            })
        };
        Decision(needs.into_iter().enumerate().map(sizing).collect())
    }

    pub(super) fn solve(&mut self, demands: &[Option<Demand>]) -> Allocation {
        self.sizer.size(demands, self.state.front_door.rate, &self.tightness())
    }

    pub(super) fn tightness(&self) -> Vec<f64> {
        self.state.corrections.iter().map(|it| it.tightness()).collect()
    }

    /// Whether nothing may shrink, because the rates are missing or there may be an outage.
    fn is_holding(&self, observation: &Observation) -> bool {
        let now = observation.time;
        observation.rates.fresh(now).is_none() || self.state.front_door.outage.holds(now)
    }

    /// `weight` is the service's load for each front-door request, in today's mix.
    fn need(
        &self,
        id: ServiceId,
        observation: &Observation,
        usage: Option<PodUsage>,
        weight: f64,
    ) -> Option<Need> {
        let (system, state) = (self.sizer.system, observation.services[id].as_ref()?);
        let (usual, mut reason) = self.load(id, observation, usage, weight);
        let hidden = Some(self.hidden_load(id, observation, usage)).filter(|load| *load > usual);
        if hidden.is_some() {
            let sentence = "The pods used all their CPU, so the real demand is unknown. They are sized for more than they served.";
            reason = Some(Reason::new("saturated", sentence));
        }
        let rate = hidden.unwrap_or(usual);
        let mut limits = self.limits(id, state, observation)?;
        let narrowed = system.narrowed(id, rate, limits);
        limits.max_cpu = narrowed.max_cpu;
        let for_slots = self.state.services[id].slots.replicas().min(limits.max_replicas);
        if for_slots > narrowed.min_replicas {
            limits.min_replicas = for_slots;
            let sentence = "Calls hold the pods' slots for so long that others wait for one, which spans do not show. More pods add slots.";
            reason = reason.or(Some(Reason::new("slots-full", sentence)));
        }

        let usable =
            (limits.max_cpu - system.app.services[id].idle) * f64::from(limits.max_replicas);
        let fullness = system.load(id, rate) / usable.max(limits.max_cpu * 0.1);
        let too_few = (fullness > MOST_UTILIZATION).then_some(limits.max_replicas);
        let is_saturated = too_few.is_none() && hidden.is_some();
        if let Some(min_replicas) = too_few {
            let max_replicas = Limits::DEFAULT.max_replicas.max(min_replicas);
            limits = Limits { min_replicas, max_replicas, ..limits.with_size(limits.max_cpu) };
            let sentence = format!(
                "The service is at its maximum replicas and pod size, and its load is {:.0}% of that capacity.",
                100.0 * fullness
            );
            let uneven =
                self.state.services[id].skew.and(self.state.services[id].reason(observation.time));
            reason = uneven.or(Some(Reason::new("at-limit", sentence)));
        }
        let mean =
            hidden.unwrap_or_else(|| self.mean_load(id, observation, usage, weight).min(rate));
        let load = rate;
        let rate = if system.bursts_to_limit(id) { load * BURSTABLE_MARGIN } else { load };
        let demand = Demand { rate, mean: mean * self.state.request_margin.factor(), limits };
        Some(Need { demand, load, reason, is_saturated, too_few })
    }

    /// The load that the requests of bursting pods must cover. Their limits take the forecast's margin.
    fn mean_load(
        &self,
        id: ServiceId,
        observation: &Observation,
        usage: Option<PodUsage>,
        weight: f64,
    ) -> Rps {
        let estimate = &self.state.services[id];
        if observation.rates.fresh(observation.time).is_none() {
            return Rps(f64::INFINITY);
        }
        let expected = self.state.front_door.mean() * weight * estimate.cost.value;
        let factor = estimate.skew.unwrap_or(1.0) * self.state.contention.boost(id);
        expected.max(least_served(usage)) * factor
    }

    fn load(
        &self,
        id: ServiceId,
        observation: &Observation,
        usage: Option<PodUsage>,
        weight: f64,
    ) -> (Rps, Option<Reason>) {
        let (now, front_door, estimate) =
            (observation.time, &self.state.front_door, &self.state.services[id]);
        let skew = estimate.skew.unwrap_or(1.0);
        let coming = match self.is_ours(id) {
            true => front_door.upper(self.delay(id, now), now),
            false => front_door.rate,
        };
        let expected = coming * weight * estimate.cost_peak.provided(estimate.cost.value, now);
        let measured = least_served(usage);
        if observation.rates.fresh(now).is_none() {
            let sentence = "The request rate is unknown, so the service is not scaled down. It still grows with its CPU use.";
            let load = (measured * NO_RATES_FACTOR * skew).max(estimate.provided);
            return (load, Some(Reason::new("no-metrics", sentence)));
        }
        (expected.max(measured) * skew * self.state.contention.boost(id), None)
    }

    /// The load to size for if the service's pods have had no CPU left, and otherwise zero.
    fn hidden_load(
        &self,
        id: ServiceId,
        observation: &Observation,
        usage: Option<PodUsage>,
    ) -> Rps {
        let estimate = &self.state.services[id];
        let lacks_rates = observation.rates.fresh(observation.time).is_none();
        // Saturation alone may be chance, or a pod that is warming up.
        let is_short = self.is_missing() && !lacks_rates
            || estimate.saturated_for >= if lacks_rates { 1 } else { 2 };
        let served = usage.and_then(|it| it.saturated).filter(|_| is_short).unwrap_or_default();
        let more = served * SATURATION * estimate.skew.unwrap_or(1.0);
        more.max(estimate.shortage.unwrap_or_default().1)
    }

    /// How long more capacity takes to come.
    fn delay(&self, id: ServiceId, now: Millis) -> Millis {
        let estimate = &self.state.services[id];
        let has_sizes = self.sizer.system.limits[id].is_some_and(|it| it.min_cpu < it.max_cpu);
        if has_sizes && !estimate.is_denied(now) { RESIZE_DELAY } else { estimate.startup }
    }

    /// The factor by which load may grow while a new pod starts, beyond what the service is sized for.
    fn growth(&self, id: ServiceId, now: Millis) -> f64 {
        let upper = |delay| self.state.front_door.upper(delay, now).max(Rps(1e-9));
        let growth = upper(self.state.services[id].startup) / upper(self.delay(id, now));
        if growth >= NOTABLE_GROWTH { growth } else { 1.0 }
    }

    /// Raises each service's least replicas to those that it will need by the time they are ready.
    fn start_ahead(&mut self, demands: &mut [Option<Demand>], now: Millis) {
        let grown = |(id, demand): (usize, &Option<Demand>)| {
            demand.map(|it| it.scaled(self.growth(id, now)))
        };
        let later: Vec<Option<Demand>> = demands.iter().enumerate().map(grown).collect();
        if later != demands {
            for (demand, pods) in demands.iter_mut().zip(self.solve(&later).0) {
                if let Some((demand, pods)) = demand.as_mut().zip(pods) {
                    demand.limits.min_replicas = pods.replicas;
                }
            }
        }
    }

    fn limits(
        &self,
        id: ServiceId,
        state: &ServiceState,
        observation: &Observation,
    ) -> Option<Limits> {
        let mut limits = self.sizer.system.limits[id]?;
        if !self.is_ours(id) {
            let replicas = state.template.replicas.max(1);
            return Some(limits.with_replicas(replicas).with_size(state.least_request()));
        }
        for replicas in [&mut limits.min_replicas, &mut limits.max_replicas] {
            *replicas = replicas.saturating_sub(self.spares()).max(1);
        }
        limits = self.state.services[id].narrow(limits, state, observation.time);
        if self.is_holding(observation) {
            // Pods that are all new may hold loans, which must not become their size.
            let warm_up = self.sizer.system.warm_up(id);
            let are_new = state.ready().all(|pod| !pod.is_ready_for(warm_up, observation.time));
            let decided =
                self.state.services[id].size.filter(|_| are_new && warm_up > Millis::ZERO);
            let kept = decided.map_or(state.least_request(), |it| it.pods.request);
            limits.min_cpu = limits.min_cpu.max(kept).min(limits.max_cpu);
        }
        Some(limits)
    }

    /// Raises each service's least replicas to what it has, unless fewer have been enough for a while.
    fn hold_replicas(&mut self, observation: &Observation, demands: &mut [Option<Demand>]) {
        let spares = self.spares();
        for (id, estimate) in self.state.services.iter_mut().enumerate() {
            let current = observation.services[id].as_ref().zip(demands[id]);
            if let Some((state, demand)) = current.filter(|_| estimate.replicas.count == 0) {
                let count = state.template.replicas.saturating_sub(spares).max(1);
                estimate.replicas.set(count, demand.rate, observation.time);
            }
        }
        let mut held = demands.iter().zip(&self.state.services);
        let could_cut = held.any(|(demand, estimate)| {
            demand.is_some_and(|it| estimate.replicas.count > it.limits.min_replicas)
        });
        let enough = (could_cut && !self.is_holding(observation)).then(|| {
            let more = |it: &Option<Demand>| {
                let limits = it.as_ref()?.limits;
                let is_resizable = limits.min_cpu < limits.max_cpu;
                let factor = if is_resizable { RESIZABLE_HYSTERESIS } else { HYSTERESIS };
                Some(it.as_ref()?.scaled(factor))
            };
            self.solve(&demands.iter().map(more).collect::<Vec<_>>())
        });
        let estimates = &mut self.state.services;
        for (id, (demand, estimate)) in demands.iter_mut().zip(estimates).enumerate() {
            let Some(Demand { rate, limits, .. }) = demand else { continue };
            let enough = enough.as_ref().and_then(|it| it.0[id]).map_or(u32::MAX, |it| it.replicas);
            let floor = estimate.replicas.floor(enough, *rate, observation.time);
            limits.min_replicas = floor.clamp(limits.min_replicas, limits.max_replicas);
        }
    }

    /// `wanted`, or the size that was last decided if the change is not worth a resize.
    fn hold_size(&mut self, id: ServiceId, wanted: Pods, demand: &Demand, now: Millis) -> Pods {
        let (system, replicas) = (self.sizer.system, f64::from(wanted.replicas));
        let used = system.used(id, demand.rate, replicas) / replicas;
        let ceiling = system.ceiling(id, wanted.request);
        let has_room = ceiling > wanted.request && ceiling >= used * BURST_ROOM;
        let evidence = Evidence {
            used,
            has_room,
            noise: sampling_variance(self.state.front_door.rate.0).sqrt(),
            load: match has_room {
                true => self.state.front_door.mean(),
                false => self.state.front_door.upper(RESIZE_DELAY, now),
            },
            is_missing: self.is_missing(),
            is_trial: self.state.contention.boost(id) > 1.0,
            now,
        };
        let size = &mut self.state.services[id].size;
        let next = size.map_or(PodSize::new(wanted, &evidence), |it| {
            it.next(wanted, &demand.limits, &evidence)
        });
        size.insert(next).pods
    }

    fn reason(&self, id: ServiceId, now: Millis) -> Reason {
        let (front_door, estimate) = (&self.state.front_door, &self.state.services[id]);
        let special = self.state.contention.reason(id).or_else(|| estimate.reason(now));
        if let Some(reason) = special.or_else(|| front_door.reason(self.delay(id, now), now)) {
            return reason;
        }
        let is_burstable = self.sizer.system.is_burstable(id);
        if let Some(reason) = self.state.request_margin.reason().filter(|_| is_burstable) {
            return reason;
        }
        let corrections = &self.state.corrections;
        if corrections.iter().any(|it| it.is_exhausted()) {
            let sentence = "The objective is missed although every service has spare CPU, so no more CPU is added.";
            return Reason::new("objective-out-of-reach", sentence);
        }
        let (rate, provided) = (front_door.rate, front_door.upper(self.delay(id, now), now));
        if corrections.iter().any(|it| it.tightness() >= NOTABLE_TIGHTNESS) {
            let sentence = format!(
                "Latency is higher than predicted, so the service is sized for {provided} with extra spare CPU."
            );
            return Reason::new("latency-high", sentence);
        }
        let how = if is_burstable { ", with room to burst under its limit" } else { "" };
        Reason::new(
            "load",
            format!("Load is {rate}, and the service is sized for {provided}{how}."),
        )
    }
}
