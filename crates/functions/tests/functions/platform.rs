//! The simulated platform, where the answer is known.

use tailfit_core::{Cores, Mebibytes, Millis, Runtime, WarmUp};
use tailfit_functions::rivals::{Knative, Queueing, QueueingSettings};
use tailfit_functions::*;

use crate::support::*;

#[test]
fn durations_pass_through_their_percentiles() {
    let table = [(0.0, 0.0), (0.25, 125.0), (0.5, 152.0), (0.99, 665.0), (1.0, 9852.0)]
        .map(|(share, time)| (share, Millis(time)));
    let durations = Durations::through(&table).unwrap();
    table[1..]
        .iter()
        .for_each(|(share, time)| assert_near(durations.quantile(*share).0, time.0, 1e-9));
    assert_near(exponential(80.0).mean().0, 80.0, 0.01);
    assert_near(exponential(80.0).variation(), 1.0, 0.01);
    for wrong in [&[][..], &[table[2], table[1]], &[(0.5, Millis(f64::NAN))], &[(1.5, Millis(1.0))]]
    {
        assert_eq!(Durations::through(wrong), None);
    }
}

#[test]
fn with_cpu_to_spare_it_is_a_queue_with_several_servers() {
    // With 2 of 3 servers busy, 4 requests in 9 wait, and the wait's rate is that of a run.
    assert_near(erlang_c(3, 2.0), 4.0 / 9.0, 1e-12);
    let late = |runs: f64| (1.0 + 4.0 / 9.0 * runs) * (-runs).exp();
    let pool =
        pool(8.0, [Function { objective: Millis(200.0), ..function("a", exponential(100.0)) }]);
    let score = play(&pool, &workload(&pool, 20_000.0, &[&[20.0]]), Fixed(vec![(3, 0.125)]));
    assert_near(1.0 - score.attainment(), late(2.0), 0.03);
    assert_near(score.functions[0].requests as f64, 400_000.0, 0.01);
}

#[test]
fn with_no_gateway_each_container_is_a_queue_of_its_own() {
    // Each is half busy, so latency is exponential with twice the mean of a run.
    let alone = Function { behind_gateway: false, ..function("a", exponential(100.0)) };
    let pool = pool(8.0, [Function { objective: Millis(400.0), ..alone }]);
    let score = play(&pool, &workload(&pool, 20_000.0, &[&[20.0]]), Fixed(vec![(4, 0.125)]));
    assert_near(1.0 - score.attainment(), (-2.0_f64).exp(), 0.03);
}

#[test]
fn cost_is_the_larger_of_request_and_use() {
    let pool = pool(8.0, [function("a", constant(100.0))]);
    let workload = workload(&pool, 1200.0, &[&[15.0]]);
    let [ample, slight] = [1.0, 0.125].map(|cpu| play(&pool, &workload, Fixed(vec![(2, cpu)])));
    assert_near(ample.cpu().0, 2.0, 1e-9);
    assert_near(slight.cpu().0, 0.75, 0.02);
    assert_near(slight.functions[0].memory.0, 256.0, 1e-9);
    assert_eq!(ample.functions[0].p99, slight.functions[0].p99);
}

#[test]
fn on_a_full_node_one_functions_share_is_anothers_loss() {
    let pool = pool(
        2.0,
        ["a", "b"].map(|it| Function { cpu_fraction: 1.0, ..function(it, constant(100.0)) }),
    );
    let workload = workload(&pool, 2000.0, &[&[8.0, 8.0]]);
    let p99 = |a: f64, b: f64| {
        let score = play(&pool, &workload, Fixed(vec![(4, a), (4, b)]));
        [0, 1].map(|at| score.functions[at].p99.unwrap().0)
    };
    let (even, uneven) = (p99(0.125, 0.125), p99(0.375, 0.125));
    assert!(uneven[0] < 0.8 * even[0] && uneven[1] > 1.1 * even[1], "{even:?} {uneven:?}");
    assert_near(p99(0.25, 0.25)[0], even[0], 1e-6);
}

#[test]
fn a_function_at_zero_pays_a_cold_start_and_idles_for_its_keep_alive() {
    let pool = pool(1.0, [function("a", constant(100.0))]);
    let score = play(&pool, &workload(&pool, 400_000.0, &[&[0.005]]), Fixed(vec![(0, 0.125)]));
    // A container is there if a request came within a minute and half a period.
    let warm = 1.0 - (-0.005_f64 * 63.0).exp();
    assert_near(score.functions[0].p99.unwrap().0, 600.0, 1e-6);
    assert_near(score.attainment(), warm, 0.1);
    assert_near(score.cpu().0, 0.125 * warm, 0.05);
}

#[test]
fn memory_bounds_the_containers_and_what_cannot_be_served_is_a_miss() {
    let pool =
        Pool { node_memory: Mebibytes(300.0), ..pool(8.0, [function("a", constant(100.0))]) };
    let score = play(&pool, &workload(&pool, 600.0, &[&[40.0]]), Knative::new(0.7, 0));
    assert_eq!((score.peak_requested, score.attainment()), (Cores(0.25), 0.0));
    assert_eq!(score.functions[0].p99, Some(Millis(f64::INFINITY)));
}

