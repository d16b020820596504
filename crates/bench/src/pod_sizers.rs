//! tailfit against the tools that also size pods, in closed loop.

use anyhow::Result;
use rayon::prelude::*;
use tailfit_core::stats;
use tailfit_core::tuning::TUNED_ATTAINMENT;
use tailfit_replay::Rival;
use tailfit_report::figures::tenths;

use crate::apps::Data;
use crate::replay_runner::{APPS, Case, NEWS, ReplayRunner, Summary, WORKLOADS};
use crate::store::Store;
use crate::table::{print_header_with, signed};

const RIVALS: [Rival; 4] = [Rival::UsageTarget, Rival::Vpa, Rival::KrrHpa, Rival::Foresight];

struct Row {
    ours: Summary,
    /// In the order of [`RIVALS`].
    theirs: Vec<Summary>,
}

impl Row {
    /// How much more CPU tailfit takes than the cheapest rival that reached the tuning's goal.
    fn over_best(&self) -> Option<f64> {
        let reaching = RIVALS.iter().zip(&self.theirs).filter(|(rival, it)| match rival {
            Rival::Vpa => it.attainment >= TUNED_ATTAINMENT,
            _ => rival.is_alternative() && it.reached,
        });
        reaching.map(|(_, it)| self.ours.over(it)).reduce(f64::max)
    }

    fn summaries(&self) -> impl Iterator<Item = &Summary> {
        [&self.ours].into_iter().chain(&self.theirs)
    }
}

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let runner = ReplayRunner { data, store };
    let play = |case: &Case| {
        let ours = runner.tailfit(*case)?;
        let theirs = RIVALS.iter().map(|it| runner.rival(*case, *it)).collect::<Result<_>>()?;
        Ok(Row { ours, theirs })
    };
    let titles = RIVALS.iter().map(Rival::to_string).chain(["tailfit against the best".into()]);
    print_header_with(&["Application", "Workload", "tailfit"], titles);
    for app in APPS.into_iter().chain([NEWS]) {
        let cases = WORKLOADS.map(|it| Case::plain(app, it));
        let rows: Vec<Row> = cases.par_iter().with_max_len(1).map(play).collect::<Result<_>>()?;
        for (workload, row) in WORKLOADS.iter().zip(&rows) {
            let cells = Vec::from_iter(row.summaries().map(Summary::cell)).join(" | ");
            let over_best = row.over_best().map(signed).unwrap_or_default();
            println!("| {app} | {workload} | {cells} | {over_best} |");
        }
        let met = |column: usize| {
            let own = rows.iter().filter_map(|it| it.summaries().nth(column));
            format!("({})", tenths(stats::mean(own.map(|it| it.attainment))))
        };
        let met = Vec::from_iter((0..=RIVALS.len()).map(met)).join(" | ");
        let over_best = signed(stats::mean(rows.iter().filter_map(Row::over_best)));
        println!("| {app} | **mean** | {met} | **{over_best}** |");
    }
    Ok(())
}
