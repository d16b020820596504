//! The shared policy against rivals that are tuned, with hindsight, to its attainment and to its cost.

use anyhow::{Context, Result};
use rayon::prelude::*;
use tailfit_core::hash;
use tailfit_functions::agents::{Agents, Policy, Thrift};
use tailfit_functions::comparison::{self, Candidate, Family, by_thrift};
use tailfit_functions::{Pool, Rationed};

use super::{Azure, SEEDS, Summary, TRAINED_ON, cells, mean, play};
use crate::print_header;

const HALVINGS: usize = 7;
/// A rival may cost this much more, and still count as costing the same.
const SAME_COST: f64 = 1.005;

pub fn run(azure: &Azure<'_>) -> Result<()> {
    let (policies, is_new) = (azure.shared_policies()?, |name: &str| !TRAINED_ON.contains(&name));
    for (title, pool) in [
        ("The five functions that it was trained on", azure.five()?),
        ("The fifteen others", azure.pool(is_new, true)?),
        ("The fifteen others, as Deployments", azure.pool(is_new, false)?),
    ] {
        println!("\n{title}, on {} cores:", pool.cpu().0);
        print_header(&[
            "Controller",
            "Cores",
            "Missed, %",
            "Our saving",
            "Its misses at the same cost, %",
            "Ours over those",
        ]);
        let key = format!("functions: rivals, {title}");
        let rows: Vec<String> = azure.store.value(&key, || rows(azure, &pool, &policies))?;
        rows.iter().for_each(|row| println!("{row}"));
    }
    Ok(())
}

fn rows(azure: &Azure<'_>, pool: &Pool, policies: &[Policy]) -> Result<Vec<String>> {
    let scored = |candidate: &(dyn Fn(u64) -> Candidate + Sync)| -> Result<Vec<Summary>> {
        SEEDS.par_iter().map(|seed| play(pool, &azure.test, candidate(*seed), *seed)).collect()
    };
    let agents = |seed: u64, thrift| Agents::new(&policies[seed as usize], pool, thrift);
    let ours = scored(&|seed| {
        (Box::new(Rationed::new(agents(seed, Thrift::USUAL), pool)), String::new())
    })?;
    let rivals = [
        ("ensure", comparison::ensure(pool)),
        ("knative", comparison::knative()),
        ("queueing", comparison::queueing(pool)),
        (
            "its advice alone",
            by_thrift(pool, Thrift(*Thrift::RANGE.end()), |thrift| {
                Agents::advice_alone(pool, thrift)
            }),
        ),
    ];
    let mut rows = vec![format!("| **ma-ppo** | {} | | | |", cells(&ours))];
    let (cores, missed) = (mean(&ours, |it| it.cores), mean(&ours, |it| it.missed));
    for (name, families) in &rivals {
        let mut tried = search(azure, pool, families, |it| it.missed <= missed)?;
        tried.extend(search(azure, pool, families, |it| it.cores > cores * SAME_COST)?);
        let best = |is_allowed: &dyn Fn(&Summary) -> bool, by: fn(&Summary) -> f64| {
            let allowed = tried.iter().filter(|(_, it)| is_allowed(it));
            let least = allowed.min_by(|a, b| by(&a.1).total_cmp(&by(&b.1)));
            least.map(|&((family, knob), _)| scored(&|_| families[family](knob))).transpose()
        };
        let as_good = match best(&|it| it.missed <= missed, |it| it.cores)? {
            Some(runs) => runs,
            None => best(&|_| true, |it| it.missed)?.context("nothing was tried")?,
        };
        let as_cheap = best(&|it| it.cores <= cores * SAME_COST, |it| it.missed)?
            .map(|runs| mean(&runs, |it| it.missed));
        let theirs = mean(&as_good, |it| it.cores);
        let at_cost = as_cheap
            .map_or("none is as cheap | ".into(), |it| format!("{it:.2} | {:.2}", missed / it));
        let saving = 100.0 * (1.0 - cores / theirs);
        rows.push(format!("| {name} | {} | {saving:.1}% | {at_cost} |", cells(&as_good)));
    }
    Ok(rows)
}

/// A family, and its knob.
type Place = (usize, f64);

/// Bisects each family for the first setting that `is_past`, on other random arrivals than the scored runs.
fn search(
    azure: &Azure<'_>,
    pool: &Pool,
    families: &[Family<'_>],
    is_past: impl Fn(&Summary) -> bool + Sync,
) -> Result<Vec<(Place, Summary)>> {
    let halve = |(number, family): (usize, &Family<'_>)| {
        let (mut ends, mut tried) = ([0.0, 1.0], Vec::new());
        for _ in 0..HALVINGS {
            let knob = (ends[0] + ends[1]) / 2.0;
            let candidate = family(knob);
            let key = format!("functions: {pool:?} {}", candidate.1);
            let play = || play(pool, &azure.test, candidate, hash::text("tuning"));
            let figures: Summary = azure.store.value(&key, play)?;
            ends[usize::from(is_past(&figures))] = knob;
            tried.push(((number, knob), figures));
        }
        Ok(tried)
    };
    Ok(families.par_iter().enumerate().map(halve).collect::<Result<Vec<_>>>()?.concat())
}
