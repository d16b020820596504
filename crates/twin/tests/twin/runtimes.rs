//! Slots, cores and warm-up.

use tailfit_core::{
    Allocation, App, Cores, Millis, PodCount, Pods, Rps, Runtime, Step, Visit, WarmUp, Work,
};
use tailfit_twin::{CompiledApp, LoadTest, Settings, Strategy, Twin};

use crate::apps::*;

fn with_runtime(mut app: App, runtime: Runtime) -> CompiledApp {
    app.services[0].runtime = runtime;
    CompiledApp::new(&app)
}

fn slots(count: u32) -> Runtime {
    Runtime { slots: Some(count), ..Runtime::default() }
}

/// Service 0 uses next to no CPU, and waits for service 1, which is outside our control.
fn waiting(mean: f64) -> App {
    let root = |step| {
        visit(0, vec![Step::cpu(Millis(1e-3)), Step::call(Millis::ZERO, visit(1, vec![step]))])
    };
    app(2, vec![exponential(mean, 0).into_iter().map(root).collect()])
}

fn test(rate: f64, seconds: f64) -> LoadTest {
    LoadTest { rate: Rps(rate), duration: Millis::from_seconds(seconds), seed: 0 }
}

#[test]
fn slots_that_wait_for_a_callee_are_m_m_c_and_spans_do_not_show_their_queue() {
    let (compiled_app, allocation) =
        (with_runtime(waiting(5.0), slots(4)), Allocation(vec![Some(pods(1, 1.0)), None]));
    // Erlang's C formula for 3 erlangs on 4 servers.
    let waits = 13.5 / (1.0 + 3.0 + 4.5 + 4.5 + 13.5);
    for (times_spans, theory) in [(false, 5.0 + waits * 5.0 / (4.0 - 3.0)), (true, 5.0)] {
        let (outcomes, _) = test(600.0, 1000.0).observe(&compiled_app, &allocation, times_spans);
        assert_within(mean_latency(&outcomes), theory, 0.03);
    }
}

#[test]
fn full_slots_turn_calls_away_whatever_the_cpu() {
    let allocation = Allocation(vec![Some(pods(2, 8.0)), None]);
    let outcomes = test(400.0, 600.0).run(&with_runtime(waiting(10.0), slots(1)), &allocation);
    let served = outcomes.iter().filter(|it| it.latency.is_some()).count();
    assert_within(served as f64, 600.0 * 200.0, 0.03);
}

#[test]
fn a_call_that_fails_below_gives_its_slot_back() {
    // The callee is overloaded, and turns half of its calls away.
    let compiled_app = with_runtime(waiting(10.0), slots(2000));
    let outcomes = test(200.0, 300.0).run(&compiled_app, &Allocation(vec![Some(pods(1, 1.0)); 2]));
    let served = outcomes.iter().filter(|it| it.latency.is_some()).count();
    assert_within(served as f64, 300.0 * 100.0, 0.05);
}

#[test]
fn a_service_with_one_slot_may_call_itself() {
    let wait = || Step::Work(Work { wait: Millis(1.0), ..Work::default() });
    let inner = Visit::new(0, "inner", vec![wait()]);
    let root = visit(0, vec![wait(), Step::call(Millis::ZERO, inner)]);
    let outcomes =
        test(1.0, 100.0).run(&with_runtime(app(1, vec![vec![root]]), slots(1)), &alone(1, 1.0));
    assert!(outcomes.len() > 50);
    assert_within(mean_latency(&outcomes), 2.0, 0.02);
}

#[test]
fn an_event_loop_is_m_m_1_under_any_limit() {
    let roots = exponential(5.0, 0).into_iter().map(|step| visit(0, vec![step])).collect();
    let compiled_app =
        with_runtime(app(1, vec![roots]), Runtime { cores: Some(1), ..Runtime::default() });
    for limit in [None, Some(Cores(4.0))] {
        let allocation = Allocation(vec![Some(Pods { replicas: 1, request: Cores(0.1), limit })]);
        assert_within(
            mean_latency(&test(120.0, 3000.0).run(&compiled_app, &allocation)),
            12.5,
            0.03,
        );
    }
}

