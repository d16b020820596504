//! Leaks of hours or days on real series, and false warnings on the same series as they are.

use anyhow::{Context, Result};
use rayon::prelude::*;
use tailfit_core::{DAY, HOUR, hash, stats};
use tailfit_failures::exhaustion::{Forecast, Forecaster, Sample};

use super::rivals::Alert;
use super::scoring::{forecasts, probabilities};
use super::series::{Dice, LIMITS, Leak, Series};
use crate::{print_header, spread};

const LEAKS_OF_A_SERIES: usize = 40;
/// The range of limits is cut into this many equal parts, and each series gets a limit from every part.
const LIMITS_OF_A_SERIES: usize = 20;
/// A warning is in time if this share of the leak's time is left.
const SHARE_LEFT: f64 = 0.1;

struct Cases<'a> {
    leaks: Vec<Leak>,
    healthy: Vec<(&'a Series, Vec<Sample>)>,
}

/// A score for each sample of each case.
struct Scores {
    leaks: Vec<Vec<f64>>,
    healthy: Vec<Vec<f64>>,
}

impl<'a> Cases<'a> {
    fn of(all: &'a [Series]) -> Self {
        let (mut leaks, mut healthy) = (Vec::new(), Vec::new());
        for series in all {
            let dice = &mut Dice(hash::derive(series.memory.len() as u64, &series.name));
            leaks.extend(
                (0..10 * LEAKS_OF_A_SERIES)
                    .filter_map(|_| series.usual_leak(dice))
                    .take(LEAKS_OF_A_SERIES),
            );
            for part in 0..LIMITS_OF_A_SERIES {
                let place = (part as f64 + dice.unit()) / LIMITS_OF_A_SERIES as f64;
                healthy.push((series, series.under(LIMITS[0] + (LIMITS[1] - LIMITS[0]) * place)));
            }
        }
        Self { leaks, healthy }
    }

    fn days(&self) -> f64 {
        self.healthy.iter().map(|(series, it)| series.slot * it.len() as f64 / DAY).sum()
    }

    /// `score` is given the first sample that matters.
    fn scores(&self, score: impl Fn(&[Sample], usize) -> Vec<f64> + Sync) -> Scores {
        Scores {
            leaks: self.leaks.par_iter().map(|it| score(&it.samples, it.onset)).collect(),
            healthy: self.healthy.par_iter().map(|(_, it)| score(it, 0)).collect(),
        }
    }

    /// For each leak, its highest score while a warning is still in time.
    fn in_time(&self, scores: &Scores) -> Vec<f64> {
        let highest = |(leak, scores): (&Leak, &Vec<f64>)| {
            let last =
                leak.death() - ((leak.death() - leak.onset) as f64 * SHARE_LEFT).ceil() as usize;
            scores[leak.onset + 1..=last].iter().copied().fold(0.0, f64::max)
        };
        self.leaks.iter().zip(&scores.leaks).map(highest).collect()
    }

    /// The highest threshold that warns of this share of the leaks in time.
    fn threshold_for(&self, scores: &Scores, recall: f64) -> f64 {
        let mut highest = self.in_time(scores);
        highest.sort_by(|a, b| b.total_cmp(a));
        highest[((recall * highest.len() as f64).round() as usize).clamp(1, highest.len()) - 1]
    }

    /// The recall, the false warnings in 100 container-days, and the median share of a leak's time that is left.
    fn figures(&self, scores: &Scores, threshold: f64) -> [f64; 3] {
        let recall = stats::mean(self.in_time(scores).iter().map(|it| f64::from(*it >= threshold)));
        // Warnings count as one until an hour passes without any.
        let episodes = |((series, _), scores): (&(&Series, _), &Vec<f64>)| {
            let warned = Vec::from_iter((0..scores.len()).filter(|at| scores[*at] >= threshold));
            warned.chunk_by(|a, b| series.slot * (b - a) as f64 <= HOUR).count()
        };
        let wrong: usize = self.healthy.iter().zip(&scores.healthy).map(episodes).sum();
        let left = |(leak, scores): (&Leak, &Vec<f64>)| {
            let first = (leak.onset + 1..leak.death())
                .find(|at| scores[*at] >= threshold)
                .unwrap_or(leak.death());
            (leak.death() - first) as f64 / (leak.death() - leak.onset) as f64
        };
        let mut left = Vec::from_iter(self.leaks.iter().zip(&scores.leaks).map(left));
        [recall, 100.0 * wrong as f64 / self.days(), stats::quantile(&mut left, 0.5).unwrap_or(0.0)]
    }

