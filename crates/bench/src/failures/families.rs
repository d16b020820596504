//! Warnings for programs that the model has never seen.

use anyhow::{Context, Result};
use tailfit_core::{OUT_OF_MEMORY, Sequences, Window, stats};
use tailfit_failures::score::{ContainerScores, Predictions, Tally};
use tailfit_failures::{Method, TrainingConfig};

use super::rule::Rule;
use super::{Run, Split, alone, paper, recording};
use crate::store::Store;
use crate::{print_header, spread};

/// The test families. They were chosen before the recording was made.
const HELD_OUT: [&str; 6] = ["perl", "jq", "memcached", "sqlite-file", "tail", "archive"];

/// The recall of the forest on the test families, at its own threshold.
pub(super) const FOREST_RECALL: f64 = 0.875;

pub(super) fn split(name: &str, all: &Sequences) -> Split {
    let is_held = |it: &Window| it.family.as_deref().is_some_and(|it| HELD_OUT.contains(&it));
    Split { name: name.into(), training: all.only(|it| !is_held(it)), test: all.only(is_held) }
}

/// Replaces the channels with each window's age and length, and the limits that its pod's name states. This shows how
/// much can be predicted without any resource use.
fn metadata_only(all: &Sequences) -> Sequences {
    let (start_times, slot) = (paper::start_times(all), all.slot.unwrap_or_default());
    let window = |it: &Window| {
        let limit = |unit: &str| {
            it.owner().split(['-', '/']).find_map(|part| part.strip_suffix(unit)?.parse().ok())
        };
        let starts = it.start.zip(start_times.get(it.owner()));
        let before = starts.map(|(start, first)| ((start - *first) / slot) as f32);
        let length = it.steps() as f32;
        let facts = [before.map(|before| before + length), Some(length), limit("mi"), limit("m")];
        Window { series: facts.map(|it| vec![it.unwrap_or(f32::NAN)]).into(), ..it.clone() }
    };
    let channels = ["age", "length", "memory_limit", "cpu_limit"].map(Into::into).into();
    Sequences { channels, slot: all.slot, windows: all.windows.iter().map(window).collect() }
}

pub fn run(store: &Store) -> Result<()> {
    let all = recording()?;
    let (metadata, split) = (split("blind", &metadata_only(&all)), split("by family", &all));
    split.print_sizes();
    let auto = split.runs(&TrainingConfig::auto(0), store)?;
    let by_window = "Out of memory, by window: recall at precision 0.8";
    print_header(&["Model", "Accuracy", "Macro-F1", by_window, "By container"]);
    let mut single = split.test.windows.clone();
    single.iter_mut().for_each(|it| it.container = None);
    let row = |name: &str, runs: &[Run]| {
        let [by_window, by_container] = [&single, &split.test.windows].map(|windows| {
            let predictions =
                runs.iter().map(|run| Predictions { windows, ..split.predictions(run) });
            spread(predictions.map(|it| precise_recall(&it.container_scores(OUT_OF_MEMORY))), 2)
        });
        println!("| {name} | {} | {by_window} | {by_container} |", split.cells(runs));
    };
    row("auto", &auto);
    for method in [Method::Forest, Method::Minirocket, Method::EegnetSe] {
        row(method.name(), &split.runs(&alone(method), store)?);
    }
    row("A forest on age, length and limits", &metadata.runs(&alone(Method::Forest), store)?);
    println!("| The majority class | {} | | |", split.majority());
    let error = spread(auto.iter().map(|it| split.predictions(it).calibration_error()), 3);
    println!("\nThe calibration error of auto is {error}.");
    warnings(&split, &auto)
}

fn precise_recall(scores: &ContainerScores) -> f64 {
    let precise = scores.sweep().into_iter().filter(|it| it.1.precision() >= Some(0.8));
    precise.filter_map(|it| it.1.recall()).fold(0.0, f64::max)
}

/// The threshold is the highest that catches this share of the failures.
pub(super) fn at_recall(scores: &ContainerScores, recall: f64) -> (f64, Tally) {
    scores.sweep().into_iter().find(|it| it.1.recall() >= Some(recall)).unwrap_or_default()
}

fn warnings(split: &Split, runs: &[Run]) -> Result<()> {
    let ours = |run: &Run| {
        let scores = split.predictions(run).container_scores(OUT_OF_MEMORY);
        let threshold = run.thresholds.get(OUT_OF_MEMORY).copied().unwrap_or(f64::INFINITY);
        (scores.tally(threshold), scores.lead(threshold).unwrap_or_default())
    };
    let ours: Vec<_> = runs.iter().map(ours).collect();
    let title = "Warnings of out of memory";
    print_header(&[title, "Recall", "Precision", "False alarms", "Median lead, s"]);
    let row = |name: &str, all: &[(Tally, tailfit_core::Millis)]| {
        let [recall, precision] = [Tally::recall, Tally::precision]
            .map(|of| spread(all.iter().map(|it| of(it.0).unwrap_or(0.0)), 2));
        let alarms = spread(all.iter().map(|it| it.0.false_alarms as f64), 1);
        let lead = spread(all.iter().map(|it| it.1.seconds()), 0);
        println!("| {name} | {recall} | {precision} | {alarms} | {lead} |");
    };
    row("auto, at its own threshold", &ours);
    let recalls = || ours.iter().map(|it| it.0.recall().unwrap_or(0.0));
    let sets = [("the training families", &split.training), ("the test itself", &split.test)];
    for (title, data) in sets {
        let alarms = |rule: &Rule| {
            stats::mean(recalls().map(|it| at_recall(&rule.scores(data), it).1.false_alarms as f64))
        };
        let best = Rule::all().map(|it| (alarms(&it), it)).min_by(|a, b| a.0.total_cmp(&b.0));
        let (_, rule) = best.context("there is no rule")?;
        let scores = rule.scores(&split.test);
        let same = recalls()
            .map(|it| at_recall(&scores, it))
            .map(|(threshold, tally)| (tally, scores.lead(threshold).unwrap_or_default()));
        let Rule { channel, range, ahead } = rule;
        let rule = format!("{channel} over {range} slots, {ahead} ahead");
        row(&format!("predict_linear, tuned on {title}: {rule}"), &Vec::from_iter(same));
    }
    let warns = runs.iter().filter(|it| it.thresholds.contains_key("Error")).count();
    let (failed, models) = (ours[0].0.actual, runs.len());
    println!("\n{failed} containers ran out of memory. {warns} of {models} models warn of Error.");
    Ok(())
}
