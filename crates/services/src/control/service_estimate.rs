//! What the controller has learned of one service, and the limits that follow from it.

use serde::{Deserialize, Serialize};
use tailfit_core::control::{Reason, ServiceState};
use tailfit_core::{Millis, Rps, ServiceId};

use super::cost::CostPeak;
use super::kalman::KalmanFilter;
use super::pod_size::PodSize;
use super::replicas::Replicas;
use super::slots::SlotDemand;
use super::startup::Startup;
use super::usage::{PodUsage, shows_burst};
use crate::{Limits, System};

/// A resize that is not in force by then has been refused or deferred.
const RESIZE_TIMEOUT: Millis = Millis::from_seconds(10.0);
/// After such a resize, only replicas change for this long.
const RESIZE_BACKOFF: Millis = Millis::from_seconds(1800.0);
/// A change in cost or calls is given as the reason for this long.
const REPORT_FOR: Millis = Millis::from_seconds(60.0);
/// For this long, a change in cost explains why calls are slow.
const JUMP_EXPLAINS: Millis = Millis::from_seconds(120.0);
/// A factor this near to one is reported as no change from what is expected.
const LEAST_REPORTED_CHANGE: f64 = 0.03;
/// A shortage of CPU is forgotten after this long, since new pods have warmed up by then.
const LONGEST_SHORTAGE: Millis = Millis::from_seconds(150.0);
/// Uneven load must last this many scrapes. Old pods are also busier than new ones while they clear their
/// queues.
const UNEVEN_SCRAPES: u32 = 4;
/// The least relative error of a measurement.
const LEAST_NOISE: f64 = 0.01;
/// Once a pod has shown that it runs several threads at once, that is believed for this long.
const BURST_MEMORY: Millis = Millis::from_seconds(3600.0);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ServiceEstimate {
    /// Its CPU use, divided by the use that the front-door load implies.
    pub cost: KalmanFilter,
    /// When `cost` last jumped, and the measured calls divided by the implied ones at that time.
    jumped: Option<(Millis, Option<f64>)>,
    #[serde(default, skip_serializing_if = "CostPeak::is_unknown")]
    pub cost_peak: CostPeak,
    /// The load that it was last sized for.
    pub provided: Rps,
    pub replicas: Replicas,
    /// `None` until the first decision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<PodSize>,
    /// How long a new pod takes to become ready. Each observation recomputes it from `starts`.
    pub startup: Millis,
    /// `None` until the first observation. An older stored state lacks it, and its `startup` is then ignored.
    starts: Option<Startup>,
    /// When a pod last used more than one thread could.
    burst: Option<Millis>,
    denied: Option<Millis>,
    ready: usize,
    /// Scrapes in a row in which its pods had no CPU left.
    pub saturated_for: u32,
    /// When its pods last had no CPU left, and the load that they were then sized for. That load is a floor
    /// until their use can be measured again.
    pub shortage: Option<(Millis, Rps)>,
    /// The busiest pod's use divided by the mean, if callers stick to some pods.
    pub skew: Option<f64>,
    uneven_for: u32,
    #[serde(default, skip_serializing_if = "SlotDemand::is_unknown")]
    pub slots: SlotDemand,
    /// Whether its maximum replicas and pod size were too little for its load.
    pub is_at_limit: bool,
}

impl ServiceEstimate {
    pub fn new(startup: Millis) -> Self {
        Self { cost: KalmanFilter::new(1.0), startup, ..Self::default() }
    }

    /// Updates the estimate from the service's pods, and returns their usage.
    pub fn observe_pods(
        &mut self,
        system: &System,
        id: ServiceId,
        state: &ServiceState,
        now: Millis,
    ) -> Option<PodUsage> {
        let warm_up = system.app.services[id].runtime.warm_up;
        let decided = self.size.map_or(state.template.request, |it| it.pods.request);
        for pod in state.pods.iter().filter(|pod| !pod.awaits_loan(decided, warm_up, now)) {
            if pod.resize.is_some_and(|resize| now - resize.since >= RESIZE_TIMEOUT) {
                self.denied = Some(now);
            }
        }
        let stated = system.app.services[id].startup;
        let starts = self.starts.get_or_insert_with(|| Startup::new(stated, &state.pods));
        starts.observe(&state.pods, stated, now);
        self.startup = starts.time();
        let recent = self.burst.filter(|time| now - *time < BURST_MEMORY);
        self.burst = shows_burst(system, id, state, now).then_some(now).or(recent);
        let usage = PodUsage::of(system, id, state, self.ready, self.burst.is_some(), now);
        self.ready = state.ready().count();
        let is_saturated = usage.is_some_and(|it| it.saturated.is_some() && it.is_warm);
        self.saturated_for = if is_saturated { self.saturated_for + 1 } else { 0 };
        let is_measured = usage.is_some_and(|it| it.is_whole && it.saturated.is_none());
        self.shortage =
            self.shortage.filter(|(time, _)| !is_measured && now - *time < LONGEST_SHORTAGE);
        if let Some(PodUsage { skew, has_idle_pod, .. }) = usage {
            self.uneven_for = if skew.is_some() { self.uneven_for + 1 } else { 0 };
            self.skew = skew.filter(|_| has_idle_pod || self.uneven_for >= UNEVEN_SCRAPES);
        }
        usage
    }

