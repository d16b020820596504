use tailfit_core::{Allocation, App, Cores, Detached, Millis, Nanos, Nodes, Pods, Rps, Step};
use tailfit_twin::{Balancing, CompiledApp, Fault, Refused, Settings, Twin};

use crate::apps::*;

fn at(seconds: f64) -> Nanos {
    Millis::from_seconds(seconds).nanos()
}

fn ready(twin: &mut Twin<'_>) -> usize {
    twin.cluster().status(0).iter().filter(|pod| pod.ready).count()
}

fn on_nodes(app: App, cores: u32, load: f64, count: Option<u32>) -> CompiledApp {
    CompiledApp::new(&App { nodes: Some(Nodes { cores, load, count }), ..app })
}

fn one_step(cpu: f64) -> App {
    app(1, vec![vec![visit(0, vec![Step::cpu(Millis(cpu))])]])
}

fn calling(step: impl Fn(Step) -> Step) -> CompiledApp {
    let root = |cpu| visit(0, vec![Step::cpu(Millis(1.0)), step(cpu), Step::cpu(Millis(1.0))]);
    CompiledApp::new(&app(2, vec![exponential(6.0, 0).into_iter().map(root).collect()]))
}

#[test]
fn the_size_of_steps_does_not_change_the_result() {
    let lane = |cpu: &Step| vec![Step::call(Millis(1.0), visit(1, vec![cpu.clone()]))];
    let compiled_app = calling(|cpu| Step::Parallel(vec![lane(&cpu), lane(&cpu)]));
    let run = |steps: u32| {
        let allocation = Allocation(vec![Some(pods(1, 0.25)), Some(pods(2, 0.65))]);
        let mut twin = Twin::new(&compiled_app, &allocation, Settings::seeded(3));
        twin.set_load(Rps(100.0));
        (1..=steps).for_each(|step| twin.advance_to(at(60.0 * f64::from(step) / f64::from(steps))));
        twin.drain();
        let mut outcomes = twin.take_outcomes();
        outcomes.sort_by_key(|outcome| outcome.arrival);
        outcomes
    };
    let whole = run(1);
    assert!(whole.len() > 5000);
    assert_within(mean_latency(&run(2000)), mean_latency(&whole), 0.0);
}

#[test]
fn allocations_are_compared_on_the_same_arrivals() {
    let compiled_app = constant(5.0);
    let arrivals = |allocation| {
        let mut twin = Twin::new(&compiled_app, &allocation, Settings::seeded(1));
        twin.set_load(Rps(50.0));
        twin.advance_to(at(10.0));
        twin.drain();
        let mut times: Vec<_> = twin.take_outcomes().iter().map(|o| o.arrival).collect();
        times.sort();
        times
    };
    assert_eq!(arrivals(alone(1, 0.3)), arrivals(alone(4, 1.0)));
}

#[test]
fn a_resize_speeds_up_work_that_is_already_queued() {
    let compiled_app = constant(5.0);
    let mut twin = Twin::new(&compiled_app, &alone(1, 0.1), Settings::seeded(0));
    twin.set_load(Rps(100.0));
    twin.advance_to(at(1.0));
    twin.set_load(Rps::ZERO);
    twin.cluster().resize(0, Cores(1.0), Some(Cores(1.0))).unwrap();
    twin.advance_to(at(2.9));
    assert_eq!(twin.cluster().status(0)[0].request, Cores(0.1));
    twin.drain();
    // About 500 ms of work: 300 are done by the resize at 3 s, and the rest at a whole core.
    let last =
        twin.take_outcomes().iter().map(|o| o.arrival.millis().0 + o.millis()).fold(0.0, f64::max);
    assert!((3100.0..3400.0).contains(&last), "{last}");
}

#[test]
fn a_new_pod_takes_time_and_starts_at_the_templates_size() {
    let compiled_app = constant(5.0);
    let mut twin = Twin::new(&compiled_app, &alone(1, 0.2), Settings::seeded(0));
    twin.cluster().resize(0, Cores(0.8), Some(Cores(0.8))).unwrap();
    twin.cluster().scale(0, pods(2, 0.2)).unwrap();
    twin.advance_to(at(5.4));
    assert_eq!(ready(&mut twin), 1);
    twin.advance_to(at(5.6));
    let sizes: Vec<_> =
        twin.cluster().status(0).iter().map(|pod| (pod.ready, pod.request.0)).collect();
    assert_eq!(sizes, [(true, 0.8), (true, 0.2)]);
}

#[test]
fn a_lost_pod_fails_its_queue_and_a_leaving_pod_finishes_it() {
    let compiled_app = constant(5.0);
    let failures = |change: &dyn Fn(&mut Twin<'_>)| {
        let mut twin = Twin::new(&compiled_app, &alone(2, 0.1), Settings::seeded(0));
        twin.set_load(Rps(100.0));
        twin.advance_to(at(1.0));
        change(&mut twin);
        twin.drain();
        let failed = twin.take_outcomes().iter().filter(|o| o.latency.is_none()).count();
        assert_eq!(failed as u64, twin.cluster().counters(0).dropped);
        failed
    };
    assert_eq!(failures(&|twin| twin.cluster().scale(0, pods(1, 0.1)).unwrap()), 0);
    assert!(failures(&|twin| twin.cluster().lose_pod(1).unwrap()) > 15);
}

