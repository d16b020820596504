//! The guard against the ways in which autoscalers have done harm.

use tailfit_core::control::*;
use tailfit_core::{Cores, Millis, Pods, Rps, WarmUp};

const NOW: Millis = Millis::from_seconds(1000.0);

fn ago(seconds: f64) -> Millis {
    NOW - Millis::from_seconds(seconds)
}

/// One service, whose template has 200m, with ready pods of these sizes.
fn running(sizes: &[f64]) -> Observation {
    let pod = |(id, size): (u64, &f64)| PodState {
        id,
        ready_since: Some(Millis::ZERO),
        request: Cores(*size),
        used: Measurement::new(Cores(0.1), NOW),
        ..PodState::default()
    };
    let service = ServiceState {
        template: Pods::guaranteed(sizes.len() as u32, Cores(0.2)),
        pods: (0..).zip(sizes).map(pod).collect(),
        rolling_out: false,
        calls: Measurement::default(),
        open_calls: Measurement::default(),
        own_time: Measurement::default(),
    };
    let rates = Measurement::new(vec![Rps(400.0)], NOW);
    Observation { time: NOW, rates, services: vec![Some(service)], ..Observation::default() }
}

fn service(observation: &mut Observation) -> &mut ServiceState {
    observation.services.iter_mut().flatten().next().unwrap_or_else(|| unreachable!())
}

fn want(replicas: u32, request: f64) -> Decision {
    Decision(vec![Some(Sizing { replicas, request: Cores(request), reason: Reason::new("", "") })])
}

fn rules() -> Rules {
    let bounds = Bounds { replicas: [2, 50], request: [Cores(0.05), Cores(1.0)] };
    Rules::within(vec![Some(bounds)])
}

/// A guard that has been watching.
fn guard() -> Guard {
    Guard::new(Rules { first_look: Millis::ZERO, ..rules() })
}

fn resizes(pods: &[u64], request: f64) -> Vec<Action> {
    pods.iter().map(|pod| Action::Resize(0, *pod, Cores(request))).collect()
}

fn holds(next: &GuardStep) -> Vec<&str> {
    next.holds.iter().map(|(_, reason)| reason.code).collect()
}

#[test]
fn it_grows_before_it_shrinks() {
    let fewer = want(2, 0.9);
    assert_eq!(guard().step(&fewer, &running(&[0.6; 3])).actions, resizes(&[0, 1, 2], 0.9));
    assert_eq!(guard().step(&fewer, &running(&[0.9; 3])).actions, [Action::Scale(0, 2)]);

    let more = want(3, 0.7);
    assert_eq!(guard().step(&more, &running(&[1.0; 2])).actions, [Action::Scale(0, 3)]);
    let mut starting = running(&[1.0, 1.0, 0.2]);
    service(&mut starting).pods[2].ready_since = None;
    assert_eq!(guard().step(&more, &starting).actions, resizes(&[2], 0.7));
    assert_eq!(guard().step(&more, &running(&[1.0, 1.0, 0.7])).actions, resizes(&[0, 1], 0.7));
}

#[test]
fn bad_data_stops_shrinking_but_never_growing() {
    type Spoil = fn(&mut Observation);
    let cases: [(&str, Spoil); 7] = [
        ("stale-data", |it| it.rates = Measurement::default()),
        ("stale-data", |it| it.rates = Measurement::new(vec![Rps(f64::NAN)], NOW)),
        ("stale-data", |it| it.rates = Measurement::new(vec![Rps(-5.0)], NOW)),
        ("stale-data", |it| it.rates = Measurement::new(vec![Rps(400.0)], ago(720.0))),
        ("stale-data", |it| {
            service(it).pods.iter_mut().for_each(|p| p.used = Measurement::default())
        }),
        ("failing", |it| it.failed_share = Measurement::new(0.3, NOW)),
        ("rollout", |it| service(it).rolling_out = true),
    ];
    for (code, spoil) in cases {
        let mut observation = running(&[0.5; 8]);
        spoil(&mut observation);
        let next = guard().step(&want(2, 0.3), &observation);
        assert_eq!((holds(&next), next.actions.len()), (vec![code], 0));
        assert_eq!(guard().step(&want(9, 0.5), &observation).actions, [Action::Scale(0, 9)]);
    }
}

