//! tailfit against its rivals in closed loop.

use anyhow::Result;
use rayon::prelude::*;
use tailfit_core::stats;
use tailfit_replay::Rival;
use tailfit_report::figures::tenths;

use crate::apps::Data;
use crate::replay_runner::{APPS, Case, PodMode, ReplayRunner, Summary, WORKLOADS};
use crate::store::Store;
use crate::table::{print_header, print_header_with, signed};

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let runner = ReplayRunner { data, store };
    against_hpas(&runner, "With pods of any size", |case| case)?;
    against_hpas(&runner, "With `--keep-pod-size`", |case| Case { pods: PodMode::Kept, ..case })?;
    let title = "With no limits, and no `--guaranteed`";
    against_hpas(&runner, title, |case| Case { pods: PodMode::Unlimited, ..case })?;
    against_the_rest(&runner)
}

fn against_hpas(runner: &ReplayRunner<'_>, title: &str, vary: fn(Case) -> Case) -> Result<()> {
    let play = |case: &Case| {
        // The HPAs never change a pod's size anyway.
        let pods = if case.pods == PodMode::Kept { PodMode::Guaranteed } else { case.pods };
        let theirs = Case { pods, ..*case };
        Ok([
            runner.tailfit(*case)?,
            runner.rival(theirs, Rival::HpaTuned)?,
            runner.rival(theirs, Rival::Hpa)?,
        ])
    };
    let of_workload = |workload| APPS.map(|app| vary(Case::plain(app, workload)));
    let cases: Vec<Case> = WORKLOADS.into_iter().flat_map(of_workload).collect();
    let summaries: Vec<[Summary; 3]> =
        cases.par_iter().with_max_len(1).map(play).collect::<Result<_>>()?;
    println!("\n{title}:");
    print_header(&[
        "Application",
        "Workload",
        "tailfit",
        "hpa-tuned",
        "Its threshold",
        "hpa",
        "tailfit against hpa-tuned",
        "Most changes",
        "Most resizes",
    ]);
    for app in APPS {
        let rows = || cases.iter().zip(&summaries).filter(|(case, _)| case.app == app);
        for (case, [ours, tuned, usual]) in rows() {
            let cells = [
                ours.cell(),
                tuned.cell(),
                tuned.setting.replace(" CPU", ""),
                usual.cell(),
                signed(ours.over(tuned)),
                ours.most_changes.to_string(),
                ours.most_resizes.to_string(),
            ];
            println!("| {app} | {} | {} |", case.workload, cells.join(" | "));
        }
        let met = |index: usize| tenths(stats::mean(rows().map(|(_, it)| it[index].attainment)));
        let saving =
            stats::mean(rows().filter(|(_, it)| it[1].reached).map(|(_, it)| it[0].over(&it[1])));
        let ([ours, tuned, usual], saving) = ([0, 1, 2].map(met), signed(saving));
        println!("| {app} | **mean** | ({ours}) | ({tuned}) | | ({usual}) | **{saving}** | | |");
    }
    Ok(())
}

fn against_the_rest(runner: &ReplayRunner<'_>) -> Result<()> {
    let columns = |workloads: &[&'static str]| -> Vec<Case> {
        let of_app = |app| workloads.iter().map(move |workload| Case::plain(app, workload));
        APPS.into_iter().flat_map(of_app).collect()
    };
    use Rival::{Autothrottle, Firm, Foresight, Graf, HpaBest, HpaPlanned};
    let rest = [HpaBest, HpaPlanned, Firm, Autothrottle, Graf, Foresight];
    for (rivals, cases) in
        [(&rest[..], columns(&["diurnal", "bursty"])), (&rest[5..], columns(&["constant"]))]
    {
        let cell = |(rival, case): (&Rival, &Case)| {
            let (ours, theirs) = (runner.tailfit(*case)?, runner.rival(*case, *rival)?);
            Ok(format!("{}: {}", theirs.cell(), signed(ours.over(&theirs))))
        };
        let pairs: Vec<_> =
            rivals.iter().flat_map(|rival| cases.iter().map(move |case| (rival, case))).collect();
        let cells: Vec<String> =
            pairs.into_par_iter().with_max_len(1).map(cell).collect::<Result<_>>()?;
        let titles = cases.iter().map(|it| format!("{}, {}", it.app, it.workload));
        print_header_with(&["Rival"], titles);
        for (rival, cells) in rivals.iter().zip(cells.chunks(cases.len())) {
            println!("| {rival} | {} |", cells.join(" | "));
        }
    }
    Ok(())
}
