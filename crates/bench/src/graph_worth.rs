//! What knowing the call graph saves at a steady load, against rules that know only each service's use.

use anyhow::Result;
use tailfit_core::progress::Silent;
use tailfit_core::{Allocation, Cores, Millis, Objective, Rps, hash};
use tailfit_services::bindings::{Bindings, Policy};
use tailfit_services::check::Check;
use tailfit_services::plan::Planner;

use crate::apps::{self, BenchApp, Data};
use crate::store::Store;
use crate::table::{print_header_with, signed};

/// Each objective is one of these times the latency with ample CPU.
const SLACKS: [f64; 2] = [1.3, 2.5];
const BISECTIONS: usize = 9;
/// The spare CPU of a service that uses one core is searched for between these.
const SPARE: [Cores; 2] = [Cores(0.05), Cores(6.0)];
/// A service's spare CPU is proportional to its use, or to the square root of that.
const EXPONENTS: [f64; 2] = [1.0, 0.5];

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let (news, workloads) = apps::news()?;
    let (app, usage) = (news.recording.app, news.calibration.usage);
    let limits = Bindings::new(&app, &usage, Some(&workloads), &[], &Policy::default())?.limits();
    let news = BenchApp::new("News", app, limits, "p95=200ms", Rps(50.0))?;
    print_header_with(
        &["Application"],
        ["Objective", "Plan", "One utilisation", "Square-root rule"],
    );
    for bench in [news, data.boutique()?, data.hotel()?, data.social_network()?] {
        for slack in SLACKS {
            let key = format!("graph worth {} {slack}", bench.name);
            println!("{}", store.value(&key, || row(&bench, store, slack))?);
        }
    }
    Ok(())
}

fn row(bench: &BenchApp, store: &Store, slack: f64) -> Result<String> {
    let BenchApp { system, rate, name, .. } = bench;
    let usual = Planner::new(system, *rate, std::slice::from_ref(&bench.objective), 0, &Silent)?;
    let least = usual.screen(&system.ample(*rate), "least").1[0].latency;
    let objective =
        Objective { limit: Millis((least.0 * slack).round()), ..bench.objective.clone() };
    if Planner::new(system, *rate, std::slice::from_ref(&objective), 0, &Silent)?.reach().is_err() {
        return Ok(format!("| {name}, {rate} | {objective} | out of reach | | |"));
    }
    let planned = bench.plan(store, &objective, *rate, 0)?.allocation;

    // A rule must do as well as the plan does on the same fresh requests, or else meet the objective.
    let check = Check::new(system, *rate, std::slice::from_ref(&objective))?;
    let ceiling = |allocation: &Allocation| {
        check.verdicts(&check.run(allocation, hash::text("graph worth")))[0].ceiling
    };
    let most = ceiling(&planned).max(objective.limit);
    let cells = EXPONENTS.map(|exponent| {
        match cheapest_by_rule(bench, exponent, |it| ceiling(it) <= most) {
            Some(cpu) => format!("{:.2}: plan {}", cpu.0, signed(planned.total() / cpu - 1.0)),
            None => "never meets it".into(),
        }
    });
    Ok(format!(
        "| {name}, {rate} | {objective} | {:.2} | {} |",
        planned.total().0,
        cells.join(" | ")
    ))
}

/// The least CPU that `passes`, where each service's spare CPU follows its use to the power of `exponent`.
fn cheapest_by_rule(
    bench: &BenchApp,
    exponent: f64,
    passes: impl Fn(&Allocation) -> bool,
) -> Option<Cores> {
    let BenchApp { system, rate, .. } = bench;
    let ([mut failing, mut passing], mut cheapest) = (SPARE, None);
    for _ in 0..BISECTIONS {
        let spare = Cores((failing.0 * passing.0).sqrt());
        let allocation = system.allocate(|id, limits| {
            let (used, limits) =
                (system.used(id, *rate, 1.0), system.limits_at(id, *rate).unwrap_or(*limits));
            limits.round_up(used + spare * used.0.powf(exponent))
        });
        match passes(&allocation) {
            true => (passing, cheapest) = (spare, Some(allocation.total())),
            false => failing = spare,
        }
    }
    cheapest
}
