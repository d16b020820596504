//! tailfit against the tools that also size pods, in closed loop.

use anyhow::Result;
use rayon::prelude::*;
use tailfit_core::{stats, tuning};
use tailfit_replay::Rival::{self, Foresight, Hpa, HpaBest, KrrHpa, UsageTarget, Vpa};
use tailfit_report::figures::tenths;

use crate::apps::Data;
use crate::replay_runner::{APPS, Case, NEWS, PodMode, ReplayRunner, Summary, WORKLOADS};
use crate::store::Store;
use crate::table::{print_header_with, signed};

const RIVALS: [Rival; 6] = [UsageTarget, Vpa, KrrHpa, HpaBest, Hpa, Foresight];

pub fn guaranteed(data: &Data, store: &Store) -> Result<()> {
    print_table(&ReplayRunner { data, store }, &RIVALS, |case| case)
}

pub fn bursting(data: &Data, store: &Store) -> Result<()> {
    let vary = |case| Case { pods: PodMode::Bursting, ..case };
    print_table(&ReplayRunner { data, store }, &RIVALS, vary)
}

/// Attainment leaves out the first ten minutes.
pub fn mismatched(data: &Data, store: &Store) -> Result<()> {
    print_table(&ReplayRunner { data, store }, &RIVALS[..4], |case| Case { mismatch: true, ..case })
}

/// How much more CPU tailfit takes than the cheapest rival that holds the objective. `row` has tailfit,
/// and then each of `rivals`.
fn over_best(rivals: &[Rival], row: &[Summary]) -> Option<f64> {
    let (ours, theirs) = row.split_first()?;
    let holding = rivals.iter().zip(theirs).filter(|(rival, it)| {
        let passed = (!matches!(rival, Vpa | Hpa)).then_some(it.reached);
        rival.is_alternative() && tuning::holds(it.attainment, passed, ours.attainment)
    });
    holding.map(|(_, it)| ours.over(it)).reduce(f64::max)
}

fn print_table(runner: &ReplayRunner<'_>, rivals: &[Rival], vary: fn(Case) -> Case) -> Result<()> {
    let play = |case: &Case| {
        let theirs = rivals.iter().map(|it| runner.rival(*case, *it));
        let mut row: Vec<Summary> =
            [runner.tailfit(*case)].into_iter().chain(theirs).collect::<Result<_>>()?;
        if case.mismatch {
            row.iter_mut().for_each(|it| it.attainment = it.late_attainment);
        }
        Ok(row)
    };
    let titles = rivals.iter().map(Rival::to_string).chain(["tailfit against the best".into()]);
    print_header_with(&["Application", "Workload", "tailfit"], titles);
    for app in [NEWS].into_iter().chain(APPS) {
        let cases = WORKLOADS.map(|it| vary(Case::plain(app, it)));
        let rows: Vec<Vec<Summary>> =
            cases.par_iter().with_max_len(1).map(play).collect::<Result<_>>()?;
        for (workload, row) in WORKLOADS.iter().zip(&rows) {
            let cells = Vec::from_iter(row.iter().map(Summary::cell)).join(" | ");
            let over_best = over_best(rivals, row).map(signed).unwrap_or_default();
            println!("| {app} | {workload} | {cells} | {over_best} |");
        }
        let mean = |column: usize| {
            let of = |figure: fn(&Summary) -> f64| {
                stats::mean(rows.iter().map(|it| figure(&it[column])))
            };
            format!("{:.2} ({})", of(|it| it.cores), tenths(of(|it| it.attainment)))
        };
        let means = Vec::from_iter((0..=rivals.len()).map(mean)).join(" | ");
        let over_best = signed(stats::mean(rows.iter().filter_map(|it| over_best(rivals, it))));
        println!("| {app} | **mean** | {means} | **{over_best}** |");
    }
    Ok(())
}