    /// Over the moments at which a leak has a warning: how often the range holds the truth, and the median error.
    fn time_left(&self, forecaster: &Forecaster) -> [f64; 2] {
        let of_leak = |leak: &Leak| {
            let all = forecasts(forecaster, &leak.samples[..leak.death()], leak.onset)
                .into_iter()
                .enumerate();
            let warned = Vec::from_iter(all.filter_map(|(at, it)| {
                Some((it.filter(Forecast::warns)?.slots_left, (leak.death() - at) as f64 - 0.5))
            }));
            let holds =
                stats::mean(warned.iter().map(|(range, truth)| {
                    f64::from((range.earliest..=range.latest).contains(truth))
                }));
            let mut errors = Vec::from_iter(
                warned.iter().map(|(range, truth)| (range.expected / truth - 1.0).abs()),
            );
            Some([holds, stats::quantile(&mut errors, 0.5)?])
        };
        let all: Vec<[f64; 2]> = self.leaks.par_iter().filter_map(of_leak).collect();
        [0, 1].map(|at| stats::mean(all.iter().map(|it| it[at])))
    }
}

fn row(name: &str, figures: &[[f64; 3]]) {
    let cell =
        |at: usize, scale: f64, digits| spread(figures.iter().map(|it| scale * it[at]), digits);
    println!("| {name} | {} | {} | {} |", cell(0, 100.0, 1), cell(1, 1.0, 2), cell(2, 100.0, 0));
}

pub fn report(series: &[Series], forecasters: &[Forecaster]) -> Result<()> {
    let cases = Cases::of(series);
    println!(
        "\n{} leaks and {:.0} healthy container-days, from {} series.",
        cases.leaks.len(),
        cases.days(),
        series.len()
    );
    print_header(&[
        "Slow leaks",
        "Warned in time, %",
        "False warnings in 100 days",
        "Median time left, %",
    ]);
    let scores = |it| cases.scores(|samples, first| probabilities(&forecasts(it, samples, first)));
    let ours = Vec::from_iter(forecasters.iter().map(scores));
    let figures = Vec::from_iter(ours.iter().map(|it| cases.figures(it, Forecast::THRESHOLD)));
    row("The forecaster", &figures);
    row(
        "The same, at a recall of 90%",
        &Vec::from_iter(ours.iter().map(|it| cases.figures(it, cases.threshold_for(it, 0.9)))),
    );
    let recall = stats::mean(figures.iter().map(|it| it[0]));
    let tuned = |alert: Alert| {
        let scores = cases.scores(|samples, _| alert.scores(samples));
        let threshold = cases.threshold_for(&scores, recall);
        (alert, threshold, cases.figures(&scores, threshold))
    };
    let (_, share, fixed) = tuned(Alert::FIXED);
    row(&format!("A fixed {:.1}% of the limit", 100.0 * share), &[fixed]);
    let best = Alert::linear().map(tuned).min_by(|a, b| a.2[1].total_cmp(&b.2[1]));
    let (Alert { range, ahead }, share, linear) = best.context("there is no rule")?;
    row(
        &format!("predict_linear over {range} slots, {ahead} ahead, above {:.1}%", 100.0 * share),
        &[linear],
    );
    let times = Vec::from_iter(forecasters.iter().map(|it| cases.time_left(it)));
    let [holds, error] = [0, 1].map(|at| spread(times.iter().map(|it| 100.0 * it[at]), 0));
    println!(
        "\nThe range holds the true time left in {holds}% of warnings, and the median error is {error}%."
    );
    Ok(())
}
