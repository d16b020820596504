//! Agents' rewards and observations, and what they learn.

use std::sync::LazyLock;

use tailfit_core::{LoadProfile, Millis};
use tailfit_functions::agents::*;
use tailfit_functions::ppo::Environment;
use tailfit_functions::*;

use crate::support::*;

const STAY: usize = 0;
const MORE_CONTAINERS: usize = 1;
const FEWER_CONTAINERS: usize = 2;
const LESS_MEMORY: usize = 6;

fn pool_with_means(means: &[f64]) -> Pool {
    let functions = means.iter().map(|mean| function(&format!("f{mean}"), exponential(*mean)));
    pool(2.0 * means.len() as f64, Vec::from_iter(functions))
}

/// Each function's load rises and falls, from half a busy container to three.
fn waves(pool: &Pool) -> LoadProfile {
    let rate = |minute: usize, (at, function): (usize, &Function)| {
        (1.75 + 1.25 * (minute as f64 / 2.0 + 2.0 * at as f64).sin())
            / function.durations.mean().seconds()
    };
    let row = |minute| pool.functions.iter().enumerate().map(|it| rate(minute, it)).collect();
    let rows: Vec<Vec<f64>> = (0..60).map(row).collect();
    workload(pool, 60.0, &Vec::from_iter(rows.iter().map(Vec::as_slice)))
}

static SHARED: LazyLock<Agents> = LazyLock::new(|| {
    let pool = pool_with_means(&[100.0, 250.0, 600.0]);
    let workload = waves(&pool);
    let config = TrainingConfig {
        pool: &pool,
        workload: &workload,
        reward: Reward::default(),
        rounds: 20,
        seed: 0,
    };
    Agents::new(&config.train(Method::Shared, &mut |_, _| {}).unwrap(), &pool, Thrift::USUAL)
});

fn rewards(method: Method, steps: &[[usize; 2]]) -> Vec<f32> {
    let pool = pool_with_means(&[100.0, 250.0]);
    let (workload, only_penalty) =
        (waves(&pool), Reward { utilization: 0.0, preservation: 0.0, penalty: 1.0 });
    let mut environment = PoolEnvironment::new(&pool, &workload, method, only_penalty, 0);
    steps.iter().flat_map(|it| environment.step(it).0).collect()
}

#[test]
fn an_illegal_move_or_an_undoing_costs_the_agent_or_its_whole_team() {
    let steps = [[MORE_CONTAINERS, LESS_MEMORY], [FEWER_CONTAINERS, STAY], [STAY, STAY]];
    assert_eq!(rewards(Method::Ppo, &steps), [0.0, -1.0, -1.0, 0.0, 0.0, 0.0]);
    assert_eq!(rewards(Method::MaPpo, &steps), [-0.5, -0.5, -0.5, -0.5, 0.0, 0.0]);
}

#[test]
fn an_agent_sees_the_means_of_the_others_alone() {
    let pool = pool_with_means(&[100.0, 250.0, 600.0]);
    let workload = waves(&pool);
    let mut environment =
        PoolEnvironment::new(&pool, &workload, Method::MaPpo, Reward::default(), 0);
    environment.step(&[MORE_CONTAINERS, MORE_CONTAINERS, LESS_MEMORY]);
    let seen = environment.observations();
    assert_eq!((&seen[0][7..9], &seen[2][7..9]), (&[0.5, -0.5][..], &[1.0, 0.0][..]));
    assert_near(seen[0][9].into(), f64::from(seen[1][0] + seen[2][0]) / 2.0, 1e-6);
}

#[test]
fn one_policy_serves_more_functions_than_it_was_trained_on_and_others() {
    let pool = pool_with_means(&[80.0, 150.0, 200.0, 330.0, 450.0, 800.0]);
    let workload = waves(&pool);
    let learned = play(&pool, &workload, SHARED.clone());
    let [mean, ample] = [2, 16].map(|count| play(&pool, &workload, Fixed(vec![(count, 0.125); 6])));
    assert!(learned.attainment() > 0.95 && mean.attainment() < 0.7, "{learned:?}");
    assert!(learned.cpu() < ample.cpu() * 0.7, "{learned:?} {ample:?}");
}

#[test]
fn a_function_whose_metrics_vanish_is_kept_safe_and_the_rest_go_on() {
    let pool = pool_with_means(&[100.0, 250.0, 600.0]);
    let workload = waves(&pool);
    let blackout = Blackout { function: "f250".into(), during: Millis(600e3)..Millis(3000e3) };
    let blind = replay(&pool, &workload, &mut SHARED.clone(), &[blackout], 0).unwrap();
    let usual = play(&pool, &workload, SHARED.clone());
    assert_ne!(blind.functions[1], usual.functions[1]);
    for (blind, usual) in blind.functions.iter().zip(&usual.functions) {
        assert!(
            blind.attainment.unwrap() > usual.attainment.unwrap() - 0.01,
            "{blind:?} {usual:?}"
        );
    }
}
