//! The shipped forecaster and the verdicts on restarts, on made-up containers.

#![allow(clippy::unwrap_used)]

use std::f32::consts::TAU;

use tailfit_core::{
    ContainerRun, HOUR, History, MINUTE, Mebibytes, Millis, Restarts, UsageSample, hash,
};
use tailfit_failures::exhaustion::{Forecaster, Sample};
use tailfit_failures::{Model, Risk, outlooks};

const MIB: f32 = 1_048_576.0;
const NOW: Millis = Millis(1e12);

fn samples(count: usize, share: impl Fn(f32) -> f32) -> Vec<Sample> {
    let noise = |at: usize| 0.004 * hash::unit(hash::mix(1, at as u64)) as f32;
    (0..count)
        .map(|at| Sample::of_memory(at as f32, share(at as f32 / count as f32) + noise(at)))
        .collect()
}

#[test]
fn a_leak_is_seen_at_any_time_scale_and_its_time_left_is_told() {
    let mut forecaster = Forecaster::shipped().unwrap();
    for count in [60, 600, 6000, 60_000] {
        // It is flat for half of the time, and then rises by 0.48 of the 0.6 that were free.
        let leak = samples(count, |time| 0.4 + 0.96 * (time - 0.5).max(0.0));
        let (forecast, truth) = (forecaster.forecast(&leak).unwrap(), count as f64 / 8.0);
        assert!(forecast.warns() && !forecast.is_heap, "{count} {forecast:?}");
        assert!((forecast.slots_left.expected / truth).ln().abs() < 0.35, "{count} {forecast:?}");
    }
}

#[test]
fn memory_that_is_flat_levels_off_or_is_collected_draws_no_warning() {
    let mut forecaster = Forecaster::shipped().unwrap();
    let shapes: [fn(f32) -> f32; 6] = [
        // The morning of a fifth day, under a round wave and under one of office hours.
        |time| 0.6 + 0.25 * (TAU * 4.13 * time).sin(),
        |time| 0.575 + 0.275 * (3.0 * (TAU * 4.04 * time).sin()).clamp(-1.0, 1.0),
        |_| 0.93,
        |time| 0.85 - 0.7 * (-6.0 * time).exp(),
        |time| 0.55 + 0.3 * (9.99 * time).fract(),
        |time| 0.1 + 0.1 * time,
    ];
    for (count, (number, shape)) in [400, 3000]
        .into_iter()
        .flat_map(|it| shapes.iter().enumerate().map(move |shape| (it, shape)))
    {
        let forecast = forecaster.forecast(&samples(count, shape)).unwrap();
        assert!(!forecast.warns(), "{count} {number} {forecast:?}");
    }
    let mut step = samples(600, |time| if time < 0.95 { 0.4 } else { 0.8 });
    step.drain(400..575);
    assert!(!forecaster.forecast(&step).unwrap().warns());
    let file_cache =
        samples(600, |time| 0.3 + 0.69 * time).into_iter().map(|it| Sample { resident: 0.2, ..it });
    assert!(!forecaster.forecast(&Vec::from_iter(file_cache)).unwrap().warns());
    assert_eq!(forecaster.forecast(&samples(60, |time| 1e9 * (1.0 + time))), None);
}

/// It ends at `until`, under a limit of 1,000 MiB. `memory` gives its mebibytes by the hours before `until`.
fn run(slot: Millis, steps: usize, until: Millis, memory: impl Fn(f64) -> f64) -> ContainerRun {
    let sample = |ago: usize| {
        let used = memory(slot * ago as f64 / HOUR) as f32 * MIB;
        UsageSample {
            memory: used,
            memory_rss: used,
            memory_limit: 1000.0 * MIB,
            ..UsageSample::default()
        }
    };
    let (start, slots) =
        (until - slot * (steps - 1) as f64, (0..steps).rev().map(sample).collect());
    ContainerRun { start, slots, is_running: true, ..ContainerRun::default() }
}

fn risk(histories: &[(Millis, Vec<ContainerRun>)]) -> Risk {
    let all = Vec::from_iter(histories.iter().cloned().map(|(slot, runs)| History {
        slot,
        runs,
        ..History::default()
    }));
    Model::shipped().unwrap().risks(&all[0], all[1..].iter()).unwrap().remove(0)
}

