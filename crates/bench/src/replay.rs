//! tailfit against its rivals in closed loop.

use anyhow::Result;
use rayon::prelude::*;
use tailfit_core::stats;
use tailfit_replay::Rival;
use tailfit_report::figures::tenths;

use crate::apps::Data;
use crate::replay_runner::{APPS, Case, Outcome, Pods, PoolEnvironment, WORKLOADS};
use crate::store::Store;
use crate::table::{print_header, print_header_with, signed};

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let arena = PoolEnvironment { data, store };
    against_hpas(&arena, "With pods of any size", |case| case)?;
    against_hpas(&arena, "With `--keep-pod-size`", |case| Case { pods: Pods::Kept, ..case })?;
    against_hpas(&arena, "With `--mismatch`, and attainment after ten minutes", |case| Case {
        mismatch: true,
        ..case
    })?;
    against_the_rest(&arena)?;
    against_hpas(&arena, "With no limits, and no `--guaranteed`", |case| Case {
        pods: Pods::Unlimited,
        ..case
    })
}

fn against_hpas(arena: &PoolEnvironment<'_>, title: &str, vary: fn(Case) -> Case) -> Result<()> {
    let play = |case: &Case| {
        // The HPAs never change a pod's size anyway.
        let theirs = Case {
            pods: if case.pods == Pods::Kept { Pods::Guaranteed } else { case.pods },
            ..*case
        };
        let mut outcomes = [
            arena.tailfit(*case)?,
            arena.rival(theirs, Rival::HpaTuned)?,
            arena.rival(theirs, Rival::Hpa)?,
        ];
        if case.mismatch {
            outcomes.iter_mut().for_each(|it| it.attainment = it.late_attainment);
        }
        Ok(outcomes)
    };
    let cases: Vec<Case> = WORKLOADS
        .iter()
        .flat_map(|workload| APPS.map(|app| vary(Case::plain(app, workload))))
        .collect();
    let outcomes: Vec<[Outcome; 3]> =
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
    ]);
    for app in APPS {
        let rows = || cases.iter().zip(&outcomes).filter(|(case, _)| case.app == app);
        for (case, [ours, tuned, usual]) in rows() {
            let cells = [
                ours.cell(),
                tuned.cell(),
                tuned.setting.replace(" CPU", ""),
                usual.cell(),
                signed(ours.over(tuned)),
                ours.most_changes.to_string(),
            ];
            println!("| {app} | {} | {} |", case.workload, cells.join(" | "));
        }
        let met = |index: usize| tenths(stats::mean(rows().map(|(_, it)| it[index].attainment)));
        let saving =
            stats::mean(rows().filter(|(_, it)| it[1].reached).map(|(_, it)| it[0].over(&it[1])));
        let ([ours, tuned, usual], saving) = ([0, 1, 2].map(met), signed(saving));
        println!("| {app} | **mean** | ({ours}) | ({tuned}) | | ({usual}) | **{saving}** | |");
    }
    Ok(())
}

fn against_the_rest(arena: &PoolEnvironment<'_>) -> Result<()> {
    let columns = |workloads: &[&'static str]| -> Vec<Case> {
        APPS.iter()
            .flat_map(|app| workloads.iter().map(|workload| Case::plain(app, workload)))
            .collect()
    };
    let rest = [
        Rival::HpaBest,
        Rival::HpaPlanned,
        Rival::Firm,
        Rival::Autothrottle,
        Rival::Graf,
        Rival::Foresight,
    ];
    for (rivals, cases) in
        [(&rest[..], columns(&["diurnal", "bursty"])), (&rest[5..], columns(&["constant"]))]
    {
        let cell = |(rival, case): (&Rival, &Case)| {
            let (ours, theirs) = (arena.tailfit(*case)?, arena.rival(*case, *rival)?);
            Ok(format!("{}: {}", theirs.cell(), signed(ours.over(&theirs))))
        };
        let pairs: Vec<_> =
            rivals.iter().flat_map(|rival| cases.iter().map(move |case| (rival, case))).collect();
        let cells: Vec<String> =
            pairs.into_par_iter().with_max_len(1).map(cell).collect::<Result<_>>()?;
        print_header_with(
            &["Rival"],
            cases.iter().map(|it| format!("{}, {}", it.app, it.workload)),
        );
        for (rival, cells) in rivals.iter().zip(cells.chunks(cases.len())) {
            println!("| {rival} | {} |", cells.join(" | "));
        }
    }
    Ok(())
}
