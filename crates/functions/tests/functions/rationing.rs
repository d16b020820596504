//! Who gives way when the pool is short.

use tailfit_core::Cores;
use tailfit_functions::rivals::{Knative, Queueing, QueueingSettings};
use tailfit_functions::*;

use crate::support::*;

/// On four cores, the three need 0.5, 2 and 2.5.
fn short(priorities: [i32; 3], rationed: bool) -> Score {
    let one = |(name, priority): (&str, i32)| Function {
        cpu_fraction: 1.0,
        priority,
        ..function(name, exponential(100.0))
    };
    let pool = pool(
        4.0,
        Vec::from_iter(["small", "middle", "large"].into_iter().zip(priorities).map(one)),
    );
    let (workload, scaler) = (
        workload(&pool, 900.0, &[&[5.0, 20.0, 25.0]]),
        Queueing::new(0.005, QueueingSettings { on_demand: true, ..Default::default() }),
    );
    if rationed {
        play(&pool, &workload, Rationed::new(scaler, &pool))
    } else {
        play(&pool, &workload, scaler)
    }
}

fn in_time(score: &Score) -> Vec<bool> {
    score.functions.iter().map(|it| it.attainment > Some(0.85)).collect()
}

#[test]
fn the_largest_function_gives_way_unless_its_priority_is_higher() {
    assert_eq!(in_time(&short([0; 3], true)), [true, true, false]);
    assert_eq!(in_time(&short([0, 0, 1], true)), [true, false, true]);
    assert!(short([0; 3], false).attainment() < 0.4);
}

#[test]
fn a_function_of_the_lowest_priority_is_never_starved() {
    let score = short([-1, 5, 5], true);
    assert!(in_time(&score)[0], "{score:?}");
    // Its one container keeps working, beside two higher priorities that need three of the four cores.
    assert!(short([0, -1, 5], true).functions[1].cpu > Cores(0.5));
}

#[test]
fn requests_go_by_priority_once_each_function_has_its_guaranteed_share() {
    let ranked = |(name, priority)| Function { priority, ..function(name, constant(100.0)) };
    let pool = pool(3.0, [("low", 0), ("high", 1), ("idle", 1)].map(ranked));
    let least = Vec::from_iter(pool.functions.iter().map(Setting::least));
    let desired =
        least.iter().zip([100, 100, 1]).map(|(it, containers)| Setting { containers, ..*it });
    let allowed = shield(&pool, &least, &Vec::from_iter(desired));
    assert_eq!(Vec::from_iter(allowed.iter().map(|it| it.containers)), [4, 19, 1]);
}

#[test]
fn an_ample_pool_is_left_as_it_is() {
    let pool = pool(16.0, ["a", "b"].map(|it| function(it, exponential(100.0))));
    let workload = workload(&pool, 300.0, &[&[5.0, 20.0], &[20.0, 5.0]]);
    let scaler = || Knative::new(0.7, 1);
    assert_eq!(
        play(&pool, &workload, Rationed::new(scaler(), &pool)),
        play(&pool, &workload, scaler())
    );
}
