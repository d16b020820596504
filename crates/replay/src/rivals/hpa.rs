//! Kubernetes' HorizontalPodAutoscaler, on CPU utilisation.

use tailfit_core::control::{Controller, Decision, Observation, PodState, SCRAPE, ServiceState};
use tailfit_core::{Cores, HpaBehavior, Millis, Pods};

use super::hpa_pace::Pace;
use super::sizing;

const CPU_INITIALIZATION: Millis = Millis::from_seconds(300.0);

pub(crate) struct Hpa {
    pub scalers: Vec<Option<Scaler>>,
}

pub(crate) struct Scaler {
    /// A share of the request.
    target: f64,
    bounds: [u32; 2],
    behavior: Option<HpaBehavior>,
    pace: Pace,
}

impl Scaler {
    pub fn new(target: f64, bounds: [u32; 2], behavior: Option<HpaBehavior>) -> Self {
        Self { target, bounds, behavior, pace: Pace::default() }
    }

    /// `None` if no pod has a usable sample.
    fn recommend(&self, state: &ServiceState, now: Millis) -> Option<u32> {
        let is_unready = |pod: &&PodState| {
            let least = if now - pod.created < CPU_INITIALIZATION { SCRAPE } else { Millis::ZERO };
            !pod.is_ready_for(least, now)
        };
        let (unready, others): (Vec<&PodState>, Vec<&PodState>) =
            state.pods.iter().partition(is_unready);
        let (measured, missing): (Vec<&PodState>, Vec<&PodState>) =
            others.into_iter().partition(|pod| pod.used.fresh(now).is_some());
        let requested = |pods: &[&PodState]| pods.iter().map(|pod| pod.request).sum::<Cores>();
        let ratio = |used: Cores, requested: Cores| {
            (100.0 * (used / requested) + 1e-9).floor() / 100.0 / self.target
        };
        let [below, above] = (self.behavior.as_ref())
            .map_or([HpaBehavior::TOLERANCE; 2], |it| [it.down.tolerance, it.up.tolerance]);
        let is_near = |ratio: f64| (-below - 1e-9..=above + 1e-9).contains(&(ratio - 1.0));
        let pods_for = |ratio: f64, pods: usize| (ratio * pods as f64 - 1e-9).ceil() as u32;

        let current = state.template.replicas;
        let used = measured.iter().filter_map(|pod| pod.used.fresh(now)).copied().sum();
        let first = Some(ratio(used, requested(&measured))).filter(|_| !measured.is_empty())?;
        if missing.is_empty() && (unready.is_empty() || first <= 1.0) {
            return Some(if is_near(first) { current } else { pods_for(first, measured.len()) });
        }
        let (counted, used) = match first > 1.0 {
            true => ([measured, missing, unready].concat(), used),
            false => {
                let filled = requested(&missing) * self.target.max(1.0);
                ([measured, missing].concat(), used + filled)
            }
        };
        let second = ratio(used, requested(&counted));
        let wanted = pods_for(second, counted.len());
        let is_against = (second > 1.0) != (first > 1.0)
            || if second > 1.0 { wanted < current } else { wanted > current };
        Some(if is_near(second) || is_against { current } else { wanted })
    }

    fn replicas(&mut self, state: &ServiceState, now: Millis) -> u32 {
        let current = state.template.replicas;
        self.pace.observe(now, current);
        let Some(desired) = self.recommend(state, now) else { return current };
        self.pace.next(self.behavior.as_ref(), self.bounds, now, [current, desired])
    }
}

impl Controller for Hpa {
    fn decide(&mut self, observation: &Observation) -> Decision {
        let one = |(scaler, state): (&mut Option<Scaler>, &Option<ServiceState>)| {
            let (scaler, state) = (scaler.as_mut()?, state.as_ref()?);
            let replicas = scaler.replicas(state, observation.time);
            Some(sizing(Pods { replicas, ..state.template }))
        };
        Decision(self.scalers.iter_mut().zip(&observation.services).map(one).collect())
    }
}

#[cfg(test)]
mod tests {
    use tailfit_core::control::Measurement;

    use super::super::fixtures::using;
    use super::*;

    fn hpa(behavior: Option<f64>) -> Hpa {
        let behavior = behavior.map(|seconds| {
            let mut behavior = HpaBehavior::default();
            behavior.down.stabilization_window = Millis::from_seconds(seconds);
            behavior
        });
        Hpa { scalers: vec![Some(Scaler::new(0.5, [1, 30], behavior))] }
    }

    fn replicas(hpa: &mut Hpa, observation: &Observation) -> u32 {
        hpa.decide(observation).0[0].as_ref().unwrap().replicas
    }

    /// The unstabilised recommendation for pods that use `shares`, after `change` has edited the last pod.
    fn recommend(shares: &[f64], change: impl Fn(&mut PodState)) -> Option<u32> {
        let mut state = using(0.0, shares).services[0].clone().unwrap();
        change(state.pods.last_mut().unwrap());
        Scaler::new(0.5, [1, 30], None).recommend(&state, Millis::ZERO)
    }

    #[test]
    fn it_holds_within_a_tenth_of_the_target() {
        let recommendations =
            [0.44, 0.45, 0.559, 0.56].map(|share| recommend(&[share; 10], |_| {}));
        assert_eq!(recommendations, [9, 10, 10, 12].map(Some));
    }

    #[test]
    fn each_direction_has_its_own_tolerance() {
        let mut behavior = HpaBehavior::default();
        (behavior.up.tolerance, behavior.down.tolerance) = (0.02, 0.3);
        let scaler = Scaler::new(0.5, [1, 30], Some(behavior));
        let recommend = |share| {
            scaler.recommend(using(0.0, &[share; 10]).services[0].as_ref().unwrap(), Millis::ZERO)
        };
        assert_eq!([0.34, 0.35, 0.51, 0.52].map(recommend), [7, 10, 10, 11].map(Some));
    }

    #[test]
    fn new_and_unmeasured_pods_damp_a_change() {
        let young = |pod: &mut PodState| {
            (pod.created, pod.ready_since) = (Millis(-9e3), Some(Millis(-3e3)))
        };
        let unmeasured = |pod: &mut PodState| pod.used = Measurement::default();
        assert_eq!(recommend(&[0.7, 0.7, 1.0], young), Some(3));
        assert_eq!(recommend(&[1.0, 1.0, 1.0], young), Some(4));
        assert_eq!(recommend(&[0.2, 0.2, 1.0], young), Some(1));
        assert_eq!(recommend(&[0.1, 0.1, 0.1, 0.1, 0.0], unmeasured), Some(3));
        assert_eq!(recommend(&[0.4, 0.0], unmeasured), Some(2));
        assert_eq!(recommend(&[0.4], unmeasured), None);
    }

    #[test]
    fn from_one_pod_the_two_paths_reach_four_and_five() {
        let grown =
            [None, Some(60.0)].map(|behavior| replicas(&mut hpa(behavior), &using(0.0, &[9.0])));
        assert_eq!(grown, [4, 5]);
        assert_eq!(replicas(&mut hpa(None), &using(0.0, &[9.0; 20])), 30);
    }

    #[test]
    fn it_shrinks_only_after_its_window() {
        for (behavior, window) in [(None, 300), (Some(60.0), 60)] {
            let mut hpa = hpa(behavior);
            let has_shrunk =
                |time: &i32| replicas(&mut hpa, &using((*time).into(), &[0.1; 10])) == 2;
            assert_eq!((0..).step_by(15).find(has_shrunk), Some(window));
        }
    }
}
