//! What the forecaster learns from: real series with and without added leaks, and the two recordings.

use std::collections::BTreeSet;

use rayon::prelude::*;
use tailfit_core::{OUT_OF_MEMORY, Sequences, Window, hash};
use tailfit_failures::exhaustion::{Example, Sample, samples_of};

use super::series::{Dice, LIMITS, Series};
use super::services::Run;

const HEALTHY_SERIES: u64 = 8000;
const LEAKING_SERIES: u64 = 8000;
const MOMENTS_OF_A_HEALTHY_SERIES: usize = 12;
const MOMENTS_OF_A_LEAK: usize = 3;
/// A leak is an example from this share of its time on. Before that, a warning is neither right nor wrong.
const CLEAR_FROM: f64 = 0.5;
const COPIES_OF_A_RUN: u64 = 12;
const MOMENTS_OF_A_RUN: usize = 16;
/// A run that fails should have a warning once the first share of its life or the first number of slots is left. While
/// both of the second are left, it should have none, since it looks like any cache that fills.
const DUE: (f64, f64) = (0.22, 14.0);
const EARLY: (f64, f64) = (0.35, 18.0);
/// The slots of a start.
const START_SLOTS: f64 = 14.0;
/// The least room above a healthy series' peak, as a share of that peak.
const TIGHTEST: f64 = 0.012;
/// The weights of a healthy example and of a failing one, which set how readily the forecaster warns. They were chosen on
/// two folds of the training data.
const SERIES_WEIGHTS: [f64; 2] = [6.0, 1.0];
const SERVICE_WEIGHTS: [f64; 2] = [6.0, 1.0];
const JOB_WEIGHTS: [f64; 2] = [6.0, 12.0];
const START_WEIGHT: f64 = 8.0;
const EARLY_WEIGHT: f64 = 0.7;

/// Every example, from the training part of each source.
pub fn all(series: &[Series], services: &[Run], jobs: &Sequences, seed: u64) -> Vec<Example> {
    let dice = |purpose: &str, number: u64| Dice(hash::mix(hash::derive(seed, purpose), number));
    let mut all = of_jobs(jobs);
    all.par_extend(
        (0..HEALTHY_SERIES)
            .into_par_iter()
            .flat_map_iter(|it| healthy(series, &mut dice("healthy", it))),
    );
    all.par_extend(
        (0..LEAKING_SERIES)
            .into_par_iter()
            .flat_map_iter(|it| leaking(series, &mut dice("leaking", it))),
    );
    let copies = (0..COPIES_OF_A_RUN * services.len() as u64).into_par_iter();
    all.par_extend(copies.flat_map_iter(|it| {
        of_service(&services[it as usize % services.len()], &mut dice("service", it))
    }));
    all
}

/// A random series, often changed in the ways in which healthy containers differ.
fn varied(all: &[Series], dice: &mut Dice) -> Series {
    let mut series = all[dice.below(all.len())].clone();
    if dice.unit() < 0.5 {
        series.memory.reverse();
        series.cpu.reverse();
    }
    let merged = [1, 1, 1, 3][dice.below(4)];
    series.memory =
        series.memory.chunks(merged).map(|it| it.iter().copied().fold(0.0, f32::max)).collect();
    series.cpu = series
        .cpu
        .iter()
        .step_by(merged)
        .map(|it| if dice.0.is_multiple_of(3) { f32::NAN } else { *it })
        .collect();
    let (peak, swing) = (series.peak(), dice.log_uniform([0.15, 2.0]) as f32);
    let (length, size) = (dice.log_uniform([6.0, 600.0]) as f32, dice.uniform([0.05, 0.5]) as f32);
    let (kind, moment) = (dice.below(16), dice.below(series.memory.len()));
    let (day, depth) = (dice.log_uniform([70.0, 900.0]) as f32, dice.uniform([0.15, 0.8]) as f32);
    let steepness = [1.0, 1.0, 1.5, 3.0][dice.below(4)];
    for (at, level) in series.memory.iter_mut().enumerate() {
        *level = peak * (*level / peak).powf(swing);
        *level *= match kind {
            // A heap that is collected, a cache that fills, and a step in load.
            0 => 1.0 - size + size * (at as f32 / length).fract(),
            1 => 1.0 - 1.8 * size * (-(at as f32) / length).exp(),
            2 | 3 if at < moment => 1.0 - 1.3 * size,
            // Daily waves, which are round or have flat nights and days.
            4..=7 => {
                let wave = (std::f32::consts::TAU * (at + moment) as f32 / day).sin();
                1.0 - depth * (0.5 + 0.5 * (wave * steepness).clamp(-1.0, 1.0))
            }
            _ => 1.0,
        };
    }
    series
}

