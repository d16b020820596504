//! The controller on observations that the twin does not make.

use tailfit_core::control::*;
use tailfit_core::{Allocation, Cores, Millis, Pods, Rps};
use tailfit_services::control::{Options, SEASON_HISTORY, Tailfit};

use crate::shop::*;

/// Pods that become what is decided at once, and use just what the traces say.
struct Harness {
    controller: Tailfit<'static>,
    pods: Allocation,
    time: Millis,
}

fn service(observation: &mut Observation, id: usize) -> &mut ServiceState {
    observation.services[id].as_mut().unwrap()
}

/// Multiplies the service's use, as far as its pods allow.
fn scale_usage(observation: &mut Observation, id: usize, factor: f64) {
    let time = observation.time;
    for pod in &mut service(observation, id).pods {
        pod.used =
            Measurement::new((*pod.used.fresh(time).unwrap() * factor).min(pod.request), time);
    }
}

impl Harness {
    /// After five minutes at `rate`.
    fn at(rate: f64) -> Self {
        let mut controller = Tailfit::new(sizer(), Options::default());
        let mut harness =
            Self { pods: controller.steady(Rps(rate)), controller, time: SEASON_HISTORY * 2.0 };
        harness.run(5, rate, |_| {});
        harness
    }

    fn observe(&self, rate: f64) -> Observation {
        let time = self.time;
        let state = |(id, pods): (usize, &Pods)| {
            let pod = |number: u32| PodState {
                id: number.into(),
                ready_since: Some(Millis::ZERO),
                request: pods.request,
                limit: pods.limit,
                used: Measurement::new(SYSTEM.load(id, Rps(rate)) / f64::from(pods.replicas), time),
                ..PodState::default()
            };
            Some(ServiceState {
                template: Pods::guaranteed(pods.replicas, POD),
                pods: (0..pods.replicas).map(pod).collect(),
                rolling_out: false,
                calls: Measurement::new(SYSTEM.calls(id, Rps(rate)), time),
                open_calls: Measurement::default(),
                own_time: Measurement::default(),
            })
        };
        let rates = Measurement::new(vec![Rps(0.9 * rate), Rps(0.1 * rate)], time);
        let services = self.pods.iter().map(state).collect();
        Observation {
            time,
            rates,
            services,
            tails: vec![Measurement::default()],
            ..Observation::default()
        }
    }

    /// The reason codes that `api` was given.
    fn run(
        &mut self,
        minutes: u32,
        rate: f64,
        change: impl Fn(&mut Observation),
    ) -> Vec<&'static str> {
        let mut codes = Vec::new();
        for _ in 0..4 * minutes {
            self.time += SCRAPE;
            let mut observation = self.observe(rate);
            change(&mut observation);
            let decision = self.controller.decide(&observation);
            let pods = |sizing: &Option<Sizing>| {
                sizing.as_ref().map(|it| Pods::guaranteed(it.replicas, it.request))
            };
            self.pods = Allocation(decision.0.iter().map(pods).collect());
            codes.extend(decision.0[API].as_ref().map(|it| it.reason.code));
        }
        codes
    }

    fn api(&self) -> Pods {
        self.pods.0[API].unwrap()
    }
}

#[test]
fn empty_or_impossible_rates_keep_what_there_is() {
    for rates in [vec![], vec![f64::NAN, 1.0], vec![f64::INFINITY, 1.0], vec![-5.0, 1.0]] {
        let mut harness = Harness::at(400.0);
        let before = harness.pods.clone();
        let codes = harness.run(10, 40.0, |it| {
            it.rates = Measurement::new(rates.iter().copied().map(Rps).collect(), it.time)
        });
        assert!(codes.iter().all(|code| *code == "no-metrics"));
        for ((_, now), (_, was)) in harness.pods.iter().zip(before.iter()) {
            assert!(
                now.replicas == was.replicas
                    && now.request >= was.request
                    && now.request < was.request * 1.1
            );
        }
    }
}

#[test]
fn load_that_leaves_with_no_errors_is_followed_down_in_the_end() {
    let mut harness = Harness::at(400.0);
    let before = harness.api().total();
    assert!(
        harness.run(9, 40.0, |_| {}).iter().all(|code| *code == "outage")
            && harness.api().total() >= before
    );
    harness.run(20, 40.0, |_| {});
    assert!(
        harness.api().replicas == 1 && harness.api().total() < before * 0.25,
        "{:?}",
        harness.api()
    );
}

