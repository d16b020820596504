use tailfit_core::{Allocation, Millis, Rps, Step};
use tailfit_twin::{CompiledApp, LoadTest, Settings, Twin};

use crate::apps::*;

/// Prints the figure too, since `docs/benchmarks.md` quotes it.
#[track_caller]
fn agrees(case: &str, compiled_app: &CompiledApp, allocation: &Allocation, rps: f64, theory: f64) {
    let trial = LoadTest { rate: Rps(rps), duration: Millis::from_seconds(1e6 / rps), seed: 0 };
    let mean = mean_latency(&trial.run(compiled_app, allocation));
    println!("{case}: {mean:.3} ms against {theory:.3} ms, {:+.1}%", 100.0 * (mean / theory - 1.0));
    assert_within(mean, theory, 0.03);
}

fn exponential_service(mean: f64) -> CompiledApp {
    let roots = exponential(mean, 0).into_iter().map(|step| visit(0, vec![step])).collect();
    CompiledApp::new(&app(1, vec![roots]))
}

#[test]
fn one_core_is_m_m_1() {
    // Most bursts here span several time slices, which must not change the mean.
    agrees("M/M/1", &exponential_service(20.0), &alone(1, 1.0), 35.0, 20.0 / (1.0 - 0.7));
}

#[test]
fn random_balancing_makes_independent_queues() {
    agrees("3 M/M/1", &exponential_service(2.0), &alone(3, 1.0), 900.0, 2.0 / (1.0 - 0.6));
}

#[test]
fn one_pod_of_four_cores_is_m_m_4() {
    // Erlang's C formula for 3 erlangs on 4 servers.
    let waits = 13.5 / (1.0 + 3.0 + 4.5 + 4.5 + 13.5);
    agrees(
        "M/M/4",
        &exponential_service(5.0),
        &alone(1, 4.0),
        600.0,
        5.0 + waits * 5.0 / (4.0 - 3.0),
    );
}

#[test]
fn two_parallel_calls_are_a_fork_join_queue() {
    let lane = |service, step| vec![Step::call(Millis::ZERO, visit(service, vec![step]))];
    let fork = |(a, b)| visit(0, vec![Step::Parallel(vec![lane(1, a), lane(2, b)])]);
    let roots = exponential(1.0, 1).into_iter().zip(exponential(1.0, 2)).map(fork).collect();
    let allocation = Allocation(vec![None, Some(pods(1, 1.0)), Some(pods(1, 1.0))]);
    // Nelson and Tantawi's exact mean for two M/M/1 queues.
    let theory = (12.0 - 0.6) / 8.0 / (1.0 - 0.6);
    agrees("fork-join", &CompiledApp::new(&app(3, vec![roots])), &allocation, 600.0, theory);
}

#[test]
fn a_lone_throttled_request_takes_what_a_hand_calculation_says() {
    // 50 ms of CPU at 20 ms a period. Arriving x ms into a period, with x at most 80, it runs 20 ms
    // there, 20 in the next, and ends 10 ms into the third. Later, it runs only 100 - x at first.
    let by_hand = |x: f64| match x {
        ..=80.0 => 210.0 - x,
        ..90.0 => 200.0 - x + (50.0 - (100.0 - x) - 20.0),
        _ => 300.0 - x + (50.0 - (100.0 - x) - 40.0),
    };
    let compiled_app = constant(50.0);
    let mut twin = Twin::new(&compiled_app, &alone(1, 0.2), Settings::seeded(0));
    twin.set_load(Rps(1e-5));
    twin.advance_to(Millis::from_seconds(3e7).nanos());
    let outcomes = twin.take_outcomes();
    assert!(outcomes.len() > 200);

    // The commonest ending, 10 ms into a period, gives the pod's phase away.
    let mut ends: Vec<i64> =
        outcomes.iter().map(|o| (o.arrival + o.latency.unwrap().nanos()).0 % 100_000_000).collect();
    ends.sort();
    let period_start = ends[ends.len() / 2] - 10_000_000;
    for outcome in &outcomes {
        let x = (outcome.arrival.0 - period_start).rem_euclid(100_000_000) as f64 / 1e6;
        assert_eq!(outcome.latency.unwrap().nanos(), Millis(by_hand(x)).nanos(), "at {x}");
    }
}

#[test]
fn overload_drops_what_the_pod_cannot_serve() {
    let trial = LoadTest { rate: Rps(200.0), duration: Millis::from_seconds(600.0), seed: 0 };
    let outcomes = trial.run(&constant(5.0), &alone(1, 0.5));
    let served: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.latency).collect();
    assert_within(served.len() as f64, 600.0 * 100.0, 0.01);
    assert!(served.iter().all(|latency| *latency < Millis(5200.0)));
}
