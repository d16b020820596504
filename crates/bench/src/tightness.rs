//! How near plans come to the cheapest allocation that passes the same test.

use anyhow::{Context, Result};
use rayon::prelude::*;
use tailfit_core::{
    Allocation, Api, App, Cores, Millis, Pods, Rps, Service, Step, Visit, Work, hash,
};
use tailfit_services::check::Check;
use tailfit_services::{Limits, System};

use crate::store::Store;
use crate::subjects::{Data, Subject};

/// Keys the 20 minutes by which every allocation here is judged.
const TEST_SEED: u64 = 2024;
const CASES: [(f64, &str); 3] = [(50.0, "p95=150ms"), (120.0, "p95=150ms"), (100.0, "p99=300ms")];
const SMALL_POD: Cores = Cores(0.1);

pub fn run(data: &Data, store: &Store) -> Result<()> {
    crate::print_header(&[
        "Three services",
        "Pods",
        "Plan",
        "Passes",
        "Exhaustive search",
        "Plan over that",
    ]);
    for (pods, limits) in
        [("any size", Limits::DEFAULT), ("100m each", Limits::DEFAULT.with_size(SMALL_POD))]
    {
        for (rate, objective) in CASES {
            let system = System::new(three_services(), vec![Some(limits); 3]);
            let subject = Subject {
                name: format!("chain of {pods}"),
                system,
                objective: objective.parse()?,
                rate: Rps(rate),
            };
            let case = format!("{} at {}", subject.objective, subject.rate);
            let (planned, passes, best) = store
                .value(&format!("exhaustive {pods} {case}"), || {
                    compare(&subject, store, |check, plan| Ok(exhaustive(&subject, check, plan)))
                })?;
            println!(
                "| {case} | {pods} | {:.2} | {passes} | {:.2} | {:+.1}% |",
                planned.0,
                best.0,
                100.0 * (planned / best - 1.0)
            );
        }
    }

    let boutique = data.boutique()?;
    let (planned, passes, best) = store.value("uniform", || {
        compare(&boutique, store, |check, _| best_single_target(data, &boutique, check))
    })?;
    crate::print_header(&[
        "Boutique",
        "Plan",
        "Passes",
        "Best single utilisation target",
        "Saving",
    ]);
    let case = format!("{} at {}", boutique.objective, boutique.rate);
    println!(
        "| {case} | {:.2} | {passes} | {:.2} | {} |",
        planned.0,
        best.0,
        crate::percent(1.0 - planned / best)
    );
    Ok(())
}

/// The plan's CPU, whether it passes, and the rival's CPU.
fn compare(
    subject: &Subject,
    store: &Store,
    rival: impl Fn(&Check<'_>, &Allocation) -> Result<Cores>,
) -> Result<(Cores, bool, Cores)> {
    let plan = subject.plan(store, &subject.objective, subject.rate, 0)?.allocation;
    let check = Check::twenty_minutes(
        &subject.system,
        subject.rate,
        std::slice::from_ref(&subject.objective),
    )?;
    Ok((plan.total(), check.passes(&plan, TEST_SEED), rival(&check, &plan)?))
}

/// A front end calls a middle service, which calls a back end twice. Times are exponential.
fn three_services() -> App {
    let request = |index: u64| {
        let work = |part: u64, cpu: f64, wait: f64| {
            let draw = |which| -hash::unit(hash::mix(hash::mix(index, part), which)).ln();
            Step::Work(Work {
                cpu: Millis(cpu * draw(0)),
                wait: Millis(wait * draw(1)),
                ..Work::default()
            })
        };
        let visit = |service, steps| Visit { service, operation: "call".into(), steps };
        let back = |part| Step::call(Millis(1.0), visit(2, vec![work(part, 1.5, 5.0)]));
        let middle = Step::call(Millis(1.0), visit(1, vec![work(0, 6.0, 10.0), back(1), back(2)]));
        visit(0, vec![work(3, 1.0, 0.0), middle, work(4, 1.0, 0.0)])
    };
    App {
        services: ["front", "middle", "back"].map(Service::named).into(),
        apis: vec![Api::uniform("all", 1.0, (0..2000).map(request).collect())],
    }
}

/// The least total for which some division among the three services passes. Every division of the
/// next smaller total is tried and fails, and less CPU never helps, so nothing cheaper passes.
fn exhaustive(subject: &Subject, check: &Check<'_>, plan: &Allocation) -> Cores {
    let Subject { system, rate, .. } = subject;
    let limits = system.limits[0].unwrap_or(Limits::DEFAULT);
    let grain = if limits.min_cpu == limits.max_cpu { limits.max_cpu } else { Cores(0.01) };
    // Below its load, a service's queue grows until it drops requests.
    let least =
        [0, 1, 2].map(|id| (system.load(id, *rate).max(limits.min_cpu) / grain).floor() as i64);
    let planned =
        [0, 1, 2].map(|id| plan.0[id].map_or(0, |pods| (pods.total() / grain).round() as i64));
    let any_passes = |total: i64| {
        let with_first =
            |a: i64| (least[1]..=total - a - least[2]).map(move |b| [a, b, total - a - b]);
        let mut divisions: Vec<[i64; 3]> = (least[0]..=total).flat_map(with_first).collect();
        divisions.sort_by_key(|division| {
            division.iter().zip(planned).map(|(a, b)| (a - b).pow(2)).sum::<i64>()
        });
        divisions.into_iter().par_bridge().any(|division| {
            check.passes(
                &system.allocate(|id, limits| limits.round_up(grain * division[id] as f64)),
                TEST_SEED,
            )
        })
    };
    let mut total: i64 = planned.iter().sum();
    while !any_passes(total) {
        total += 1;
    }
    while any_passes(total - 1) {
        total -= 1;
    }
    grain * total as f64
}

/// Pods the size of the manifests' limits, as many as one target for all services gives.
fn best_single_target(data: &Data, subject: &Subject, check: &Check<'_>) -> Result<Cores> {
    let Subject { system, rate, .. } = subject;
    let workloads = data.boutique_workloads()?;
    let size = |service: &Service| {
        workloads.iter().find(|workload| workload.name == service.name)?.main.limit
    };
    let sizes: Vec<Cores> = system
        .app
        .services
        .iter()
        .map(size)
        .collect::<Option<_>>()
        .context("a service has no limit")?;
    let at_target = |percent: u32| {
        let replicas =
            |id| (system.load(id, *rate) / sizes[id] / (f64::from(percent) / 100.0)).ceil() as u32;
        system.allocate(|id, _| Pods::guaranteed(replicas(id), sizes[id]))
    };
    let cheapest =
        (10..100).rev().map(at_target).find(|allocation| check.passes(allocation, TEST_SEED));
    Ok(cheapest.context("no target passes")?.total())
}
