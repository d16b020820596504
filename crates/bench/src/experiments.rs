//! The experiments of GRAF's paper, on the twin.

use anyhow::Result;
use tailfit_core::control::SCRAPE;
use tailfit_core::progress::Silent;
use tailfit_core::{Millis, Objective, Rps};
use tailfit_replay::{Rival, Scenario, Score};
use tailfit_services::bindings::Policy;
use tailfit_services::control::Options;

use crate::apps::{BenchApp, Data};
use crate::replay_runner::{APPS, Case, ReplayRunner};
use crate::store::Store;
use crate::table::print_header_with;

/// The point of the timeline at which the surge comes, and how many points after it are shown.
const STEP: usize = 20;
const SHOWN: usize = 6;
/// Live samples, and the seconds that each takes: GRAF's, and ours on the real cluster.
const CAMPAIGNS: [(&str, f64, f64); 2] = [("GRAF", 50_000.0, 15.0), ("tailfit", 100.0, 23.0)];

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let runner = ReplayRunner { data, store };
    cascade(&runner)?;
    for bench in [data.boutique()?, data.hotel()?] {
        surface(&bench, store)?;
    }
    break_even(&runner)?;
    let bench = data.social_network()?;
    let plan = bench.plan(store, &bench.objective, bench.rate, 0)?;
    let (objective, rate, total) = (&bench.objective, bench.rate, plan.allocation.total().0);
    let pods: u32 = plan.allocation.iter().map(|(_, pods)| pods.replicas).sum();
    let (services, verified) = (plan.allocation.iter().count(), plan.verified[0].latency);
    println!(
        "\nSocial Network, {objective} at {rate}: {total:.2} cores in {pods} pods of {services} services, verified at {verified}."
    );
    Ok(())
}

/// Each service's calls after the step, as a multiple of those before it.
fn cascade(runner: &ReplayRunner<'_>) -> Result<()> {
    let case = Case { scenario: Some(Scenario::Surge), ..Case::plain(APPS[0], "diurnal") };
    let (threshold, app) = (runner.threshold(case)?, runner.data.boutique_recording()?.0.app);
    let scores: [Score; 2] = runner.with(case, |replay| {
        Ok([replay.hpas_at(threshold), replay.tailfit(Options::default())]
            .map(|it| replay.score(&it, 0, &Silent)))
    })?;
    let ends = (1..=SHOWN).map(|point| format!("{} s", SCRAPE.seconds() * point as f64));
    print_header_with(&["Calls to", "Under"], ends);
    let visits = app.visits();
    for (id, service) in app.services.iter().enumerate().filter(|(id, _)| visits[*id] >= 0.5) {
        for (name, score) in ["hpa-tuned", "tailfit"].iter().zip(&scores) {
            let calls =
                Vec::from_iter(score.timeline[..STEP + SHOWN].iter().map(|it| it.calls[id]));
            let before = calls[..STEP].iter().copied().sum::<Rps>() / STEP as f64;
            let after =
                Vec::from_iter(calls[STEP..].iter().map(|it| format!("{:.1}", *it / before)));
            println!("| {} | {name} | {} |", service.name, after.join(" | "));
        }
    }
    Ok(())
}

/// The cores of a plan, by objective and by load.
fn surface(bench: &BenchApp, store: &Store) -> Result<()> {
    let (limits, rates) = ([200.0, 300.0, 500.0].map(Millis), [50.0, 100.0, 200.0, 300.0].map(Rps));
    print_header_with(&[bench.name.as_str()], rates);
    for objective in limits.map(|limit| Objective { limit, ..bench.objective.clone() }) {
        let cores = |rate: &Rps| {
            let key = format!("cores of {}, {objective}, {rate}", bench.name);
            let cores: f64 = store.value(&key, || {
                Ok(bench.plan(store, &objective, *rate, 0)?.allocation.total().0)
            })?;
            Ok(format!("{cores:.2}"))
        };
        let cells: Vec<String> = rates.iter().map(cores).collect::<Result<_>>()?;
        println!("| {objective} | {} |", cells.join(" | "));
    }
    Ok(())
}

/// The cost of sampling is a staging copy of what `hpa-tuned` runs, plus as much CPU again for the load
/// generator.
fn break_even(runner: &ReplayRunner<'_>) -> Result<()> {
    let titles = ["Cores saved", "Samples", "Hours", "Cost", "Days to pay for itself"];
    print_header_with(&["Application"], titles);
    for app in APPS {
        let case = Case::plain(app, "diurnal");
        let (ours, theirs) = (runner.tailfit(case)?, runner.rival(case, Rival::HpaTuned)?);
        for (name, samples, seconds) in CAMPAIGNS {
            let (hours, saved) = (samples * seconds / 3600.0, theirs.cores - ours.cores);
            let core_hours = 2.0 * theirs.cores * hours;
            let (cost, days) =
                (core_hours * Policy::default().core_hour_price, core_hours / saved / 24.0);
            println!(
                "| {app} | {saved:.2} | {samples}, as {name} | {hours:.1} | ${cost:.2} | {days:.1} |"
            );
        }
    }
    Ok(())
}
