//! The shield keeps every setting within the bounds and the pool.

use tailfit_core::{Cores, Mebibytes, Millis, hash};
use tailfit_functions::*;

use crate::support::*;

fn crowded() -> Pool {
    let bounded = Function {
        containers: [2, 5],
        cpu: [Cores(0.25), Cores(0.5)],
        ..function("c", exponential(50.0))
    };
    let functions = [function("a", exponential(100.0)), function("b", exponential(300.0)), bounded];
    Pool { nodes: 2, node_memory: Mebibytes(1024.0), ..pool(1.5, functions) }
}

/// Asks for random settings, and checks the settings that the shield last allowed.
struct RandomController(Pool, u64);

impl Controller for RandomController {
    fn period(&self) -> Millis {
        Millis(700.0)
    }

    fn decide(&mut self, observations: &[Observation<'_>]) -> Vec<Setting> {
        let total = |of: fn(&Setting) -> f64| -> f64 {
            observations.iter().map(|it| of(&it.setting) * f64::from(it.setting.containers)).sum()
        };
        assert!(
            total(|it| it.cpu.0) <= self.0.cpu().0 + 1e-6
                && total(|it| it.memory.0) <= self.0.memory().0 + 1e-6
        );
        let random_setting =
            |&Observation { function, setting, containers, .. }: &Observation<'_>| {
                assert!(
                    (function.containers[0]..=function.containers[1]).contains(&setting.containers)
                );
                assert!((function.cpu[0]..=function.cpu[1]).contains(&setting.cpu));
                assert!(setting.memory >= function.memory && containers <= function.containers[1]);
                let mut draw = |most: f64| {
                    self.1 = hash::mix(self.1, 0);
                    if self.1.is_multiple_of(50) {
                        f64::NAN
                    } else {
                        most * (1.2 * hash::unit(self.1) - 0.2)
                    }
                };
                let (containers, on_demand) = (draw(14.0) as u32, draw(1.0) > 0.5);
                Setting {
                    containers,
                    on_demand,
                    ceiling: Some(draw(20.0) as u32),
                    keep_alive: Millis(draw(3000.0)),
                    cpu: Cores(draw(1.3)),
                    memory: Mebibytes(draw(400.0)),
                }
            };
        observations.iter().map(random_setting).collect()
    }
}

#[test]
fn no_request_exceeds_a_bound_or_the_pool() {
    let pool = crowded();
    let workload = workload(&pool, 3000.0, &[&[10.0, 5.0, 10.0]]);
    let score = play(&pool, &workload, RandomController(pool.clone(), 0));
    assert!((2.9..=3.000_001).contains(&score.peak_requested.0), "{score:?}");
}

#[test]
fn room_is_shared_evenly_and_a_cut_makes_room_at_once() {
    let pool = crowded();
    let least: Vec<Setting> = pool.functions.iter().map(Setting::least).collect();
    let counts = |present: &[Setting], counts: [u32; 3]| {
        let desired =
            least.iter().zip(counts).map(|(it, containers)| Setting { containers, ..*it });
        let allowed = shield(&pool, present, &Vec::from_iter(desired));
        (Vec::from_iter(allowed.iter().map(|it| it.containers)), allowed)
    };
    let (first, full) = counts(&least, [100, 100, 2]);
    assert_eq!(first, [7, 7, 2]);
    assert_eq!(counts(&full, [100, 0, 2]).0, [13, 0, 2]);
}

#[test]
fn a_pool_that_cannot_hold_its_functions_says_why() {
    let fault = |change: fn(&mut Pool)| {
        let mut pool = crowded();
        change(&mut pool);
        pool.check().unwrap_err().to_string()
    };
    assert_eq!(
        fault(|it| it.functions[2].containers = [6, 5]),
        "the bounds of c allow no container"
    );
    assert_eq!(
        fault(|it| it.functions[0].memory = Mebibytes(2000.0)),
        "one container of a is larger than a node"
    );
    assert_eq!(
        fault(|it| it.node_cpu = Cores(0.3)),
        "the functions need at least 750m CPU, and the pool has 600m"
    );
    assert_eq!(
        fault(|it| it.node_memory = Mebibytes(200.0)),
        "the functions need at least 512 MiB, and the pool has 400"
    );
}

#[test]
fn an_exact_fit_is_a_fit() {
    let tenth = |name| Function { cpu: [Cores(0.1); 2], ..function(name, exponential(50.0)) };
    assert_eq!(pool(0.3, ["a", "b", "c"].map(tenth)).check(), Ok(()));
}