/// Sometimes forgets the older samples, or has a gap. Sometimes the series is a heap in a container whose memory is flat, and sometimes
/// the working set has a file cache.
fn as_seen(samples: &[Sample], dice: &mut Dice) -> Vec<Sample> {
    let kept =
        if dice.unit() < 0.25 { dice.log_uniform([30.0, 1000.0]) as usize } else { samples.len() };
    let mut seen = samples[samples.len().saturating_sub(kept)..].to_vec();
    if dice.unit() < 0.15 {
        let until = seen.len().saturating_sub(dice.log_uniform([2.0, 40.0]) as usize);
        seen.drain(until.saturating_sub(dice.log_uniform([4.0, 200.0]) as usize)..until);
    }
    if dice.unit() < 0.15 {
        let flat = dice.uniform([0.3, 0.95]) as f32;
        seen.iter_mut()
            .for_each(|it| (it.heap, it.resident, it.working_set) = (it.resident, flat, flat));
    } else if dice.unit() < 0.4 {
        let (cache, filling) =
            (dice.log_uniform([0.02, 1.0]) as f32, dice.log_uniform([1.0, 3000.0]) as f32);
        for (at, it) in seen.iter_mut().enumerate() {
            it.working_set =
                (it.resident + cache * (at as f32 / filling).min(1.0)).min(0.995).max(it.resident);
        }
    }
    seen
}

/// A random moment, but often one at which memory has risen most over some number of `slots`, among up to `most` tries.
/// False warnings come at such moments.
fn rising(samples: &[Sample], slots: [f64; 2], most: f64, dice: &mut Dice) -> Option<usize> {
    let (ago, tries) = (dice.log_uniform(slots) as usize, dice.log_uniform([1.0, most]) as usize);
    let level = |at: usize| samples[at].resident.max(samples[at].heap).max(0.0);
    let rise = |at: &usize| (level(*at) - level(at.saturating_sub(ago))) / (1.0 - level(*at));
    (0..tries).map(|_| dice.below(samples.len())).max_by(|a, b| rise(a).total_cmp(&rise(b)))
}

fn healthy(all: &[Series], dice: &mut Dice) -> Vec<Example> {
    // False warnings come under tight limits, so most examples are of those.
    let limit = if dice.unit() < 0.6 {
        1.0 + dice.log_uniform([TIGHTEST, 0.3])
    } else {
        dice.uniform(LIMITS)
    };
    let samples = varied(all, dice).under(limit);
    let mut moment = |_| {
        let at = rising(&samples, [3.0, 600.0], 1000.0, dice)?;
        Example::new(&as_seen(&samples[..=at], dice), None, SERIES_WEIGHTS[0])
    };
    (0..MOMENTS_OF_A_HEALTHY_SERIES).filter_map(&mut moment).collect()
}

fn leaking(all: &[Series], dice: &mut Dice) -> Vec<Example> {
    let (limit, slots) = (
        dice.uniform([1.02, 3.0]).min(dice.uniform([1.02, 4.0])),
        dice.log_uniform([8.0, 2000.0]) as usize,
    );
    let Some(leak) = varied(all, dice).leaking(limit, [6, slots], dice) else { return Vec::new() };
    let mut moment = |_| {
        let at = leak.onset
            + (dice.uniform([CLEAR_FROM, 1.0]) * (leak.death() - leak.onset) as f64) as usize;
        Example::new(
            &as_seen(&leak.samples[..=at], dice),
            Some((leak.death() - at) as f64 - 0.5),
            SERIES_WEIGHTS[1],
        )
    };
    (0..MOMENTS_OF_A_LEAK).filter_map(&mut moment).collect()
}

