//! Pools that are smaller than the peak demand, under the shared policy and under rivals that are tuned to miss least.

use anyhow::{Context, Result};
use rayon::prelude::*;
use tailfit_core::{hash, stats};
use tailfit_functions::agents::{Agents, Policy, Thrift};
use tailfit_functions::comparison::{self, Candidate, Family};
use tailfit_functions::rivals::{Queueing, QueueingSettings};
use tailfit_functions::{Pool, Rationed};

use super::{Azure, SEEDS, SHORT_POOLS, Summary, TRAINED_ON, cells, mean, play};
use crate::print_header;

/// The settings of each family that are tried, from the cheapest to the safest.
const KNOBS: [f64; 4] = [0.0, 0.15, 0.35, 0.6];

pub fn run(azure: &Azure<'_>) -> Result<()> {
    let policies = azure.shared_policies()?;
    for headroom in SHORT_POOLS {
        let pool =
            azure.pool(|name| !TRAINED_ON.contains(&name), true)?.sized_for(&azure.whole, headroom);
        println!(
            "\nThe fifteen others, at {headroom} times their peak, on {} cores:",
            pool.cpu().0
        );
        report(azure, &pool, &policies)?;
    }
    Ok(())
}

fn report(azure: &Azure<'_>, pool: &Pool, policies: &[Policy]) -> Result<()> {
    let scored =
        |name: &str, candidate: &(dyn Fn(u64) -> Candidate + Sync)| -> Result<Vec<Summary>> {
            let one = |seed: &u64| {
                let key = format!("functions: short, {} cores, {name}, {seed}", pool.cpu().0);
                azure.store.value(&key, || play(pool, &azure.test, candidate(*seed), *seed))
            };
            SEEDS.par_iter().map(one).collect()
        };
    let agents = |seed: u64| Agents::new(&policies[seed as usize], pool, Thrift::USUAL);
    let ours =
        scored("ma-ppo", &|seed| (Box::new(Rationed::new(agents(seed), pool)), String::new()))?;
    print_header(&[
        "Controller",
        "Cores",
        "Missed, %",
        "Ours over that",
        "Missed of all requests, %",
        "Setting",
    ]);
    let row = |name: &str, runs: &[Summary], setting: &str| {
        let ratio = mean(&ours, |it| it.missed) / mean(runs, |it| it.missed);
        let of_all = stats::mean(runs.iter().map(|it| it.missed_of_all));
        println!("| {name} | {} | {ratio:.2} | {of_all:.1} | {setting} |", cells(runs));
    };
    row("ma-ppo", &ours, "");
    let rivals = [
        ("ensure", comparison::ensure(pool)),
        ("knative", comparison::knative()),
        ("queueing", comparison::queueing(pool)),
    ];
    for (name, families) in &rivals {
        let (family, knob) = fewest_misses(azure, pool, families)?;
        row(name, &scored(name, &|_| families[family](knob))?, &families[family](knob).1);
    }
    row(
        "ma-ppo without rationing",
        &scored("unrationed", &|seed| (Box::new(agents(seed)), String::new()))?,
        "",
    );
    let queueing = || {
        Queueing::new(
            0.005,
            QueueingSettings { on_demand: true, keeps_one: true, ..Default::default() },
        )
    };
    let rationed = scored("rationed queueing", &|_| {
        (Box::new(Rationed::new(queueing(), pool)), String::new())
    })?;
    row(
        "queueing with rationing",
        &rationed,
        "may miss 0.005, least shares, more on demand, never zero",
    );
    Ok(())
}

/// The family and the knob that miss least on the test hours, with other random arrivals than the scored runs.
fn fewest_misses(azure: &Azure<'_>, pool: &Pool, families: &[Family<'_>]) -> Result<(usize, f64)> {
    let places =
        Vec::from_iter((0..families.len()).flat_map(|family| KNOBS.map(|knob| (family, knob))));
    let tried = |&(family, knob): &(usize, f64)| {
        let candidate = families[family](knob);
        let key = format!("functions: short, {} cores, tuning {}", pool.cpu().0, candidate.1);
        let figures: Summary =
            azure.store.value(&key, || play(pool, &azure.test, candidate, hash::text("tuning")))?;
        Ok(((family, knob), figures.missed))
    };
    let all = places.par_iter().map(tried).collect::<Result<Vec<_>>>()?;
    Ok(all.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).context("nothing was tried")?.0)
}