#[test]
fn a_full_node_refuses_growth_or_waits_for_another() {
    // The neighbours request one of its two cores.
    let compiled_app = on_nodes(one_step(5.0), 2, 0.5, Some(1));
    let mut growing = Twin::new(&compiled_app, &alone(2, 0.5), Settings::seeded(0));
    assert_eq!(growing.cluster().resize(0, Cores(0.6), None), Err(Refused::NoRoom));
    assert_eq!(growing.cluster().resize(0, Cores(0.4), None), Ok(()));
    growing.cluster().scale(0, pods(3, 0.5)).unwrap();
    growing.advance_to(at(125.0));
    assert_eq!(ready(&mut growing), 2);
    growing.advance_to(at(126.0));
    assert_eq!(ready(&mut growing), 3);
}

#[test]
fn a_busy_node_is_divided_by_requests_and_a_quiet_one_is_not() {
    let api = |service| vec![visit(service, vec![Step::cpu(Millis(20.0))])];
    let compiled_app = on_nodes(app(2, vec![api(0), api(1)]), 1, 0.0, Some(1));
    let used = |rates: [f64; 2]| {
        let burstable = |cpu| Some(Pods { replicas: 1, request: Cores(cpu), limit: None });
        let allocation = Allocation(vec![burstable(0.2), burstable(0.6)]);
        let mut twin = Twin::new(&compiled_app, &allocation, Settings::seeded(0));
        twin.set_api_loads(&rates.map(Rps));
        (1..=600).for_each(|step| twin.advance_to(at(f64::from(step) / 10.0)));
        [0, 1].map(|service| twin.cluster().status(service)[0].cpu_used.seconds() / 60.0)
    };
    let [small, large] = used([100.0, 100.0]);
    assert_within(small, 0.25, 0.03);
    assert_within(large, 0.75, 0.03);
    assert_within(used([100.0, 0.0])[0], 1.0, 0.03);
}

#[test]
fn a_pod_gets_free_cores_at_once_and_only_its_share_of_a_full_node() {
    let run = |load: f64, request: f64, cpu: f64, rate: f64| {
        let compiled_app = on_nodes(one_step(cpu), 4, load, None);
        let pods = Pods { replicas: 1, request: Cores(request), limit: Some(Cores(1.0)) };
        let mut twin = Twin::new(&compiled_app, &Allocation(vec![Some(pods)]), Settings::seeded(0));
        twin.set_load(Rps(rate));
        (1..=5000).for_each(|step| twin.advance_to(at(f64::from(step) / 10.0)));
        let used = twin.cluster().status(0)[0].cpu_used.seconds() / 500.0;
        (used, twin.take_outcomes())
    };
    let busy = Nodes { cores: 4, load: 0.7, count: None }.all_busy();
    // On a full node, 100m against the neighbours' 2.8 cores win this much of its 4 cores.
    let share = 4.0 * 0.1 / 2.9;
    assert_within(run(0.7, 0.1, 5.0, 400.0).0, 1.0 - busy + busy * share, 0.04);
    let (_, short) = run(0.7, 0.1, 0.01, 20.0);
    assert_within(mean_latency(&short), 0.01 * (1.0 - busy + busy / share), 0.06);
    assert_within(mean_latency(&run(0.7, 1.0, 0.01, 20.0).1), 0.01, 0.001);
}

#[test]
fn sticky_connections_leave_a_new_pod_idle() {
    let compiled_app = calling(|cpu| Step::call(Millis(1.0), visit(1, vec![cpu])));
    let new_pods_work = |balancing| {
        let allocation = Allocation(vec![Some(pods(2, 1.0)), Some(pods(1, 1.0))]);
        let mut twin =
            Twin::new(&compiled_app, &allocation, Settings { balancing, ..Settings::seeded(0) });
        twin.set_load(Rps(50.0));
        twin.advance_to(at(5.0));
        twin.cluster().scale(1, pods(2, 1.0)).unwrap();
        twin.advance_to(at(30.0));
        twin.cluster().status(1)[1].cpu_used
    };
    assert_eq!(new_pods_work(Balancing::Sticky), Millis::ZERO);
    assert!(new_pods_work(Balancing::Random) > Millis(2000.0));
}

#[test]
fn a_call_that_is_not_awaited_is_load_but_not_latency() {
    let detached = |cpu| {
        Step::Detached(Detached { queued: Millis::ZERO, orphan: false, visit: visit(1, vec![cpu]) })
    };
    let compiled_app = calling(detached);
    let mut twin =
        Twin::new(&compiled_app, &Allocation(vec![None, Some(pods(1, 0.5))]), Settings::seeded(0));
    twin.set_load(Rps(50.0));
    twin.advance_to(at(200.0));
    assert!(twin.take_outcomes().iter().all(|outcome| outcome.latency == Some(Millis(2.0))));
    assert_within(twin.cluster().status(1)[0].cpu_used.seconds(), 200.0 * 0.3, 0.05);
}

