//! What happens when things go wrong, and what changing the pod size is worth.

use anyhow::Result;
use rayon::prelude::*;
use tailfit_core::Millis;
use tailfit_replay::{Rival, Scenario};

use crate::apps::Data;
use crate::replay_runner::{APPS, Case, NEWS, PodMode, ReplayRunner, Summary};
use crate::store::Store;
use crate::table::{print_header, print_header_with, signed};

const FAST_SCRAPE: Millis = Millis::from_seconds(2.0);

fn during(app: &'static str, scenario: Scenario) -> Case {
    Case { scenario: Some(scenario), ..Case::plain(app, "diurnal") }
}

fn both(runner: &ReplayRunner<'_>, case: Case) -> Result<(Summary, Summary)> {
    Ok((runner.tailfit(case)?, runner.rival(case, Rival::HpaTuned)?))
}

pub fn surge(data: &Data, store: &Store) -> Result<()> {
    let runner = ReplayRunner { data, store };
    let titles = ["hpa-tuned", "tailfit", "tailfit, front door scraped every 2 s"];
    print_header_with(&["Load doubles"], titles);
    let modes = [("guaranteed", PodMode::Guaranteed), ("bursting", PodMode::Bursting)];
    let apps = modes
        .into_iter()
        .flat_map(|mode| [NEWS].into_iter().chain(APPS).map(move |app| (app, mode)));
    for (app, (mode, pods)) in apps {
        let case = Case { pods, ..during(app, Scenario::Surge) };
        let (usual, theirs) = both(&runner, case)?;
        let fast = runner.tailfit_with_fast_scrape(case, FAST_SCRAPE)?;
        let cell = |it: &Summary| format!("{:.0} s on {:.2} cores", it.settle_s, it.cores);
        let [usual, fast] = [usual, fast].map(|it| match it.settle_s > 0.0 {
            true => format!("{}: {:.1} times sooner", cell(&it), theirs.settle_s / it.settle_s),
            false => cell(&it),
        });
        println!("| {app}, {mode} | {} | {usual} | {fast} |", cell(&theirs));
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
