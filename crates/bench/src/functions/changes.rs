//! Cases that the paper leaves open: many more functions, a new function, and a function whose metrics are missing.

use anyhow::Result;
use rayon::prelude::*;
use tailfit_core::{Cores, FunctionConfig, LoadProfile, Rps, stats};
use tailfit_functions::agents::{Agents, Method, Policy, Thrift, TrainingConfig};
use tailfit_functions::{
    Blackout, Controller, Function, Observation, Pool, Reading, Score, Setting, replay,
};
use tailfit_inputs::read_workload;

use super::{Azure, HALF, SEEDS, Summary, cells, run_policy, sized, source};
use crate::solver::least_time;
use crate::{print_header, spread};

const MANY: usize = 50;
/// A pairing of long runs with high rates is scaled down to this many busy containers at its peak.
const MOST_BUSY: f64 = 100.0;
const NEW: &str = "trend_1";
const ROUNDS: usize = 40;
/// A policy has converged once its loss stays within this factor of the best final loss.
const NEAR_BEST: f64 = 1.05;

pub fn run(azure: &Azure<'_>) -> Result<()> {
    let policies = azure.shared_policies()?;
    many(azure, &policies)?;
    new_function(azure, &policies)?;
    dead_agent(azure, &policies)
}

/// Each column of the day file, at up to three times of day, with the durations of another function.
fn synthetic(azure: &Azure<'_>) -> Result<(Pool, LoadProfile)> {
    let day = read_workload(&source(azure.data, "azure-invocations-day.csv"), &mut Vec::new())?;
    let (mut functions, mut rates) = (Vec::new(), Vec::new());
    for number in 0..MANY {
        let (turn, column) = (number / day.columns.len(), number % day.columns.len());
        let model = &azure.functions[(7 * number + turn) % azure.functions.len()];
        let from = HALF * 2.0 * turn as f64;
        let mut own = day.only(column).part(from, from + HALF);
        own.scale((MOST_BUSY / Function::new(model, true)?.busy_at(own.peak())).min(1.0));
        functions.push(FunctionConfig { name: format!("synthetic_{number}"), ..model.clone() });
        rates.push(own);
    }
    let starts = rates[0].rows.iter().map(|(start, _)| *start);
    let rows = starts.map(|start| (start, rates.iter().map(|it| it.total_at(start)).collect()));
    let columns = functions.iter().map(|it| it.name.clone()).collect();
    let workload = LoadProfile { columns, rows: rows.collect(), end: HALF };
    Ok((sized(functions, &workload, true)?, workload))
}

fn many(azure: &Azure<'_>, policies: &[Policy]) -> Result<()> {
    let (five, (fifty, synthetic)) = (azure.five()?, synthetic(azure)?);
    print_header(&["Functions", "Cores", "Missed, %"]);
    for (title, pool, workload) in
        [("5, as trained", &five, &azure.test), ("50, synthetic", &fifty, &synthetic)]
    {
        let play =
            |seed: &u64| Ok(run_policy(pool, workload, &policies[*seed as usize], *seed)?.into());
        let runs: Vec<Summary> = SEEDS.par_iter().map(play).collect::<Result<_>>()?;
        println!("| {title} | {} |", cells(&runs));
    }
    print_header(&["Functions", "A decision, ms", "For each function, µs"]);
    for count in [5, 50, 500] {
        let copy =
            |(number, it): (usize, &Function)| Function { name: number.to_string(), ..it.clone() };
        let functions: Vec<Function> =
            five.functions.iter().cycle().take(count).enumerate().map(copy).collect();
        let reading = Some(Reading { rate: Rps(4.0), used: Cores(0.5), ..Reading::default() });
        let observation = |function| {
            let setting = Setting::least(function);
            Observation { function, setting, containers: 2, ready: 2, reading }
        };
        let observations = Vec::from_iter(functions.iter().map(observation));
        let mut agents = Agents::new(&policies[0], &five, Thrift::USUAL);
        let time = least_time(20, || drop(agents.decide(&observations))).0;
        println!("| {count} | {time:.3} | {:.1} |", 1000.0 * time / count as f64);
    }
    Ok(())
}