#[test]
fn a_new_pod_starts_as_fast_as_its_limit_allows_and_then_warms_up() {
    let warm_up = Some(WarmUp { extra: 2.0, half_life: Millis::from_seconds(100.0) });
    let runtime =
        Runtime { start_cpu: Some(Millis::from_seconds(10.0)), warm_up, ..Runtime::default() };
    let compiled_app =
        with_runtime(app(1, vec![vec![visit(0, vec![Step::cpu(Millis(1.0))])]]), runtime);
    let mut twin = Twin::new(&compiled_app, &alone(1, 1.0), Settings::seeded(0));
    twin.set_load(Rps(2.0));
    twin.cluster().patch(0, pods(1, 0.5), Strategy::default()).unwrap();
    assert_eq!(twin.cluster().status(0)[1].ready_at, Millis::from_seconds(20.0).nanos());
    twin.advance_to(Millis::from_seconds(800.0).nanos());
    let outcomes = twin.take_outcomes();
    let at = |from: f64, to: f64| {
        let mut within = outcomes.clone();
        within.retain(|it| (from..to).contains(&it.arrival.millis().seconds()));
        mean_latency(&within)
    };
    assert_within(at(0.0, 20.0), 1.0, 0.02);
    assert_within(at(95.0, 145.0), 2.0, 0.05);
    assert_within(at(700.0, 800.0), 1.0, 0.02);
}

#[test]
fn a_rollout_takes_as_many_pods_away_as_its_strategy_allows() {
    for (surge, unavailable, ready, all) in [(1, 0, 4, 5), (0, 1, 3, 5), (1, 2, 2, 7)] {
        let compiled_app = constant(1.0);
        let mut twin = Twin::new(&compiled_app, &alone(4, 1.0), Settings::seeded(0));
        let [surge, unavailable] = [surge, unavailable].map(PodCount::Exactly);
        twin.cluster().patch(0, pods(4, 0.5), Strategy { surge, unavailable }).unwrap();
        twin.set_load(Rps(400.0));
        twin.advance_to(Millis::from_seconds(1.0).nanos());
        let status = twin.cluster().status(0);
        let working = status.iter().filter(|pod| pod.cpu_used > Millis::ZERO).count();
        assert_eq!((working, status.len()), (ready, all));
    }
}

#[test]
fn batches_keep_the_cpu_and_delay_the_calls_that_come_while_they_run() {
    // At 20 req/s, a tenth of 2 ms a call makes a batch of 20 ms every 5 s.
    let run = |background_share: f64, limit: f64| {
        let calls = app(1, vec![vec![visit(0, vec![Step::cpu(Millis(2.0))])]]);
        let compiled_app = with_runtime(calls, Runtime { background_share, ..Runtime::default() });
        let allocation = Allocation(vec![Some(pods(1, limit))]);
        let mut twin = Twin::new(&compiled_app, &allocation, Settings::seeded(0));
        twin.set_load(Rps(20.0));
        twin.advance_to(Millis::from_seconds(20_000.0).nanos());
        let outcomes = twin.take_outcomes();
        let share_over = |time: f64| {
            outcomes.iter().filter(|it| it.millis() > time).count() as f64 / outcomes.len() as f64
        };
        let per_call = twin.cluster().status(0)[0].cpu_used.0 / outcomes.len() as f64;
        (per_call, share_over(12.0), share_over(50.0))
    };
    let (per_call, delayed, _) = run(0.1, 1.0);
    assert_within(per_call, 2.0, 0.001);
    // A call takes over 12 ms if it comes in the first 10 ms of a batch.
    assert_within(delayed, 10.0 / 5000.0, 0.2);
    // Under a quota of 12 ms, a batch takes two periods.
    assert!(run(0.1, 0.12).2 > 5.0 * run(0.0, 0.12).2);
}