#[test]
fn steps_and_bounds_hold() {
    let (mut watching, eight) = (guard(), running(&[0.2; 8]));
    assert_eq!(watching.step(&want(0, 0.2), &eight).actions, [Action::Scale(0, 4)]);
    assert_eq!(watching.step(&want(0, 0.2), &running(&[0.2; 4])).actions, []);
    assert_eq!(guard().step(&want(900, 0.2), &eight).actions, [Action::Scale(0, 32)]);
    assert_eq!(guard().step(&want(900, 0.2), &running(&[0.2; 40])).actions, [Action::Scale(0, 50)]);
    assert_eq!(guard().step(&want(2, 4.0), &running(&[0.2; 2])).actions, resizes(&[0, 1], 1.0));
    assert_eq!(guard().step(&want(2, 0.0), &running(&[0.8; 2])).actions, resizes(&[0, 1], 0.4));
    assert_eq!(guard().step(&want(2, f64::NAN), &running(&[0.8, 0.4])).actions, []);
}

#[test]
fn the_minimum_is_restored_with_no_metrics_and_no_decision() {
    let observation = Observation { rates: Measurement::default(), ..running(&[]) };
    assert_eq!(guard().step(&Decision::default(), &observation).actions, [Action::Scale(0, 2)]);
}

#[test]
fn a_restart_cuts_nothing_unless_the_state_is_restored() {
    let mut first = Guard::new(rules());
    first.step(&want(7, 0.2), &Observation { time: ago(600.0), ..running(&[0.2; 7]) });
    let next = Guard::new(rules()).step(&want(2, 0.2), &running(&[0.2; 7]));
    assert_eq!((holds(&next), next.actions.len()), (vec!["first-look"], 0));
    let mut restored = Guard { rules: rules(), state: first.state };
    assert_eq!(restored.step(&want(2, 0.2), &running(&[0.2; 7])).actions, [Action::Scale(0, 4)]);
}

#[test]
fn a_new_pod_keeps_its_cpu_while_it_warms_up() {
    let mut observation = running(&[1.0, 1.0]);
    service(&mut observation).pods[1].ready_since = Some(ago(20.0));
    assert_eq!(guard().step(&want(2, 0.6), &observation).actions, []);
    service(&mut observation).pods[1].ready_since = Some(ago(40.0));
    assert_eq!(guard().step(&want(2, 0.6), &observation).actions, resizes(&[0], 0.6));
}

/// A new pod's calls cost 80% more, and it is warm after 240 s.
fn warming(quota: Option<Cores>) -> Guard {
    let warm_up = WarmUp { extra: 0.8, half_life: Millis::from_seconds(60.0) };
    Guard::new(Rules { warm_ups: vec![Some(warm_up)], quota, ..guard().rules })
}

/// Two pods of 500m. The second has this limit, and became ready this many seconds ago.
fn with_new_pod(limit: f64, age: f64) -> Observation {
    let mut observation = running(&[0.5, 0.5]);
    let pod = &mut service(&mut observation).pods[1];
    (pod.limit, pod.ready_since) = (Some(Cores(limit)), Some(ago(age)));
    observation
}

#[test]
fn a_new_pod_is_lent_cpu_if_its_limit_leaves_no_room_to_warm_up() {
    let actions =
        |quota, limit, age| warming(quota).step(&want(2, 0.5), &with_new_pod(limit, age)).actions;
    assert_eq!(actions(None, 0.5, 1.0), resizes(&[1], 0.9));
    assert_eq!(actions(None, 1.0, 1.0), []);
    assert_eq!(actions(None, 0.5, 60.0), []);
    assert_eq!(actions(Some(Cores(1.5)), 0.5, 1.0), []);
    // What was decided comes first, since a node may have room only for that.
    let grown = warming(None).step(&want(2, 0.6), &with_new_pod(0.5, 1.0));
    assert_eq!(grown.actions, resizes(&[0, 1], 0.6));
}

#[test]
fn all_loans_together_take_half_of_the_free_quota() {
    let mut observation = running(&[0.5; 6]);
    for pod in &mut service(&mut observation).pods {
        (pod.limit, pod.ready_since) = (Some(Cores(0.5)), Some(ago(1.0)));
    }
    let mut guard = warming(Some(Cores(5.0)));
    assert_eq!(guard.step(&want(6, 0.5), &observation).actions, resizes(&[0, 1], 0.9));
    for pod in &mut service(&mut observation).pods[..2] {
        (pod.request, pod.limit) = (Cores(0.9), Some(Cores(0.9)));
    }
    assert_eq!(guard.step(&want(6, 0.5), &observation).actions, []);
}