#[test]
fn quick_failures_cause_no_scale_down() {
    let mut harness = Harness::at(400.0);
    let before = harness.api().total();
    harness.run(20, 400.0, |it| {
        it.failed_share = Measurement::new(0.8, it.time);
        scale_usage(it, API, 0.2);
    });
    harness.run(2, 400.0, |_| {});
    assert!(harness.api().total() >= before);
}

#[test]
fn old_samples_do_not_hide_full_pods() {
    let mut harness = Harness::at(400.0);
    let before = harness.api().total();
    harness.run(1, 400.0, |it| {
        it.rates = Measurement::default();
        scale_usage(it, API, 9.0);
        let old = PodState {
            used: Measurement::new(Cores(0.05), it.time - SCRAPE * 48.0),
            ..service(it, API).pods[0].clone()
        };
        service(it, API).pods.extend(vec![old; 8]);
    });
    assert!(harness.api().total() > before * 1.4);
}

#[test]
fn a_rollout_and_its_warm_up_add_nothing() {
    let mut harness = Harness::at(20.0);
    let (before, began) = (harness.pods.clone(), harness.time);
    harness.run(1, 20.0, |it| {
        scale_usage(it, API, 0.5);
        let used = Measurement::new(Cores(1.5), it.time);
        let warming = PodState {
            id: 9,
            created: began,
            ready_since: Some(began),
            request: Cores(1.5),
            limit: Some(Cores(1.5)),
            used,
            ..PodState::default()
        };
        let starting = PodState { id: 10, created: it.time, request: POD, ..PodState::default() };
        service(it, API).pods.extend([warming, starting]);
        service(it, API).rolling_out = true;
    });
    assert_eq!(harness.pods, before);
}

#[test]
fn pods_that_are_started_ahead_do_not_call_for_more() {
    let mut harness = Harness::at(200.0);
    let began = harness.time;
    for minute in 0..30 {
        harness.run(1, [180.0, 220.0][minute % 2], |it| {
            // Pods take two minutes to start, and are as large as they may be.
            for pod in &mut service(it, API).pods {
                (pod.request, pod.limit) = (Cores(1.0), Some(Cores(1.0)));
            }
            let pending = PodState {
                id: 999,
                created: began.max(it.time - SCRAPE * 8.0),
                ..PodState::default()
            };
            service(it, API).pods.push(pending);
        });
    }
    assert!((2..=4).contains(&harness.api().replicas), "{:?}", harness.api());
}

#[test]
fn retries_and_other_callers_are_served_and_then_forgotten() {
    let mut harness = Harness::at(200.0);
    let (before, web) = (harness.api().total(), harness.pods.0[WEB].unwrap().total());
    let codes = harness.run(10, 200.0, |it| {
        scale_usage(it, API, 3.0);
        service(it, API).calls = Measurement::new(Rps(600.0), it.time);
    });
    assert!(codes.contains(&"calls-changed"), "{codes:?}");
    assert!(harness.api().total() > Cores(3.6) && harness.pods.0[WEB].unwrap().total() < web * 1.2);
    harness.run(5, 200.0, |_| {});
    assert!(harness.api().total() < before * 1.1);
}

#[test]
fn a_daily_rise_is_met_before_it_comes() {
    let (mut controller, minute) =
        (Tailfit::new(sizer(), Options::default()), Millis::from_seconds(60.0));
    // The harness starts at midnight, and load has tripled at 00:10 on each of the last two days.
    for at in 2 * 1440..4 * 1440 {
        controller.add_history(
            minute * f64::from(at),
            Rps(if (10..70).contains(&(at % 1440)) { 300.0 } else { 100.0 }),
        );
    }
    let mut harness =
        Harness { pods: controller.steady(Rps(100.0)), controller, time: SEASON_HISTORY * 2.0 };
    assert!(harness.run(9, 100.0, |_| {}).iter().all(|code| *code == "load"));
    assert!(
        harness.run(1, 100.0, |_| {}).contains(&"season") && harness.api().total() > Cores(1.8)
    );
}

#[test]
fn a_restored_controller_decides_as_the_old_one_would() {
    let mut harness = Harness::at(100.0);
    harness.run(2, 180.0, |it| scale_usage(it, API, 1.2));
    let mut restored = Tailfit::new(sizer(), Options::default());
    restored.state =
        serde_json::from_str(&serde_json::to_string(&harness.controller.state).unwrap()).unwrap();
    harness.time += SCRAPE;
    let observation = harness.observe(170.0);
    let decision = harness.controller.decide(&observation);
    assert_eq!(restored.decide(&observation), decision);
    assert_ne!(Tailfit::new(sizer(), Options::default()).decide(&observation), decision);
}

