//! The VerticalPodAutoscaler's recommender and updater at their defaults, resizing in place.

use tailfit_core::control::{Controller, Decision, Observation, ServiceState};
use tailfit_core::{Cores, DAY, HOUR, MINUTE, Millis, Pods, stats};
use tailfit_services::Limits;
use tailfit_sizing::vpa_cpu_request;

use super::sizing;
use crate::controllers::Controllers;
use crate::{Candidate, Replay};

/// It has watched the same workload, repeated, for this many days.
const HISTORY_DAYS: f64 = 8.0;
/// A pod of this age is updated once it is this share off the target.
const LONG_LIVED_HOURS: f64 = 12.0;
const LEAST_CHANGE: f64 = 0.1;
/// The replicas cover the peak when pods of the largest size are this busy.
const PEAK_UTILIZATION: f64 = 1.0 / 1.15;

/// One service's samples of a pod's use, each with a weight that doubles with each day.
struct Recommender {
    limits: Limits,
    samples: Vec<(f64, f64)>,
    request: Cores,
    /// When its pods were last updated.
    updated: Millis,
}

struct Vpa {
    services: Vec<Option<Recommender>>,
    start: Millis,
}

impl Recommender {
    fn quantile(&mut self, share: f64) -> Cores {
        vpa_cpu_request(Cores(stats::weighted_quantile(&mut self.samples, share).unwrap_or(0.0)))
    }

    fn update(&mut self, now: Millis) {
        let lower = self.quantile(0.5) / (1.0 + 0.001 / HISTORY_DAYS).powi(2);
        let upper = self.quantile(0.95) * (1.0 + 1.0 / HISTORY_DAYS);
        let target = self.quantile(0.9);
        let is_old = now - self.updated >= HOUR * LONG_LIVED_HOURS;
        let is_off = (target / self.request - 1.0).abs() >= LEAST_CHANGE;
        if !(lower..=upper).contains(&self.request) || is_old && is_off {
            (self.request, self.updated) = (self.limits.size(target), now);
        }
    }
}

impl Controller for Vpa {
    fn period(&self) -> Millis {
        MINUTE
    }

    fn decide(&mut self, observation: &Observation) -> Decision {
        let (now, start) = (observation.time, self.start);
        let one = |(recommender, state): (&mut Option<Recommender>, &Option<ServiceState>)| {
            let (recommender, state) = recommender.as_mut().zip(state.as_ref())?;
            // The history has one sample a minute for all pods together.
            let weight = ((now - start) / DAY).exp2() / state.pods.len().max(1) as f64;
            let used = state.ready().filter_map(|pod| pod.used.fresh(now));
            recommender.samples.extend(used.map(|it| (it.0, weight)));
            recommender.update(now);
            Some(sizing(Pods { request: recommender.request, ..state.template }))
        };
        Decision(self.services.iter_mut().zip(&observation.services).map(one).collect())
    }
}

impl Replay<'_> {
    pub(crate) fn vpa(&self) -> Candidate<'_> {
        Candidate::new("its defaults", move |origin| {
            let workload = &origin.load.workload;
            let past = (1..=(DAY * HISTORY_DAYS / MINUTE) as u32).map(|minutes| {
                let ago = MINUTE * f64::from(minutes);
                let time = Millis((origin.time - ago).0.rem_euclid(workload.end.0));
                (workload.mean(time, time + MINUTE), (-(ago / DAY)).exp2())
            });
            let past = Vec::from_iter(past);
            let mut services = Vec::from_iter(self.system.limits.iter().map(|_| None));
            let start = self.system.allocate(|id, limits| {
                let replicas = self.replicas_for_peak(id, limits, PEAK_UTILIZATION);
                let samples = past
                    .iter()
                    .map(|(rate, weight)| (self.pod_use(id, *rate, replicas).0, *weight));
                let mut own = Recommender {
                    limits: *limits,
                    samples: samples.collect(),
                    request: Cores::ZERO,
                    updated: origin.time,
                };
                own.request = limits.size(own.quantile(0.9));
                Pods::guaranteed(replicas, services[id].insert(own).request)
            });
            Controllers::of(Vpa { services, start: origin.time }, None, &self.templates, start)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_updated_when_it_is_out_of_bounds_or_old_and_off_target() {
        let samples = Vec::from_iter((1..=100).map(|it| (0.005 * f64::from(it), 1.0)));
        let after = |request, age| {
            let mut own = Recommender {
                limits: Limits::DEFAULT,
                samples: samples.clone(),
                request: Cores(request),
                updated: Millis::ZERO,
            };
            own.update(age);
            own.request.millicores()
        };
        // The 90th percentile, 450m, is in the bucket that ends at 477m.
        assert_eq!(
            [after(0.4, HOUR), after(0.4, DAY), after(0.2, HOUR), after(0.9, HOUR)],
            [400, 550, 550, 550]
        );
    }
}
