//! The paper's networks on as many windows as the paper had: both recordings, and real series with synthetic leaks.

use anyhow::Result;
use tailfit_core::{OUT_OF_MEMORY, RUNNING, Sequences, Window};
use tailfit_failures::exhaustion::Sample;
use tailfit_failures::windows::{USUAL_STEPS, horizon};
use tailfit_failures::{Method, TrainingConfig};

use super::leaks::series::{self, Dice, LIMITS, Series};
use super::leaks::services;
use super::{Split, alone, families, recording};
use crate::apps::Data;
use crate::print_header;
use crate::store::Store;

/// The paper's number of training windows.
const WINDOWS: usize = 13_151;
const LEAD: usize = 10;
const SEEDS: u64 = 3;
/// The slots between two overlapping windows of a healthy service.
const STRIDE: usize = 3;

/// In the channels of the recording of jobs. What the source lacks is zero.
fn window(channels: &[String], samples: &[Sample], label: &str, container: String) -> Window {
    let samples = &samples[samples.len().saturating_sub(USUAL_STEPS)..];
    let value = |channel: &str, it: &Sample| match channel {
        "cpu" => it.cpu,
        "memory" => it.working_set,
        "memory_rss" => it.resident,
        _ => 0.0,
    };
    let series =
        channels.iter().map(|name| samples.iter().map(|it| value(name, it)).collect()).collect();
    Window { label: Some(label.into()), container: Some(container), series, ..Window::default() }
}

/// Labelled as `failures record` labels, but with more overlap.
fn of_run(channels: &[String], samples: &[Sample], has_failed: bool, name: &str) -> Vec<Window> {
    let one = |left: usize, label| {
        Some(window(
            channels,
            &samples[..samples.len().checked_sub(left).filter(|it| *it > 2)?],
            label,
            name.into(),
        ))
    };
    let failing =
        (LEAD..=horizon(LEAD)).filter(|_| has_failed).filter_map(|left| one(left, OUT_OF_MEMORY));
    let running = (3 * LEAD..samples.len()).step_by(STRIDE).filter_map(|left| one(left, RUNNING));
    failing.chain(running).collect()
}

/// One window in four comes before the end of a synthetic leak.
fn synthetic(channels: &[String], all: &[Series], count: usize) -> Vec<Window> {
    let dice = &mut Dice(0);
    let one = |number: usize| {
        let (series, name) = (&all[dice.below(all.len())], format!("synthetic {number}"));
        if number.is_multiple_of(4) {
            let leak = series.usual_leak(dice).filter(|it| it.death() - it.onset > 2 * LEAD)?;
            let until = leak.death() - LEAD - dice.below(horizon(LEAD) - LEAD + 1);
            return Some(window(channels, &leak.samples[..=until], OUT_OF_MEMORY, name));
        }
        let samples = series.under(dice.uniform(LIMITS));
        Some(window(channels, &samples[..=dice.below(samples.len())], RUNNING, name))
    };
    (0..).filter_map(one).take(count).collect()
}

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let jobs = families::split("by family", &recording()?);
    let channels = &jobs.training.channels.clone();
    let [mut training, mut test] = [jobs.training, jobs.test];
    let series = series::read(data)?;
    let mut sources = vec![test.windows.len()];
    for (part, runs) in [&mut training, &mut test].into_iter().zip(services::read()?) {
        let each = runs.iter().enumerate();
        part.windows.extend(each.flat_map(|(number, it)| {
            of_run(channels, &it.samples, it.has_failed, &format!("service {number}"))
        }));
    }
    sources.push(test.windows.len());
    let added = WINDOWS.saturating_sub(training.windows.len());
    println!("{added} of the training windows are synthetic.");
    training.windows.extend(synthetic(channels, &series[0], added));
    test.windows.extend(synthetic(channels, &series[1], added / 2));
    sources.push(test.windows.len());
    report(&Split { name: "large".into(), training, test }, &sources, store)
}

/// `sources` has the end of each source among the test windows.
fn report(split: &Split, sources: &[usize], store: &Store) -> Result<()> {
    split.print_sizes();
    print_header(&[
        "Model",
        "Augmented",
        "Accuracy",
        "Macro-F1",
        "Accuracy on jobs",
        "On services",
        "On synthetic",
    ]);
    let part = |at: usize| {
        let range = at.checked_sub(1).map_or(0, |it| sources[it])..sources[at];
        let test = Sequences {
            windows: split.test.windows[range.clone()].to_vec(),
            ..split.test.only(|_| false)
        };
        (Split { name: String::new(), training: split.training.clone(), test }, range)
    };
    let parts = Vec::from_iter((0..sources.len()).map(part));
    let networks =
        [Method::EegnetSe, Method::Eegnet].into_iter().flat_map(|it| [(it, false), (it, true)]);
    for (method, augments) in networks.chain([(Method::Forest, false)]) {
        let runs = split.runs_of(0..SEEDS, &TrainingConfig { augments, ..alone(method) }, store)?;
        let of_part = |(own, range): &(Split, std::ops::Range<usize>)| {
            own.accuracy(&Vec::from_iter(runs.iter().map(|it| super::Run {
                probabilities: it.probabilities[range.clone()].to_vec(),
                ..it.clone()
            })))
        };
        let (augmented, each) =
            (if augments { "Yes" } else { "No" }, Vec::from_iter(parts.iter().map(of_part)));
        println!(
            "| {} | {augmented} | {} | {} |",
            method.name(),
            split.cells(&runs),
            each.join(" | ")
        );
    }
    let each = Vec::from_iter(
        parts.iter().map(|(it, _)| it.majority().split(" |").take(1).collect::<String>()),
    );
    println!("| The majority class | | {} | {} |", split.majority(), each.join(" | "));
    Ok(())
}