#[test]
fn a_seed_gives_every_controller_the_same_requests() {
    let pool = pool(4.0, ["a", "idle"].map(|it| function(it, exponential(100.0))));
    let workload = workload(&pool, 70.0, &[&[5.0, 0.0], &[0.0, 0.0], &[30.0, 0.0]]);
    let (fixed, scaled) = (
        play(&pool, &workload, Fixed(vec![(1, 0.5); 2])),
        play(&pool, &workload, Knative::new(0.7, 0)),
    );
    assert_eq!(fixed.functions[0].requests, scaled.functions[0].requests);
    assert_near(fixed.functions[0].requests as f64, 2450.0, 0.06);
    assert_eq!((scaled.functions[1].attainment, scaled.functions[1].cpu), (None, Cores::ZERO));
}

fn with_slots(slots: u32, cores: Option<u32>, function: Function) -> Function {
    Function { runtime: Runtime { slots: Some(slots), cores, ..function.runtime }, ..function }
}

#[test]
fn one_container_with_three_slots_is_a_queue_with_three_servers() {
    let late = (1.0 + 4.0 / 9.0 * 2.0) * (-2.0_f64).exp();
    for behind_gateway in [true, false] {
        let one = Function {
            objective: Millis(200.0),
            behind_gateway,
            ..function("a", exponential(100.0))
        };
        let pool = pool(8.0, [with_slots(3, None, one)]);
        let score = play(&pool, &workload(&pool, 20_000.0, &[&[20.0]]), Fixed(vec![(1, 0.125)]));
        assert_near(1.0 - score.attainment(), late, 0.03);
    }
}

#[test]
fn requests_share_the_one_core_of_their_runtime() {
    // Under processor sharing at 60% use, a request finds the core free, and stays alone, with this chance.
    let alone = 0.4 * (-0.6_f64).exp();
    let busy = Function {
        cpu_fraction: 1.0,
        objective: Millis(100.001),
        ..function("a", constant(100.0))
    };
    let attainment = |cores| {
        let pool = pool(8.0, [with_slots(50, cores, busy.clone())]);
        play(&pool, &workload(&pool, 20_000.0, &[&[6.0]]), Fixed(vec![(1, 0.125)])).attainment()
    };
    assert_near(attainment(Some(1)), alone, 0.03);
    assert!(attainment(None) > 0.999);
}

#[test]
fn every_scaler_needs_fewer_containers_if_each_serves_several_requests() {
    let waiting = Function { cpu_fraction: 0.02, ..function("a", exponential(500.0)) };
    let cost = |slots, controller: &mut dyn Controller| {
        let pool = pool(8.0, [with_slots(slots, Some(1), waiting.clone())]);
        let score = replay(&pool, &workload(&pool, 900.0, &[&[30.0]]), controller, &[], 0).unwrap();
        assert!(score.attainment() > 0.97, "{slots} {score:?}");
        score.cpu().0
    };
    let scalers: [fn() -> Box<dyn Controller>; 2] = [
        || Box::new(Knative::new(0.7, 0)),
        || Box::new(Queueing::new(0.001, QueueingSettings::default())),
    ];
    for scaler in scalers {
        assert!(cost(10, &mut *scaler()) < cost(1, &mut *scaler()) / 4.0);
    }
}

#[test]
fn a_start_uses_cpu_and_a_new_container_is_slower() {
    let warm_up = Some(WarmUp { extra: 1.0, half_life: Millis(1e12) });
    let runtime = Runtime { start_cpu: Some(Millis(2000.0)), warm_up, ..Runtime::default() };
    let pool = pool(1.0, [Function { runtime, ..function("a", constant(100.0)) }]);
    let score = play(&pool, &workload(&pool, 400_000.0, &[&[0.001]]), Fixed(vec![(0, 0.125)]));
    // The start takes its CPU's time, and the half of the run that is CPU takes twice as long.
    assert_near(score.functions[0].p99.unwrap().0, 2150.0, 1e-4);
}

#[test]
fn the_nodes_own_work_delays_as_many_requests_as_meet_it() {
    let brief =
        Function { cpu_fraction: 1.0, objective: Millis(0.1001), ..function("a", constant(0.1)) };
    // This one keeps the other core busy.
    let endless = Function { cpu_fraction: 1.0, ..function("b", constant(10_000.0)) };
    let pool = Pool { system_cpu: Cores(0.13), ..pool(2.0, [brief, endless]) };
    let score = play(
        &pool,
        &workload(&pool, 20_000.0, &[&[2.0, 0.5]]),
        Fixed(vec![(2, 0.125), (1, 0.125)]),
    );
    assert_near(score.functions[0].attainment.unwrap(), (-0.13_f64).exp(), 0.01);
}
