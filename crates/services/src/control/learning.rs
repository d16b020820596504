//! The first half of a decision: updates the controller's state from a scrape.

use tailfit_core::control::{FAILING_SHARE, Observation};
use tailfit_core::{Millis, Rps};

use super::Tailfit;
use super::front_door::SevereMiss;
use super::overload::overload;
use super::slots::needed_replicas;
use super::usage::{PodUsage, may_burst};
use crate::solver::{Demand, demands};

/// A miss is severe if a scrape has this many times the slow requests that the objective allows.
const SEVERE_MISS: f64 = 3.0;
/// If load was this many times what the pods were sized for, latency says nothing about the model.
const OVERRUN: f64 = 1.04;

impl Tailfit<'_> {
    /// Returns each service's measured usage.
    pub(super) fn learn(&mut self, observation: &Observation) -> Vec<Option<PodUsage>> {
        let (system, now) = (self.sizer.system, observation.time);
        let estimates = self.state.services.iter_mut().zip(&observation.services).enumerate();
        let usages: Vec<Option<PodUsage>> = estimates
            .map(|(id, (estimate, state))| estimate.observe_pods(system, id, state.as_ref()?, now))
            .collect();

        let learned = self.state.learned.unwrap_or(Millis(f64::NEG_INFINITY));
        let Some(rates) = observation.rates.fresh(now).and(observation.rates.after(learned)) else {
            return usages;
        };
        self.state.learned = observation.rates.taken();
        let was_missing = self.is_missing();
        let objectives = self.sizer.objectives.iter().zip(&observation.tails);
        for (correction, (objective, tail)) in self.state.corrections.iter_mut().zip(objectives) {
            if let Some(tail) = tail.fresh(now) {
                correction.count(tail, objective.target.percentile);
            }
        }
        let is_saturated =
            self.is_missing() && usages.iter().flatten().any(|it| it.saturated.is_some());
        // Failures that a lack of CPU explains are no outage.
        let is_short = is_saturated
            || self.state.front_door.is_unsettled(now)
            || self.state.services.iter().any(|it| it.shortage.is_some());
        let failed_share = observation.failed_share.fresh(now).copied().unwrap_or(0.0);
        self.learn_slots(observation, failed_share);
        let is_overloaded = is_short || self.serves_slowly(observation, failed_share);
        let severe_miss = self.severe_miss(observation, was_missing);
        let front_door = &mut self.state.front_door;
        let unexplained_failures = if is_overloaded { 0.0 } else { failed_share };
        front_door.observe(&system.app, rates, unexplained_failures, severe_miss, now);
        if front_door.outage.is_on() || front_door.is_unsettled(now) {
            return usages;
        }

        front_door
            .observe_arrivals(observation.arrivals.after(learned).copied().unwrap_or_default());
        let implied: Vec<Rps> =
            self.spread(rates.iter().map(|it| it.0)).into_iter().map(Rps).collect();
        self.learn_costs(observation, &usages, &implied);
        let is_explained = is_short || self.state.services.iter().any(|it| it.is_at_limit);
        let demands = self.served(&implied).filter(|_| !is_explained);
        let is_missed = self.state.corrections.iter().any(|it| it.is_missed && it.is_overspent());
        let bursts = system.app.services.iter().any(|it| it.burstable.is_some());
        self.state.request_margin.observe(is_missed && bursts && demands.is_some());
        let Some(demands) = demands else { return usages };
        let mut missed = self.state.corrections.iter().zip(&self.sizer.objectives);
        let limit = missed.find(|(it, _)| it.is_overspent()).map(|(_, objective)| objective.limit);
        let has_jumped = self.state.services.iter().any(|it| it.has_cost_jumped(now));
        self.state.contention.observe(system, observation, limit, has_jumped);
        if !self.state.contention.explains() && failed_share == 0.0 {
            self.learn_latency(observation, &demands);
        }
        usages
    }

    fn severe_miss(&self, observation: &Observation, was_missing: bool) -> SevereMiss {
        let each =
            self.state.corrections.iter().zip(&self.sizer.objectives).zip(&observation.tails);
        let missed = each.filter(|((it, _), _)| it.overspent > SEVERE_MISS);
        let overloads = missed.map(|((_, objective), tail)| {
            tail.fresh(observation.time).map_or(f64::INFINITY, |it| overload(it, objective))
        });
        match overloads.reduce(f64::max) {
            None => SevereMiss::None,
            Some(overload) if was_missing => SevereMiss::Lasting { overload },
            Some(overload) => SevereMiss::New { overload },
        }
    }

    /// A callee that is down holds slots until its calls time out, and more pods would only add to its load.
    fn learn_slots(&mut self, observation: &Observation, failed_share: f64) {
        let loosest = self.sizer.objectives.iter().max_by(|a, b| a.limit.0.total_cmp(&b.limit.0));
        let (profile, is_failing) = (&self.sizer.system.profile, failed_share >= FAILING_SHARE);
        for (id, estimate) in self.state.services.iter_mut().enumerate() {
            let needed = || {
                let slots =
                    profile.services[id].slots.filter(|_| !is_failing && profile.is_awaited(id))?;
                needed_replicas(
                    slots,
                    observation.services[id].as_ref()?,
                    loosest?,
                    observation.time,
                )
            };
            estimate.slots.observe(needed());
        }
    }

    /// Whether an objective is missed even without the requests that failed.
    fn serves_slowly(&self, observation: &Observation, failed_share: f64) -> bool {
        self.sizer.objectives.iter().zip(&observation.tails).any(|(objective, tail)| {
            let slow_share =
                tail.fresh(observation.time).map_or(0.0, |it| it.too_slow / it.requests);
            slow_share - failed_share > 1.0 - objective.target.percentile.fraction()
        })
    }

    /// Whether the last scrape missed an objective.
    pub(super) fn is_missing(&self) -> bool {
        self.state.corrections.iter().any(|it| it.is_overspent())
    }

    fn learn_costs(
        &mut self,
        observation: &Observation,
        usages: &[Option<PodUsage>],
        implied: &[Rps],
    ) {
        let (system, now) = (self.sizer.system, observation.time);
        for (id, estimate) in self.state.services.iter_mut().enumerate() {
            if let Some((usage, state)) = usages[id].zip(observation.services[id].as_ref()) {
                let calls =
                    state.calls.fresh(now).map(|calls| *calls / system.calls(id, implied[id]));
                estimate.learn_cost(&usage, implied[id], calls.filter(|it| it.is_normal()), now);
            }
        }
    }

    /// Each service's load in the last scrape. `None` if the load was more than the pods were sized for.
    fn served(&self, implied: &[Rps]) -> Option<Vec<Option<Demand>>> {
        let mut demands = demands(self.sizer.system, Rps::ZERO);
        let (mut served, mut provided) = (0.0, 0.0);
        for (id, (demand, estimate)) in demands.iter_mut().zip(&self.state.services).enumerate() {
            if let Some(Demand { rate, .. }) = demand {
                *rate = implied[id] * estimate.cost.value * estimate.skew.unwrap_or(1.0);
                served += self.sizer.system.load(id, *rate).0;
                provided += self.sizer.system.load(id, estimate.provided).0;
            }
        }
        (served <= provided * OVERRUN).then_some(demands)
    }

    fn learn_latency(&mut self, observation: &Observation, demands: &[Option<Demand>]) {
        let predicted = self.sizer.predict(demands, &self.sizer.usable_pods(observation));
        let mut services = self.sizer.system.app.services.iter().zip(&observation.services);
        let pods_may_burst = services.any(|(service, state)| {
            state.iter().flat_map(|it| it.ready()).any(|pod| may_burst(pod, service.usable_cores()))
        });
        let corrections = self.state.corrections.iter_mut();
        for (index, (correction, tail)) in corrections.zip(&observation.tails).enumerate() {
            if let Some(tail) = tail.fresh(observation.time) {
                let calibration = self.sizer.calibration_at(index, self.state.front_door.rate);
                let percentile = self.sizer.objectives[index].target.percentile;
                correction.pods_may_burst = pods_may_burst;
                correction.learn(tail, percentile, predicted[index], &calibration);
            }
        }
    }
}
