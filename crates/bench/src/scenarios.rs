//! What happens when things go wrong, and what each part of the controller is worth.

use anyhow::Result;
use rayon::prelude::*;
use tailfit_replay::{Rival, Scenario};
use tailfit_services::control::{Options, Part};

use crate::apps::Data;
use crate::print_header;
use crate::replay_runner::{APPS, Case, Pods, PoolEnvironment, signed};
use crate::store::Store;

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let arena = PoolEnvironment { data, store };
    let during = |app, scenario| Case { scenario: Some(scenario), ..Case::plain(app, "diurnal") };
    let both = |case: Case| {
        Ok::<_, anyhow::Error>((
            arena.tailfit(case, Options::default())?,
            arena.rival(case, Rival::HpaTuned)?,
        ))
    };

    print_header(&[
        "Load doubles",
        "tailfit",
        "Settles in",
        "hpa-tuned",
        "Settles in",
        "Times sooner",
    ]);
    for app in APPS {
        let (ours, theirs) = both(during(app, Scenario::Surge))?;
        let (own, other) = (ours.settle_s, theirs.settle_s);
        println!(
            "| {app} | {} | {own:.0} s | {} | {other:.0} s | {:.1} |",
            ours.cell(),
            theirs.cell(),
            other / own
        );
    }

    let row = |(scenario, name): &(Scenario, &str)| {
        let cells = |app: &&'static str| match (*app, scenario) {
            ("Hotel", Scenario::ApiMix) => Ok("one API | ".into()),
            _ => both(during(app, *scenario))
                .map(|(ours, theirs)| format!("{} | {}", ours.cell(), theirs.cell())),
        };
        Ok(format!(
            "| {name} | {} |",
            APPS.iter().map(cells).collect::<Result<Vec<String>>>()?.join(" | ")
        ))
    };
    let rows: Vec<String> =
        Scenario::ALL[1..].par_iter().with_max_len(1).map(row).collect::<Result<_>>()?;
    print_header(&["Scenario", "Boutique: tailfit", "hpa-tuned", "Hotel: tailfit", "hpa-tuned"]);
    println!("{}", rows.join("\n"));
    ablations(&arena)
}

fn ablations(arena: &PoolEnvironment<'_>) -> Result<()> {
    let without = |part| Options { without: Some(part), ..Options::default() };
    let variants = [
        ("Nothing", Pods::Guaranteed, Options::default()),
        ("Pod size", Pods::Kept, Options::default()),
        ("The graph", Pods::Guaranteed, without(Part::Graph)),
        ("The forecast", Pods::Guaranteed, without(Part::Forecast)),
        ("The correction", Pods::Guaranteed, without(Part::Correction)),
    ];
    let cases = APPS
        .map(|app| [false, true].map(|mismatch| Case { mismatch, ..Case::plain(app, "bursty") }))
        .concat();
    let row = |(name, pods, options): &(&str, Pods, Options)| {
        let cell = |case: &Case| {
            let whole = arena.tailfit(*case, Options::default())?;
            let less = arena.tailfit(Case { pods: *pods, ..*case }, options.clone())?;
            Ok(format!("{}: {}", less.cell(), signed(less.over(&whole))))
        };
        Ok(format!(
            "| {name} | {} |",
            cases.iter().map(cell).collect::<Result<Vec<_>>>()?.join(" | ")
        ))
    };
    let rows: Vec<String> = variants.par_iter().map(row).collect::<Result<_>>()?;
    print_header(&["Left out", "Boutique", "With `--mismatch`", "Hotel", "With `--mismatch`"]);
    println!("{}", rows.join("\n"));
    Ok(())
}
