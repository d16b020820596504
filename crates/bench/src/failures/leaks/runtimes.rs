//! Warnings for services whose programs the forecaster has never seen.

use tailfit_failures::exhaustion::{Forecast, Forecaster, Sample};
use tailfit_failures::score::Tally;

use super::rivals::Alert;
use super::scoring::{forecasts, probabilities};
use super::services::Run;
use crate::{print_header, spread};

/// A warning must come this many slots before the failure.
const LEAD: usize = 10;

/// Whether each run failed, and its highest score while a warning would count.
fn highest(runs: &[&Run], scores: impl Fn(&[Sample]) -> Vec<f64>) -> Vec<(bool, f64)> {
    let one = |run: &&Run| {
        let counted = run.samples.len().saturating_sub(if run.has_failed { LEAD } else { 0 });
        (run.has_failed, scores(&run.samples[..counted]).into_iter().fold(0.0, f64::max))
    };
    runs.iter().map(one).collect()
}

fn tally(scores: &[(bool, f64)], threshold: f64) -> Tally {
    let count = |failed: bool, least: f64| {
        scores.iter().filter(|it| it.0 == failed && it.1 >= least).count()
    };
    Tally {
        actual: count(true, 0.0),
        caught: count(true, threshold),
        false_alarms: count(false, threshold),
    }
}

/// The best recall of any threshold whose precision is 0.9 or more.
fn precise_recall(scores: &[(bool, f64)]) -> f64 {
    let precise =
        scores.iter().map(|it| tally(scores, it.1)).filter(|it| it.precision() >= Some(0.9));
    precise.filter_map(Tally::recall).fold(0.0, f64::max)
}

pub fn report(all: &[Run], forecasters: &[Forecaster]) {
    let without_heap = |run: &Run| Run {
        samples: run.samples.iter().map(|it| Sample { heap: f32::NAN, ..*it }).collect(),
        ..run.clone()
    };
    let blind = Vec::from_iter(all.iter().map(without_heap));
    print_header(&[
        "Services",
        "Failed",
        "Healthy",
        "Recall",
        "Precision",
        "Recall at precision 0.9",
        "The same of the best predict_linear",
    ]);
    for (name, runs, runtime) in [
        ("All", all, ""),
        ("Python", all, "python"),
        ("Node", all, "node"),
        ("JVM", all, "jvm"),
        ("JVM, with no metrics of its heap", &blind, "jvm"),
    ] {
        let runs = Vec::from_iter(runs.iter().filter(|it| it.runtime.starts_with(runtime)));
        let ours = Vec::from_iter(
            forecasters
                .iter()
                .map(|it| highest(&runs, |samples| probabilities(&forecasts(it, samples, 0)))),
        );
        let [recall, precision] = [Tally::recall, Tally::precision].map(|of| {
            spread(ours.iter().map(|it| of(tally(it, Forecast::THRESHOLD)).unwrap_or(0.0)), 2)
        });
        let precise = spread(ours.iter().map(|it| precise_recall(it)), 2);
        let linear =
            Alert::linear().map(|alert| precise_recall(&highest(&runs, |it| alert.scores(it))));
        let failed = runs.iter().filter(|it| it.has_failed).count();
        println!(
            "| {name} | {failed} | {} | {recall} | {precision} | {precise} | {:.2} |",
            runs.len() - failed,
            linear.fold(0.0, f64::max)
        );
    }
}
