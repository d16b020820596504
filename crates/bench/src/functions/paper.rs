//! The comparison that MA-PPO's authors made.

use anyhow::Result;
use tailfit_core::stats;
use tailfit_functions::agents::{Method, Reward};
use tailfit_functions::rivals::Ensure;

use super::{Azure, SEEDS, Summary, Trained, cells, new_comparison};
use crate::{print_header, spread};

const METHODS: [Method; 3] = [Method::Ppo, Method::MaPpo, Method::Shared];
const WEIGHT_ROUNDS: usize = 100;
const ALPHAS: [f64; 4] = [0.1, 0.3, 0.6, 0.9];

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
        let ratio = |(own, alone): (&Summary, &Summary)| {
            stats::mean(own.p99_ms.iter().zip(&alone.p99_ms).map(|(own, alone)| own / alone))
        };
        let ratios = spread(runs.iter().zip(&isolated).map(ratio), 2);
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
