//! How near plans come to the cheapest allocation that passes the same test.

use anyhow::{Context, Result};
use rayon::prelude::*;
use tailfit_core::{
    Allocation, Api, App, Cores, Millis, Pods, Rps, Service, Step, Visit, Work, hash,
};
use tailfit_services::Limits;
use tailfit_services::check::Check;

use crate::apps::{BenchApp, Data};
use crate::store::Store;
use crate::table::{print_header_with, signed};

const CASES: [(f64, &str); 3] = [(50.0, "p95=150ms"), (120.0, "p95=150ms"), (100.0, "p99=300ms")];
const FIXED_POD: Cores = Cores(0.25);

/// Fresh runs of 20 minutes, the same for every allocation, and how many of them may be missed.
#[derive(Clone, Copy)]
struct Test {
    runs: u64,
    may_miss: usize,
}

/// The test that plans must pass.
const RELIABLY: Test = Test { runs: 100, may_miss: 3 };
/// A search that sees its one test run can pick whichever allocation was lucky in it.
const ONCE: Test = Test { runs: 1, may_miss: 0 };

impl Test {
    fn seed(run: u64) -> u64 {
        hash::derive(run, "tightness")
    }

    fn accepts(self, check: &Check<'_>, allocation: &Allocation) -> bool {
        let mut misses = (0..self.runs).filter(|run| !check.passes(allocation, Self::seed(*run)));
        misses.nth(self.may_miss).is_none()
    }
}

/// An allocation's CPU, and in how many of 100 fresh runs it meets the objective.
type Score = (Cores, usize);

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let titles = ["Plan", "Cheapest that passes 97 runs of 100", "Cheapest that passes one run"];
    print_header_with(&["Three services"], titles);
    for (pods, limits) in
        [("any size", Limits::DEFAULT), ("250m", Limits::DEFAULT.with_size(FIXED_POD))]
    {
        for (rate, objective) in CASES {
            let (name, limits) = (format!("pods of {pods}"), vec![Some(limits); 3]);
            let bench = BenchApp::new(&name, three_services(), limits, objective, Rps(rate))?;
            compare(&bench, store, |check, test, plan| Ok(exhaustive(&bench, check, test, plan)))?;
        }
    }
    let boutique = data.boutique()?;
    print_header_with(&["Against one utilisation target"], titles);
    compare(&boutique, store, |check, test, _| best_single_target(data, &boutique, check, test))
}