#[test]
fn idle_cpu_comes_out_of_the_quota() {
    let mut app = app(1, vec![vec![visit(0, vec![Step::cpu(Millis(5.0))])]]);
    app.services[0].idle = Cores(0.2);
    let compiled_app = CompiledApp::new(&app);
    let mut twin = Twin::new(&compiled_app, &alone(1, 0.5), Settings::seeded(0));
    twin.set_load(Rps(200.0));
    twin.advance_to(at(100.0));
    let served = twin.take_outcomes().iter().filter(|outcome| outcome.latency.is_some()).count();
    assert_within(served as f64, 100.0 * 60.0, 0.01);
    assert_within(twin.cluster().status(0)[0].cpu_used.seconds(), 50.0, 0.01);
}

#[test]
fn a_rollout_keeps_every_replica_ready_and_brings_the_new_cost() {
    let compiled_app = constant(4.0);
    let mut twin = Twin::new(&compiled_app, &alone(5, 1.0), Settings::seeded(0));
    twin.set_load(Rps(1.0));
    twin.cluster().scale(0, pods(5, 0.5)).unwrap();
    twin.cluster().roll_out(0, 1.5).unwrap();
    // Two at a time, and 5.5 s for each.
    for second in 0..=16 {
        twin.advance_to(at(second.into()));
        assert_eq!((ready(&mut twin), twin.cluster().is_rolling_out(0)), (5, true));
        assert_eq!(twin.cluster().status(0).len(), if second < 11 { 7 } else { 6 });
    }
    twin.advance_to(at(17.0));
    assert_eq!(
        (twin.cluster().requested(0), twin.cluster().is_rolling_out(0)),
        (Cores(2.5), false)
    );
    twin.take_outcomes();
    twin.advance_to(at(60.0));
    assert_within(mean_latency(&twin.take_outcomes()), 6.0, 0.01);
}

#[test]
fn a_larger_request_wins_more_from_a_neighbour_but_shortens_no_wait() {
    let latency = |request| {
        let compiled_app = constant(2.0);
        let mut twin = Twin::new(&compiled_app, &alone(1, request), Settings::seeded(0));
        twin.cluster().fault(0, Fault { neighbour: Cores(0.5), wait: Millis(10.0) });
        twin.set_load(Rps(0.5));
        twin.advance_to(at(100.0));
        mean_latency(&twin.take_outcomes())
    };
    assert_within(latency(0.25), 16.0, 0.01);
    assert_within(latency(1.0), 13.0, 0.01);
}

#[test]
fn a_pod_that_loses_readiness_gets_no_calls_and_is_not_replaced() {
    let compiled_app = constant(5.0);
    let mut twin = Twin::new(&compiled_app, &alone(2, 1.0), Settings::seeded(0));
    twin.set_load(Rps(100.0));
    twin.advance_to(at(10.0));
    twin.cluster().lose_readiness(0, Millis::from_seconds(20.0)).unwrap();
    twin.advance_to(at(11.0));
    let before = twin.cluster().status(0)[0].cpu_used;
    twin.advance_to(at(29.9));
    let pods = twin.cluster().status(0);
    assert_eq!((pods.len(), pods[0].ready, pods[0].cpu_used), (2, false, before));
    twin.advance_to(at(40.0));
    let pod = twin.cluster().status(0)[0];
    assert_eq!((pod.ready, pod.recovered_at), (true, Some(at(30.0))));
    assert_within((pod.cpu_used - before).seconds(), 2.5, 0.15);
    assert_eq!(twin.cluster().counters(0).dropped, 0);
}

#[test]
fn a_pod_bursts_past_one_core_unless_a_limit_its_node_or_its_runtime_stops_it() {
    let used = |limit: Option<f64>, most: Option<f64>, node: Option<u32>| {
        let mut app = one_step(5.0);
        app.nodes = node.map(|cores| Nodes { cores, load: 0.0, count: None });
        app.services[0].max_pod_cpu = most.map(Cores);
        let compiled_app = CompiledApp::new(&app);
        let pods = Pods { replicas: 1, request: Cores(0.5), limit: limit.map(Cores) };
        let mut twin = Twin::new(&compiled_app, &Allocation(vec![Some(pods)]), Settings::seeded(0));
        twin.set_load(Rps(600.0));
        twin.advance_to(at(60.0));
        twin.cluster().status(0)[0].cpu_used.seconds() / 60.0
    };
    assert_within(used(None, None, None), 3.0, 0.03);
    assert_within(used(Some(8.0), None, None), 3.0, 0.03);
    assert_within(used(Some(1.5), None, None), 1.5, 0.03);
    assert_within(used(None, None, Some(2)), 2.0, 0.03);
    assert_within(used(None, Some(1.0), None), 1.0, 0.03);
}