/// All calls to `api` go to its first pod.
fn favour_one_pod(observation: &mut Observation) {
    let time = observation.time;
    for (number, pod) in service(observation, API).pods.iter_mut().enumerate() {
        pod.used = Measurement::new(if number == 0 { pod.request } else { Cores::ZERO }, time);
    }
}

#[test]
fn uneven_pods_at_the_very_start_are_all_kept() {
    let mut harness = Harness::at(600.0);
    let before = harness.api().replicas;
    harness.controller = Tailfit::new(sizer(), Options::default());
    assert!(harness.run(2, 600.0, favour_one_pod).iter().all(|code| *code == "uneven-pods"));
    assert!(before > 2 && harness.api().replicas == before, "{:?}", harness.api());
}

#[test]
fn a_service_that_cannot_grow_does_not_inflate_the_others() {
    let mut harness = Harness::at(600.0);
    let before = harness.pods.0[WEB].unwrap().total();
    harness.run(10, 600.0, |it| {
        favour_one_pod(it);
        let tail = Tail { requests: 9000.0, too_slow: 8000.0, latency: Millis(9000.0) };
        it.tails = vec![Measurement::new(tail, it.time)];
    });
    assert!(harness.pods.0[WEB].unwrap().total() < before * 1.2, "{:?}", harness.pods);
}

#[test]
fn latency_that_is_low_since_pods_burst_shrinks_nothing() {
    let mut harness = Harness::at(100.0);
    // The first decisions have a wider margin, and the pods keep that size for a while.
    harness.run(20, 100.0, |_| {});
    let before = harness.pods.total();
    let least = sizer().expect(Rps(100.0), &SYSTEM.ample(Rps(100.0)))[0];
    harness.run(20, 100.0, |it| {
        let pods = it.services.iter_mut().flatten().flat_map(|service| &mut service.pods);
        pods.for_each(|pod| pod.limit = None);
        it.tails = vec![Measurement::new(
            Tail { requests: 1500.0, too_slow: 0.0, latency: least },
            it.time,
        )];
    });
    assert!(harness.pods.total() > before * 0.96, "{:?} from {before}", harness.pods);
}

/// Gives `api` one pod of 500m with this limit, which does all the work.
fn on_one_pod(observation: &mut Observation, limit: Option<f64>, used: f64) {
    let (time, state) = (observation.time, service(observation, API));
    let (limit, used) = (limit.map(Cores), Measurement::new(Cores(used), time));
    state.pods = vec![PodState { request: Cores(0.5), limit, used, ..state.pods[0].clone() }];
}

#[test]
fn a_pod_that_bursts_past_one_core_is_saturated_only_at_its_limit() {
    let cases = [
        (None, 1.8, false),
        (Some(8.0), 1.8, false),
        (Some(1.8), 1.8, true),
        // It may have only one thread.
        (None, 1.0, true),
    ];
    for (limit, used, is_saturated) in cases {
        let rate = used / 0.006;
        let mut harness = Harness::at(rate);
        let before = harness.api().total();
        let codes = harness.run(3, rate, |it| on_one_pod(it, limit, used));
        assert_eq!(codes.contains(&"saturated"), is_saturated, "{limit:?} {used}");
        assert_eq!(harness.api().total() > before * 1.1, is_saturated, "{limit:?} {used}");
    }
}

#[test]
fn a_pod_that_has_burst_is_not_saturated_when_it_later_uses_one_core() {
    let mut harness = Harness::at(200.0);
    harness.run(1, 200.0, |it| on_one_pod(it, None, 1.2));
    assert!(!harness.run(5, 167.0, |it| on_one_pod(it, None, 1.0)).contains(&"saturated"));
}

#[test]
fn a_stored_start_up_time_of_a_week_is_dropped() {
    let after_a_ramp = |is_damaged: bool| {
        let mut harness = Harness::at(200.0);
        let mut stored = serde_json::to_value(&harness.controller.state).unwrap();
        for estimate in stored["services"].as_array_mut().unwrap().iter_mut().filter(|_| is_damaged)
        {
            estimate.as_object_mut().unwrap().remove("starts").unwrap();
            estimate["startup"] = serde_json::json!(604_800_000.0);
        }
        harness.controller.state = serde_json::from_value(stored).unwrap();
        (1..=15).for_each(|minute| drop(harness.run(1, 200.0 + 4.0 * f64::from(minute), |_| {})));
        harness.pods
    };
    assert_eq!(after_a_ramp(true), after_a_ramp(false));
}