#[test]
fn a_leak_of_a_day_shows_only_in_the_longer_history_of_the_same_run() {
    let leak = |hours: f64| (900.0 - 25.0 * hours).max(400.0);
    let [fine, coarse] = [Millis(2000.0), MINUTE * 5.0];
    let recent = (fine, vec![run(fine, 60, NOW, leak)]);
    assert_eq!(risk(std::slice::from_ref(&recent)).warning, None);
    let warned = risk(&[recent.clone(), (coarse, vec![run(coarse, 288, NOW, leak)])]);
    assert!((3.0..5.5).contains(&(warned.time_left.unwrap().expected / HOUR)), "{warned:?}");
    assert_eq!(
        (warned.warning.as_deref(), warned.needed),
        (Some("OOMKilled"), Some(Mebibytes(1264.0)))
    );
    let before_a_restart = run(coarse, 288, NOW - MINUTE * 9.0, leak);
    assert_eq!(risk(&[recent, (coarse, vec![before_a_restart])]).warning, None);
}

#[test]
fn the_level_at_which_a_run_died_of_its_heap_is_the_limit_of_the_next() {
    let died = run(MINUTE, 100, NOW - MINUTE * 85.0, |hours| 500.0 - 240.0 * hours);
    let died = ContainerRun { is_running: false, end: Some("Error".into()), ..died };
    let next = run(MINUTE, 84, NOW, |hours| 435.0 - 240.0 * hours);
    assert_eq!(risk(&[(MINUTE, vec![next.clone()])]).warning, None);
    let warned = risk(&[(MINUTE, vec![died, next])]);
    assert!(
        warned.is_heap && warned.needed.is_none() && warned.advice().unwrap().contains("-Xmx"),
        "{warned:?}"
    );
}

/// The times are seconds before now. The first is the pod's start.
fn verdict(
    starts: &[f64],
    is_down: bool,
    (reason, exit_code): (&str, i32),
    runs: Vec<ContainerRun>,
) -> &'static str {
    let mut times = starts.iter().map(|ago| NOW - Millis::from_seconds(*ago));
    let (first_start, reason, exit_code) = (times.next(), reason.into(), Some(exit_code));
    let restarts = vec![Restarts {
        now: NOW,
        first_start,
        times: times.collect(),
        is_down,
        reason,
        exit_code,
        ..Restarts::default()
    }];
    let history = History { slot: Millis(10_000.0), runs, restarts, ..History::default() };
    let (_, outlook) = outlooks(&history).remove(0);
    outlook.crash_loop().map_or(outlook.name(), |it| it.cause)
}

#[test]
fn a_loop_is_named_by_its_second_failure_and_a_recovery_ends_the_verdict() {
    for (starts, is_down, end, expected) in [
        (&[10.0, 8.0][..], false, ("Error", 1), "undecided"),
        (&[60.0, 58.0], false, ("Error", 1), "recovered"),
        (&[3000.0, 400.0], false, ("Error", 1), "recovered"),
        (&[10.0, 8.0], true, ("Error", 1), "error"),
        (&[10.0, 8.0], false, ("Error", 127), "command"),
        (&[10.0, 8.0], true, ("StartError", 128), "command"),
        (&[10.0, 5.0], false, ("OOMKilled", 137), "memory-limit"),
        (&[3000.0, 5.0], false, ("OOMKilled", 137), "undecided"),
        (&[70.0, 40.0], true, ("Error", 137), "probe"),
        (&[10.0, 8.0], true, ("Completed", 0), "exits"),
        (&[1900.0, 1300.0, 690.0, 70.0], false, ("Error", 1), "error"),
        // The wait before a restart is no part of a run.
        (&[200.0, 199.0, 188.0, 167.0, 126.0, 45.0], false, ("Error", 1), "recovered"),
    ] {
        assert_eq!(verdict(starts, is_down, end, Vec::new()), expected, "{starts:?} {end:?}");
    }
}

#[test]
fn one_failure_after_steady_growth_will_come_again_and_one_after_a_spike_may_not() {
    let growing = |hours: f64| 990.0 - 1000.0 * hours;
    let spike = |hours: f64| if hours < 0.01 { 990.0 } else { 300.0 };
    for (memory, end, expected) in [
        (growing as fn(f64) -> f64, ("OOMKilled", 137), "leak"),
        (growing, ("Error", 134), "heap"),
        (spike, ("OOMKilled", 137), "undecided"),
    ] {
        let failed = run(Millis(10_000.0), 290, NOW - Millis(30_000.0), memory);
        let failed = ContainerRun { is_running: false, end: Some(end.0.into()), ..failed };
        assert_eq!(verdict(&[3000.0, 20.0], false, end, vec![failed]), expected);
    }
    // A run of a minute, which cAdvisor goes on reporting for three slots.
    let mut brief = run(Millis(10_000.0), 9, NOW, |hours| 1430.0 - 54_000.0 * hours);
    brief.slots[6..].iter_mut().for_each(|it| (it.memory, it.memory_rss) = (MIB, 0.0));
    let brief = ContainerRun { is_running: false, end: Some("OOMKilled".into()), ..brief };
    assert_eq!(verdict(&[90.0, 20.0], false, ("OOMKilled", 137), vec![brief]), "leak");
}