#[test]
fn a_loan_that_is_not_granted_is_withdrawn_and_holds_no_growth_back() {
    let asked = |seconds: f64| {
        let mut observation = with_new_pod(0.5, seconds);
        let resize = Resize { request: Cores(0.9), since: ago(seconds) };
        service(&mut observation).pods[1].resize = Some(resize);
        observation
    };
    let mut guard = warming(None);
    assert_eq!(guard.step(&want(2, 0.5), &asked(10.0)).actions, []);
    assert_eq!(guard.step(&want(2, 0.6), &asked(15.0)).actions, resizes(&[0, 1], 0.6));
    assert_eq!(guard.step(&want(2, 0.5), &asked(31.0)).actions, resizes(&[1], 0.5));
    assert_eq!(guard.step(&want(2, 0.6), &with_new_pod(0.5, 32.0)).actions, resizes(&[0, 1], 0.6));
}

#[test]
fn a_slow_runtime_keeps_it_until_it_is_warm() {
    let mut guard = warming(None);
    let mut observation = running(&[1.0, 1.0]);
    service(&mut observation).pods[0].ready_since = Some(ago(250.0));
    service(&mut observation).pods[1].ready_since = Some(ago(230.0));
    assert_eq!(guard.step(&want(2, 0.6), &observation).actions, resizes(&[0], 0.6));
}

#[test]
fn a_resize_that_is_not_granted_is_withdrawn_and_frees_nothing() {
    let asked = |seconds| {
        let mut observation = running(&[0.5; 3]);
        let resize = Some(Resize { request: Cores(0.9), since: ago(seconds) });
        service(&mut observation).pods.iter_mut().for_each(|pod| pod.resize = resize);
        observation
    };
    let mut watching = guard();
    assert_eq!(watching.step(&want(2, 0.9), &asked(10.0)).actions, []);
    assert_eq!(watching.step(&want(2, 0.9), &asked(31.0)).actions, resizes(&[0, 1, 2], 0.5));
    assert_eq!(watching.step(&want(2, 0.9), &running(&[0.5; 3])).actions, []);
}

#[test]
fn a_service_that_is_over_its_quota_can_shrink_towards_it() {
    let limited = || Guard::new(Rules { quota: Some(Cores(2.0)), ..guard().rules });
    let over = running(&[0.5; 6]);
    assert_eq!(limited().step(&want(2, 0.9), &over).actions, [Action::Scale(0, 4)]);
    assert_eq!(limited().step(&want(9, 0.2), &over).actions, resizes(&[0, 1, 2, 3, 4, 5], 0.301));
    assert_eq!(limited().step(&want(4, 0.9), &over).actions, []);
}

#[test]
fn growth_stops_at_the_quota() {
    let mut limited = Guard::new(Rules { quota: Some(Cores(1.0)), ..rules() });
    let next = limited.step(&want(9, 0.2), &running(&[0.2; 2]));
    assert_eq!((holds(&next), &next.actions[..]), (vec!["quota"], &[Action::Scale(0, 5)][..]));
    assert_eq!(limited.step(&want(2, 0.7), &running(&[0.2; 2])).actions, resizes(&[0], 0.7));
}

#[test]
fn a_service_with_a_hold_grows_and_does_not_shrink() {
    let mut guard = guard();
    guard.rules.kept = vec![(0, Reason::new("objective-missed", ""))];
    let next = guard.step(&want(2, 0.3), &running(&[0.6; 3]));
    assert_eq!((holds(&next), next.actions.len()), (vec!["objective-missed"], 0));
    assert_eq!(guard.step(&want(4, 0.6), &running(&[0.6; 3])).actions, [Action::Scale(0, 4)]);
}

#[test]
fn a_pod_with_a_lowered_limit_gets_its_templates_size_to_start_again() {
    for (limit, expected) in [(0.05, resizes(&[1], 0.2)), (0.2, Vec::new())] {
        let mut restarted = running(&[0.05; 2]);
        service(&mut restarted).pods.iter_mut().for_each(|pod| pod.limit = Some(Cores(limit)));
        service(&mut restarted).pods[1].ready_since = None;
        assert_eq!(guard().step(&want(2, 0.05), &restarted).actions, expected);
    }
}