    /// `implied` is the load that the front door implies. `calls` is the measured calls divided by the
    /// implied ones.
    pub fn learn_cost(&mut self, usage: &PodUsage, implied: Rps, calls: Option<f64>, now: Millis) {
        if !usage.is_whole || usage.saturated.is_some() || implied <= Rps::ZERO {
            return;
        }
        let measured = usage.served / implied;
        // The noise is computed for the expected use. Otherwise a scrape with little use would seem exact.
        let noise = usage.noise * measured.max(0.1 * self.cost.value) * self.cost.value;
        let least = (LEAST_NOISE * self.cost.value).powi(2);
        let before = self.cost.value;
        if self.cost.observe(measured, noise.max(least)) {
            self.cost_peak.observe_jump([before, self.cost.value], now);
            self.jumped = Some((now, calls));
        }
    }

    pub fn has_cost_jumped(&self, now: Millis) -> bool {
        self.jumped.is_some_and(|(time, _)| now - time < JUMP_EXPLAINS)
    }

    pub fn is_denied(&self, now: Millis) -> bool {
        self.denied.is_some_and(|denied| now - denied < RESIZE_BACKOFF)
    }

    /// Narrows `limits` to the changes that would work now.
    pub fn narrow(&self, mut limits: Limits, state: &ServiceState, now: Millis) -> Limits {
        if self.is_denied(now) {
            // New pods start at the template's size, and the smallest pod fills first.
            limits = limits.with_size(state.least_request().min(state.template.request));
        }
        if self.skew.is_some() {
            let count = Some(self.replicas.count).filter(|it| *it > 0);
            let count = count.unwrap_or(state.template.replicas);
            limits = limits.with_replicas(count.clamp(limits.min_replicas, limits.max_replicas));
        }
        limits
    }

    /// The reason for the size, if something about the service is unusual.
    pub fn reason(&self, now: Millis) -> Option<Reason> {
        if let Some(skew) = self.skew {
            let sentence = format!(
                "The busiest pod uses {skew:.1} times the mean CPU, because callers keep their connections open. New pods would get no calls, so none are added and every pod is sized like the busiest."
            );
            return Some(Reason::new("uneven-pods", sentence));
        }
        let Some((_, calls)) = self.jumped.filter(|(time, _)| now - *time < REPORT_FOR) else {
            let sentence = "The cluster has not granted an in-place resize, so only the number of replicas changes for now.";
            let denied = self.is_denied(now).then(|| Reason::new("resize-denied", sentence));
            return denied.or_else(|| self.unsteady_cost(now));
        };
        let cost = self.cost.value;
        let (code, what, factor) = match calls {
            Some(calls) if calls.ln().abs() > (cost / calls).ln().abs() => {
                ("calls-changed", "number of calls", calls)
            }
            _ => ("cost-changed", "CPU use", cost),
        };
        let change = match (factor - 1.0).abs() < LEAST_REPORTED_CHANGE {
            true => "back to".into(),
            false => format!("now {factor:.2} times"),
        };
        let sentence = format!("The service's {what} is {change} what is expected at this load.");
        Some(Reason::new(code, sentence))
    }

    fn unsteady_cost(&self, now: Millis) -> Option<Reason> {
        let factor = self.cost_peak.provided(self.cost.value, now) / self.cost.value;
        (factor > 1.0 + LEAST_REPORTED_CHANGE).then(|| {
            let sentence = format!(
                "The service's CPU use has jumped more than once in an hour, so it is sized for {factor:.2} times its present use."
            );
            Reason::new("cost-unsteady", sentence)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_that_returns_to_normal_is_not_reported_as_a_factor_of_one() {
        let mut estimate = ServiceEstimate::new(Millis::ZERO);
        estimate.jumped = Some((Millis::ZERO, None));
        assert!(estimate.reason(Millis::ZERO).unwrap().sentence.contains("is back to what"));
    }
}