fn new_function(azure: &Azure<'_>, policies: &[Policy]) -> Result<()> {
    let pool = azure.pool(|name| name == NEW, true)?;
    // The steps taken, and the cost plus the misses at the usual thrift's price.
    let curve = |method: Method, start: Option<&Policy>, seed: u64| -> Result<Vec<(u64, f64)>> {
        azure.store.value(&format!("functions: new {method:?} {} {seed}", start.is_some()), || {
            let usual = azure.config(&pool, method, seed);
            let rounds = if method == Method::Shared { ROUNDS } else { usual.rounds };
            let config = TrainingConfig { rounds, ..usual };
            let mut checkpoints = Vec::from_iter(start.cloned());
            let on_round = &mut |policy: &Policy, _| checkpoints.push(policy.clone());
            match start {
                Some(start) => config.continue_from(start.clone(), on_round),
                None => config.train(method, on_round),
            }?;
            let point = |it: &Policy| {
                let score = run_policy(&pool, &azure.test, it, seed)?;
                let loss = score.cpu().0 + (1.0 - score.attainment()) / Thrift::USUAL.0;
                Ok((it.steps - start.map_or(0, |it| it.steps), loss))
            };
            checkpoints.par_iter().step_by(config.rounds / ROUNDS).map(point).collect()
        })
    };
    let ways = [
        ("ma-ppo, by transfer", Method::Shared, true),
        ("ma-ppo, from scratch", Method::Shared, false),
        ("ppo, from scratch", Method::Ppo, false),
    ];
    let mut all = Vec::new();
    for (_, method, transfers) in ways {
        let starts = SEEDS.iter().zip(policies);
        let curves = starts.map(|(seed, it)| curve(method, transfers.then_some(it), *seed));
        all.push(curves.collect::<Result<Vec<_>>>()?);
    }
    let last = |curves: &[Vec<(u64, f64)>]| {
        Vec::from_iter(curves.iter().filter_map(|it| Some(it.last()?.1)))
    };
    let best = all.iter().map(|it| stats::mean(last(it))).fold(f64::INFINITY, f64::min);
    print_header(&["A new function", "First loss", "Last loss", "Steps to converge, by seed"]);
    for ((title, ..), curves) in ways.iter().zip(&all) {
        let settled = |curve: &Vec<(u64, f64)>| {
            let first = curve.iter().rev().take_while(|(_, loss)| *loss <= best * NEAR_BEST).last();
            first.map_or("never".into(), |(steps, _)| steps.to_string())
        };
        let steps = Vec::from_iter(curves.iter().map(settled)).join(", ");
        let first = spread(curves.iter().map(|it| it[0].1), 2);
        println!("| {title} | {first} | {} | {steps} |", spread(last(curves), 2));
    }
    Ok(())
}

/// Each function in turn has no metrics for the middle half of the test.
fn dead_agent(azure: &Azure<'_>, policies: &[Policy]) -> Result<()> {
    let (pool, during) = (azure.five()?, HALF * 0.25..HALF * 0.75);
    let play = |seed: u64, blackouts: &[Blackout]| {
        let mut agents = Agents::new(&policies[seed as usize], &pool, Thrift::USUAL);
        replay(&pool, &azure.test, &mut agents, blackouts, seed)
    };
    let missed = |score: &Score, dead: usize| {
        let of = |is_dead: bool| {
            let chosen =
                score.functions.iter().enumerate().filter(|(at, _)| (*at == dead) == is_dead);
            100.0 * (1.0 - stats::mean(chosen.filter_map(|(_, it)| it.attainment)))
        };
        [of(true), of(false)]
    };
    let (mut usual, mut blind) = (Vec::new(), Vec::new());
    for seed in SEEDS {
        let seeing = play(seed, &[])?;
        let (mut own_usual, mut own_blind) = (Vec::new(), Vec::new());
        for (dead, function) in pool.functions.iter().enumerate() {
            let blackout = Blackout { function: function.name.clone(), during: during.clone() };
            own_blind.push(missed(&play(seed, &[blackout])?, dead));
            own_usual.push(missed(&seeing, dead));
        }
        let mean = |all: &[[f64; 2]]| [0, 1].map(|at| stats::mean(all.iter().map(|it| it[at])));
        usual.push(mean(&own_usual));
        blind.push(mean(&own_blind));
    }
    print_header(&["Missed, %", "That function", "The others"]);
    for (title, runs) in [("With its metrics", usual), ("Without, for two hours", blind)] {
        let [own, others] = [0, 1].map(|at| spread(runs.iter().map(|it| it[at]), 2));
        println!("| {title} | {own} | {others} |");
    }
    Ok(())
}
