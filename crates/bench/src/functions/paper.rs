//! The comparison that MA-PPO's authors made.

use anyhow::Result;
use tailfit_core::stats;
use tailfit_functions::Pool;
use tailfit_functions::agents::{Method, Reward, TrainingConfig};
use tailfit_functions::rivals::Ensure;

use super::{Azure, SEEDS, SHORT_POOLS, Summary, Trained, cells, new_comparison, run_policy};
use crate::{print_header, spread};

const METHODS: [Method; 3] = [Method::Ppo, Method::MaPpo, Method::Shared];
const WEIGHT_ROUNDS: usize = 100;
const ALPHAS: [f64; 4] = [0.1, 0.3, 0.6, 0.9];

/// In the short pools, each method trains for this many rounds with this many seeds.
const SHORT_ROUNDS: usize = 150;
const SHORT_SEEDS: usize = 3;

/// The mean over functions of one run's p99 over another's.
fn p99_ratio((own, alone): (&Summary, &Summary)) -> f64 {
    stats::mean(own.p99_ms.iter().zip(&alone.p99_ms).map(|(own, alone)| own / alone))
}

/// The paper's methods are trained in the short pool itself.
pub fn short(azure: &Azure<'_>) -> Result<()> {
    let (seeds, shared) = (&SEEDS[..SHORT_SEEDS], azure.shared_policies()?);
    for headroom in SHORT_POOLS {
        let pool = &azure.five()?.sized_for(&azure.whole, headroom);
        let train = |pool: &Pool, method, seed| {
            TrainingConfig { rounds: SHORT_ROUNDS, ..azure.config(pool, method, seed) }
                .train(method, &mut |_, _| {})
        };
        let runs = |name: &str| -> Result<Vec<Summary>> {
            let play = |seed: u64| {
                let comparison = new_comparison(pool, &azure.test, seed);
                Ok(Summary::from(match METHODS.into_iter().find(|it| it.name() == name) {
                    Some(Method::Shared) => {
                        run_policy(pool, &azure.test, &shared[seed as usize], seed)?
                    }
                    Some(method) => {
                        run_policy(pool, &azure.test, &train(pool, method, seed)?, seed)?
                    }
                    None => comparison.run_isolated(|alone| train(alone, Method::Ppo, seed))?.score,
                }))
            };
            let key = |seed| format!("functions: paper, {headroom}, {name}, {seed}");
            seeds.iter().map(|seed| azure.store.value(&key(seed), || play(*seed))).collect()
        };
        println!("\nAt {headroom} times the peak, on {} cores:", pool.cpu().0);
        print_header(&["Controller", "Cores", "Missed, %", "p99 over isolated's"]);
        let isolated = runs("isolated")?;
        for name in ["isolated"].into_iter().chain(METHODS.map(Method::name)) {
            let own = runs(name)?;
            println!(
                "| {name} | {} | {} |",
                cells(&own),
                spread(own.iter().zip(&isolated).map(p99_ratio), 2)
            );
        }
    }
    Ok(())
}

fn finals(trained: &[Trained]) -> Vec<Summary> {
    trained.iter().filter_map(|it| Some(it.curve.last()?.1.clone())).collect()
}

pub fn run(azure: &Azure<'_>) -> Result<()> {
    let pool = azure.five()?;
    let (mut isolated, mut ensure) = (Vec::new(), Vec::new());
    for seed in SEEDS {
        let comparison = new_comparison(&pool, &azure.test, seed);
        isolated.push(azure.store.value(&format!("functions: isolated, seed {seed}"), || {
            let outcome = comparison.run_isolated(|alone| {
                azure.config(alone, Method::Ppo, seed).train(Method::Ppo, &mut |_, _| {})
            })?;
            Ok(Summary::from(outcome.score))
        })?);
        let published = Ensure::published(pool.cpu());
        ensure.push(comparison.run((Box::new(published), String::new()))?.score.into());
    }
    let row = |name: &str, runs: &[Summary]| {
        let ratios = spread(runs.iter().zip(&isolated).map(p99_ratio), 2);
        println!("| {name} | {} | {ratios} |", cells(runs));
    };
    print_header(&["Controller", "Cores", "Missed, %", "p99 over isolated's"]);
    row("ensure, as published", &ensure);
    row("isolated", &isolated);
    let train = |method| SEEDS.iter().map(|seed| azure.usual(method, *seed)).collect();
    let all = METHODS.into_iter().map(train).collect::<Result<Vec<Vec<_>>>>()?;
    METHODS.iter().zip(&all).for_each(|(method, runs)| row(method.name(), &finals(runs)));

    let title = "Cores, and missed in %, after";
    print_header(&[title, "10%", "20%", "40%", "70%", "100%", "Steps", "Seconds"]);
    for (method, runs) in METHODS.iter().zip(&all) {
        let point = |at: usize| {
            let cores = stats::mean(runs.iter().map(|it| it.curve[at].1.cores));
            format!("{cores:.1}, {}", spread(runs.iter().map(|it| it.curve[at].1.missed), 1))
        };
        let (steps, seconds) = (runs[0].curve[9].0, spread(runs.iter().map(|it| it.seconds), 0));
        let points = [0, 1, 3, 6, 9].map(point).join(" | ");
        println!("| {} | {points} | {steps} | {seconds} |", method.name());
    }

    print_header(&["α, β", "Cores", "Missed, %", "p99 over isolated's"]);
    for alpha in ALPHAS {
        let preservation = (10.0 - 10.0 * alpha) / 10.0;
        let reward = Reward { utilization: alpha, preservation, ..Reward::default() };
        let train = |seed| azure.trained(Method::MaPpo, reward, WEIGHT_ROUNDS, seed);
        let runs = SEEDS.into_iter().map(train).collect::<Result<Vec<_>>>()?;
        row(&format!("{alpha}, {preservation}"), &finals(&runs));
    }
    Ok(())
}
