//! What happens when things go wrong, and what changing the pod size is worth.

use anyhow::Result;
use rayon::prelude::*;
use tailfit_replay::{Rival, Scenario};

use crate::apps::Data;
use crate::replay_runner::{APPS, Case, NEWS, PodMode, ReplayRunner, Summary};
use crate::store::Store;
use crate::table::{print_header, print_header_with, signed};

fn during(app: &'static str, scenario: Scenario) -> Case {
    Case { scenario: Some(scenario), ..Case::plain(app, "diurnal") }
}

fn both(runner: &ReplayRunner<'_>, case: Case) -> Result<(Summary, Summary)> {
    Ok((runner.tailfit(case)?, runner.rival(case, Rival::HpaTuned)?))
}

pub fn surge(data: &Data, store: &Store) -> Result<()> {
    let runner = ReplayRunner { data, store };
    let titles = ["tailfit", "Settles in", "hpa-tuned", "Settles in", "Times sooner"];
    print_header_with(&["Load doubles"], titles);
    let modes = [("guaranteed", PodMode::Guaranteed), ("bursting", PodMode::Bursting)];
    let apps = modes
        .into_iter()
        .flat_map(|mode| [NEWS].into_iter().chain(APPS).map(move |app| (app, mode)));
    for (app, (mode, pods)) in apps {
        let (ours, theirs) = both(&runner, Case { pods, ..during(app, Scenario::Surge) })?;
        let (own, other) = (ours.settle_s, theirs.settle_s);
        let (ours, theirs, sooner) = (ours.cell(), theirs.cell(), other / own.max(1.0));
        println!("| {app}, {mode} | {ours} | {own:.0} s | {theirs} | {other:.0} s | {sooner:.1} |");
    }
    Ok(())
}

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let runner = ReplayRunner { data, store };
    let row = |(scenario, name): &(Scenario, &str)| {
        let cells = |app: &&'static str| match (*app, scenario) {
            ("Hotel", Scenario::ApiMix) => Ok("one API | ".into()),
            _ => both(&runner, during(app, *scenario))
                .map(|(ours, theirs)| format!("{} | {}", ours.cell(), theirs.cell())),
        };
        let cells: Vec<String> = APPS.iter().map(cells).collect::<Result<_>>()?;
        Ok(format!("| {name} | {} |", cells.join(" | ")))
    };
    let rows: Vec<String> =
        Scenario::ALL[1..].par_iter().with_max_len(1).map(row).collect::<Result<_>>()?;
    print_header(&["Scenario", "Boutique: tailfit", "hpa-tuned", "Hotel: tailfit", "hpa-tuned"]);
    println!("{}", rows.join("\n"));
    pod_size_ablation(&runner)
}

fn pod_size_ablation(runner: &ReplayRunner<'_>) -> Result<()> {
    let cases = APPS
        .map(|app| [false, true].map(|mismatch| Case { mismatch, ..Case::plain(app, "bursty") }))
        .concat();
    print_header(&["Left out", "Boutique", "With `--mismatch`", "Hotel", "With `--mismatch`"]);
    for (name, pods) in [("Nothing", PodMode::Guaranteed), ("Pod size", PodMode::Kept)] {
        let cell = |case: &Case| {
            let (full, ablated) = (runner.tailfit(*case)?, runner.tailfit(Case { pods, ..*case })?);
            Ok(format!("{}: {}", ablated.cell(), signed(ablated.over(&full))))
        };
        let cells: Vec<String> = cases.par_iter().map(cell).collect::<Result<_>>()?;
        println!("| {name} | {} |", cells.join(" | "));
    }
    Ok(())
}
