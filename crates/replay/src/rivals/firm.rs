//! The FIRM-like scaler that GRAF compares with: more CPU where the tail is long.

use tailfit_core::control::{Controller, Decision, Observation, ServiceState};
use tailfit_core::{Allocation, Millis, Pods};

use super::sizing;

/// A service over the threshold gets this share more, and at least one pod.
const RAISE: f64 = 0.2;
/// A service loses this share once it has been under the threshold for [`CUT_AFTER`].
const CUT: f64 = 0.1;
const CUT_AFTER: Millis = Millis::from_seconds(60.0);

pub(crate) struct Firm {
    /// The threshold on a service's 95th percentile divided by its median.
    threshold: f64,
    services: Vec<Quota>,
}

struct Quota {
    /// In pods.
    pods: f64,
    bounds: [u32; 2],
    below_since: Option<Millis>,
}

impl Firm {
    /// Some services have a long tail with any CPU. They stop growing once the peak load would use this share
    /// of it.
    pub const LEAST_UTILIZATION: f64 = 0.2;

    pub fn new(threshold: f64, start: &Allocation, bounds: Vec<[u32; 2]>) -> Self {
        let quota = |(pods, bounds): (&Option<Pods>, [u32; 2])| Quota {
            pods: pods.map_or(0.0, |it| it.replicas.into()),
            bounds,
            below_since: None,
        };
        Self { threshold, services: start.0.iter().zip(bounds).map(quota).collect() }
    }
}

impl Controller for Firm {
    fn decide(&mut self, observation: &Observation) -> Decision {
        let now = observation.time;
        let one = |(quota, state): (&mut Quota, &Option<ServiceState>)| {
            let state = state.as_ref()?;
            let time = state.own_time.fresh(now)?;
            if time.p95 > time.median * self.threshold {
                (quota.pods, quota.below_since) =
                    (quota.pods + (quota.pods * RAISE).max(1.0), None);
            } else if now - *quota.below_since.get_or_insert(now) >= CUT_AFTER {
                (quota.pods, quota.below_since) = (quota.pods * (1.0 - CUT), Some(now));
            }
            quota.pods = quota.pods.clamp(quota.bounds[0].into(), quota.bounds[1].into());
            Some(sizing(Pods { replicas: (quota.pods - 1e-9).ceil() as u32, ..state.template }))
        };
        Decision(self.services.iter_mut().zip(&observation.services).map(one).collect())
    }
}

#[cfg(test)]
mod tests {
    use tailfit_core::Cores;
    use tailfit_core::control::{Measurement, OwnTime};

    use super::super::fixtures::using;
    use super::*;

    #[test]
    fn a_long_tail_adds_cpu_and_a_calm_minute_takes_a_tenth() {
        let start = Allocation(vec![Some(Pods::guaranteed(25, Cores(1.0)))]);
        let mut firm = Firm::new(3.0, &start, vec![[1, 99]]);
        let replicas = |(step, p95): (usize, f64)| {
            let mut observation = using(15.0 * step as f64, &[0.5]);
            let time = OwnTime { median: Millis(10.0), p95: Millis(p95), ..OwnTime::default() };
            observation.services[0].as_mut().unwrap().own_time =
                Measurement::new(time, observation.time);
            firm.decide(&observation).0[0].as_ref().unwrap().replicas
        };
        let replicas: Vec<u32> =
            [31.0, 29.0, 29.0, 29.0, 29.0, 29.0].into_iter().enumerate().map(replicas).collect();
        assert_eq!(replicas, [30, 30, 30, 30, 30, 27]);
    }
}