/// Prints the plan beside the rival's best under each test.
fn compare(
    bench: &BenchApp,
    store: &Store,
    rival: impl Fn(&Check<'_>, Test, &Allocation) -> Result<Allocation>,
) -> Result<()> {
    let case = format!("{} at {}, {}", bench.objective, bench.rate, bench.name);
    let planned = bench.plan(store, &bench.objective, bench.rate, 0)?.allocation;
    let objectives = std::slice::from_ref(&bench.objective);
    let check = Check::twenty_minutes(&bench.system, bench.rate, objectives)?;
    let score = |allocation: &Allocation| -> Result<Score> {
        let passes = |run: &u64| check.passes(allocation, Test::seed(*run));
        let count = || Ok((0..RELIABLY.runs).into_par_iter().filter(passes).count());
        Ok((allocation.total(), store.value(&format!("passes {case} {allocation:?}"), count)?))
    };
    let best = |test: Test| {
        let search = || Ok(rival(&check, test, &planned)?.0);
        score(&Allocation(store.value(&format!("rival {case} {}", test.runs), search)?))
    };
    let (plan, reliable, lucky) = (score(&planned)?, best(RELIABLY)?, best(ONCE)?);
    let cell = |(cpu, passed): Score| format!("{:.2} ({passed})", cpu.0);
    let against =
        |rival: Score| format!("{}: plan {}", cell(rival), signed(plan.0 / rival.0 - 1.0));
    println!("| {case} | {} | {} | {} |", cell(plan), against(reliable), against(lucky));
    Ok(())
}

/// A front end calls a middle service, which calls a back end twice. Times are exponential.
fn three_services() -> App {
    let request = |index: u64| {
        let work = |part: u64, cpu: f64, wait: f64| {
            let draw = |which| -hash::unit(hash::mix(hash::mix(index, part), which)).ln();
            let (cpu, wait) = (Millis(cpu * draw(0)), Millis(wait * draw(1)));
            Step::Work(Work { cpu, wait, ..Work::default() })
        };
        let visit = |service, steps| Visit { service, operation: "call".into(), steps };
        let back = |part| Step::call(Millis(1.0), visit(2, vec![work(part, 1.5, 5.0)]));
        let middle = Step::call(Millis(1.0), visit(1, vec![work(0, 6.0, 10.0), back(1), back(2)]));
        visit(0, vec![work(3, 1.0, 0.0), middle, work(4, 1.0, 0.0)])
    };
    App {
        nodes: None,
        services: ["front", "middle", "back"].map(Service::named).into(),
        apis: vec![Api::uniform("all", 1.0, (0..2000).map(request).collect())],
    }
}

/// The cheapest division of CPU among the three services that passes, each in its fewest pods.
/// Every division of the next smaller total is tried and fails, and less CPU never helps, so
/// nothing cheaper passes.
fn exhaustive(bench: &BenchApp, check: &Check<'_>, test: Test, plan: &Allocation) -> Allocation {
    let BenchApp { system, rate, .. } = bench;
    let limits = system.limits[0].unwrap_or(Limits::DEFAULT);
    let grain = if limits.min_cpu == limits.max_cpu { limits.max_cpu } else { Cores(0.01) };
    let allocate = |division: [i64; 3]| {
        system.allocate(|id, limits| limits.round_up(grain * division[id] as f64))
    };
    // What fails with ample CPU in the other two services fails with any less.
    let least_grains = |id: usize| {
        let alone = |grains: &i64| {
            let mut allocation = system.ample(*rate);
            allocation.0[id] = Some(limits.round_up(grain * *grains as f64));
            test.accepts(check, &allocation)
        };
        let keeps_up = (system.load(id, *rate).max(limits.min_cpu) / grain).floor() as i64;
        (keeps_up..).find(alone).unwrap_or(keeps_up)
    };
    let least: Vec<i64> = (0..3).into_par_iter().map(least_grains).collect();
    let least = [least[0], least[1], least[2]];
    let planned =
        [0, 1, 2].map(|id| plan.0[id].map_or(0, |pods| (pods.total() / grain).round() as i64));
    let passing = |total: i64| {
        let with_first =
            |a: i64| (least[1]..=total - a - least[2]).map(move |b| [a, b, total - a - b]);
        let mut divisions: Vec<[i64; 3]> = (least[0]..=total).flat_map(with_first).collect();
        divisions.sort_by_key(|division| {
            division.iter().zip(planned).map(|(a, b)| (a - b).pow(2)).sum::<i64>()
        });
        // Small batches keep the answer the same on any number of threads, and the likeliest first.
        let allocations: Vec<Allocation> = divisions.into_iter().map(allocate).collect();
        allocations
            .chunks(8)
            .find_map(|batch| batch.par_iter().find_first(|it| test.accepts(check, it)).cloned())
    };
    let start: i64 = planned.iter().sum();
    let cheaper = (0..start).rev().map_while(passing).last();
    cheaper.or_else(|| (start..).find_map(passing)).unwrap_or_default()
}

/// Pods the size of the manifests' limits, as many as one target for all services gives.
fn best_single_target(
    data: &Data,
    bench: &BenchApp,
    check: &Check<'_>,
    test: Test,
) -> Result<Allocation> {
    let BenchApp { system, rate, .. } = bench;
    let workloads = data.boutique_workloads()?;
    let size = |service: &Service| {
        workloads.iter().find(|workload| workload.name == service.name)?.main.limit
    };
    let sizes: Option<Vec<Cores>> = system.app.services.iter().map(size).collect();
    let sizes = sizes.context("a service has no limit")?;
    let at_target = |percent: u32| {
        let replicas =
            |id| (system.load(id, *rate) / sizes[id] / (f64::from(percent) / 100.0)).ceil() as u32;
        system.allocate(|id, _| Pods::guaranteed(replicas(id), sizes[id]))
    };
    let cheapest =
        (10..100).rev().map(at_target).find(|allocation| test.accepts(check, allocation));
    cheapest.context("no target passes")
}