/// The same run in slots that are `factor` times as short.
fn resampled(samples: &[Sample], factor: f64) -> Vec<Sample> {
    let one = |at: usize| {
        let place = at as f64 / factor;
        let (before, after) =
            (samples[place as usize], samples[(place as usize + 1).min(samples.len() - 1)]);
        let between = |of: fn(&Sample) -> f32| {
            Some(of(&before) + (of(&after) - of(&before)) * place.fract() as f32)
                .filter(|it| !it.is_nan())
                .unwrap_or(of(&before))
        };
        Sample {
            slot: at as f32,
            resident: between(|it| it.resident),
            working_set: between(|it| it.working_set),
            ..before
        }
    };
    (0..(samples.len() as f64 * factor) as usize).map(one).collect()
}

fn of_service(run: &Run, dice: &mut Dice) -> Vec<Example> {
    let factor = if dice.unit() < 0.6 { 1.0 } else { dice.log_uniform([0.4, 10.0]) };
    let mut samples = resampled(&run.samples, factor);
    // A heap's limit may be any part of the container's. A container that is killed is killed at its own.
    let peak = samples.iter().map(|it| it.working_set).fold(0.0, f32::max);
    let scale =
        if run.is_killed { 1.0 } else { (dice.uniform([0.85, 1.15]) as f32).min(0.98 / peak) };
    let exports_heap = dice.unit() < 0.7;
    for it in &mut samples {
        (it.resident, it.working_set) = (it.resident * scale, it.working_set * scale);
        it.heap = if exports_heap { it.heap } else { f32::NAN };
    }
    let count = samples.len() as f64;
    let [due, early] =
        [DUE, EARLY].map(|(share, slots)| count - (share * count).max(slots * factor.min(1.0)));
    let mut moment = |number: usize| {
        // Every start is a steep rise, so a quarter of the examples are of one.
        if number % 4 == 3 {
            let until = early.min(START_SLOTS * factor.max(1.0)).max(3.0);
            return Example::new(
                &samples[..=dice.uniform([2.0, until]) as usize],
                None,
                START_WEIGHT,
            );
        } else if !run.has_failed {
            return Example::new(
                &samples[..=rising(&samples, [3.0, count], 30.0, dice)?],
                None,
                SERVICE_WEIGHTS[0],
            );
        }
        let is_due = number % 4 < 2;
        let at = dice.uniform(if is_due { [due, count] } else { [early / 2.0, early] }) as usize;
        let left = is_due.then_some(count - at as f64 - 0.5);
        Example::new(&samples[..=at], left, if is_due { SERVICE_WEIGHTS[1] } else { EARLY_WEIGHT })
    };
    (0..MOMENTS_OF_A_RUN).filter_map(&mut moment).collect()
}

fn of_jobs(jobs: &Sequences) -> Vec<Example> {
    let is_killed = |it: &&Window| it.label.as_deref() == Some(OUT_OF_MEMORY);
    let killed = BTreeSet::from_iter(jobs.windows.iter().filter(is_killed).map(Window::owner));
    let example = |window: &Window| {
        let left = window
            .lead
            .zip(jobs.slot)
            .filter(|_| is_killed(&window))
            .map(|(lead, slot)| lead / slot);
        let is_clear = left.is_some() || !killed.contains(window.owner());
        let weight = JOB_WEIGHTS[usize::from(left.is_some())];
        Example::new(&samples_of(&jobs.channels, window).filter(|_| is_clear)?, left, weight)
    };
    jobs.windows.iter().cycle().take(3 * jobs.windows.len()).filter_map(example).collect()
}
