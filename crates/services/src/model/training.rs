//! Fits a latency model to samples, and calibrates its bound on rows that it has not seen.

use std::collections::BTreeMap;

use rand::seq::SliceRandom;
use rayon::prelude::*;
use tailfit_core::{App, Samples, Target, hash, stats};
use tailfit_learn::{Learner, Random, Schedule, fit, random};

use super::graf::Scaling;
use super::{
    Description, LEAST_LATENCY, LEAST_SAMPLES, LoadRange, Loads, Method, Model, ModelError,
    Network, Profile, Row, Slope,
};
use tailfit_core::progress::{Progress, during};

const FOLDS: usize = 3;
const MAX_RUN_FOLDS: usize = 5;
/// Optimiser steps for each row. Longer fine-tuning on a few rows forgets what the model knew.
const FINE_TUNING_STEPS: usize = 10;
/// Fine-tuning is tried at these shares of the usual learning rate. The lower keeps more of what the model knew.
const FINE_TUNING_RATES: [f32; 2] = [1.0, 0.15];
const VALIDATION_SHARE: f64 = 0.15;
/// The share of latencies that the bound is to cover.
const COVERAGE: f64 = 0.95;
/// The margin is itself estimated, so it is taken this many standard errors further out.
const STANDARD_ERRORS: f64 = 3.0;
/// The lowest quantile of the residuals to use, since new samples always differ a little from old ones.
const LEAST_LEVEL: f64 = 0.975;

/// How to train.
pub struct Training<'a> {
    /// Which network.
    pub method: Method,
    /// What the samples measured.
    pub target: Target,
    /// A model to go on from, rather than fresh weights, once it is [applied to](Model::applied_to)
    /// the application.
    pub start: Option<&'a mut Model>,
    /// Optimiser steps, if not the method's own number.
    pub steps: Option<usize>,
    /// Keys the initial weights, the split and the batches.
    pub seed: u64,
}

/// One fit: the rows that it learns from, and those that it is judged on.
struct Split {
    training: Vec<usize>,
    held_out: Vec<usize>,
}

impl Training<'_> {
    /// With the defaults.
    pub fn new(method: Method, target: Target, seed: u64) -> Self {
        Self { method, target, start: None, steps: None, seed }
    }

    /// Trains on `samples` of `app`. A model that it goes on from keeps its weights, unless the new
    /// ones do better on the rows that were held out.
    pub fn run(
        self,
        app: &App,
        samples: &Samples,
        progress: &dyn Progress,
    ) -> Result<Model, ModelError> {
        let Self { method, target, mut start, steps, seed } = self;
        let method = start.as_ref().map_or(method, |model| model.method());
        let count = samples.rows.len();
        let mut description = Description {
            method,
            target,
            margin: 1.0,
            samples: count,
            live: samples.live || start.as_ref().is_some_and(|model| model.is_live()),
            profile: Profile::new(app),
            load_range: None,
            scaling: None,
            usual_costs: BTreeMap::new(),
        };
        description.usual_costs = description.median_costs(samples);
        let rows = description.rows(samples)?;
        if count < LEAST_SAMPLES {
            return Err(ModelError::TooFewSamples(count));
        }
        // GRAF's scaling holds only within the loads that it was made from.
        let scaled = start.as_ref().filter(|model| model.description.scaling.is_some());
        let kept = scaled.and_then(|model| model.description.load_range);
        description.load_range = kept.or(Some(LoadRange::of(&rows)));
        let is_ours = method == Method::QueueingGnn;
        let splits =
            if is_ours { cross_validation(samples, seed) } else { single_split(count, seed) };
        let fresh_scaling = || {
            let training = Vec::from_iter(splits[0].training.iter().map(|&row| &rows[row]));
            Scaling::of(&training, app.services.len())
        };
        description.scaling = match &start {
            Some(model) => model.description.scaling.clone(),
            None => (!is_ours).then(fresh_scaling),
        };

        let mut first = description.network(hash::derive(seed, "weights"))?;
        start.iter_mut().for_each(|it| first.parameters().clone_from(it.network.parameters()));
        let usual = first.schedule();
        let most_steps = if start.is_some() { FINE_TUNING_STEPS * count } else { usize::MAX };
        let steps = steps.unwrap_or(usual.steps.min(most_steps));
        // Gives the network of the first split, and the residuals of all.
        let fit_at = |share: &f32| {
            let schedule = Schedule { steps, rate: usual.rate * share, ..usual };
            let fit_one = |split: &Split| {
                let mut network = first.clone();
                let mut fitting = Fitting::new(network.as_mut(), &rows);
                let validation: &[usize] = if is_ours { &[] } else { &split.held_out };
                fit(&mut fitting, &split.training, validation, schedule, seed, &|| progress.step());
                let residuals = fitting.residuals(&split.held_out);
                (network, residuals)
            };
            let (mut networks, residuals): (Vec<_>, Vec<_>) =
                splits.par_iter().map(fit_one).unzip();
            (networks.swap_remove(0), residuals.concat())
        };
        let shares =
            &FINE_TUNING_RATES[..if start.is_some() { FINE_TUNING_RATES.len() } else { 1 }];
        let total = steps * splits.len() * shares.len();
        let (network, residuals) = during(progress, "Training the latency model", total, || {
            let better = |a: (_, Vec<f64>), b: (_, Vec<f64>)| {
                if mean_log_error(&b.1) < mean_log_error(&a.1) { b } else { a }
            };
            shares[1..].iter().map(fit_at).fold(fit_at(&shares[0]), better)
        });
        if let Some(start) = start {
            let held_out = Vec::from_iter(splits.iter().flat_map(|it| it.held_out.iter().copied()));
            let before = Fitting::new(start.network.as_mut(), &rows).residuals(&held_out);
            if mean_log_error(&before) <= mean_log_error(&residuals) {
                return Ok(start.with_margin(conformal_margin(before)));
            }
        }
        description.margin = conformal_margin(residuals);
        Ok(Model { description, network, latencies: Vec::new() })
    }
}

fn shuffled(count: usize, seed: u64) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    order.shuffle(&mut random(hash::derive(seed, "split")));
    order
}

fn single_split(count: usize, seed: u64) -> Vec<Split> {
    let mut training = shuffled(count, seed);
    let held_out = training.split_off(count - (count as f64 * VALIDATION_SHARE).ceil() as usize);
    vec![Split { training, held_out }]
}

/// A fit to every row, and then one that leaves out each fold. Where rows come from several runs,
/// whole runs are left out: neighbouring scrapes are too alike to test each other.
fn cross_validation(samples: &Samples, seed: u64) -> Vec<Split> {
    let mut runs = BTreeMap::new();
    for row in &samples.rows {
        let next = runs.len() % MAX_RUN_FOLDS;
        runs.entry(&row.run).or_insert(next);
    }
    let (folds, fold_of): (usize, Vec<usize>) = match runs.len() {
        count if count >= FOLDS => {
            (count.min(MAX_RUN_FOLDS), samples.rows.iter().map(|row| runs[&row.run]).collect())
        }
        // Live samples are in order of time, and the nodes' speed drifts.
        _ if samples.live => {
            (FOLDS, (0..samples.rows.len()).map(|row| row * FOLDS / samples.rows.len()).collect())
        }
        _ => (FOLDS, shuffled(samples.rows.len(), seed).iter().map(|rank| rank % FOLDS).collect()),
    };
    let split = |left_out: Option<usize>| {
        let (held_out, training) =
            (0..fold_of.len()).partition(|&row| Some(fold_of[row]) == left_out);
        Split { training, held_out }
    };
    std::iter::once(None).chain((0..folds).map(Some)).map(split).collect()
}

fn mean_log_error(residuals: &[f64]) -> f64 {
    stats::mean(residuals.iter().map(|it| it.ln().abs()))
}

/// Each residual is a measured latency divided by its prediction.
fn conformal_margin(mut residuals: Vec<f64>) -> f64 {
    let count = residuals.len() as f64;
    let level = COVERAGE + STANDARD_ERRORS * (COVERAGE * (1.0 - COVERAGE) / count).sqrt();
    stats::quantile(&mut residuals, level.max(LEAST_LEVEL)).unwrap_or(1.0).max(1.0)
}

struct Fitting<'a> {
    network: &'a mut dyn Network,
    rows: &'a [Row],
    latencies: Vec<f64>,
    slopes: Vec<Slope>,
}

impl<'a> Fitting<'a> {
    fn new(network: &'a mut dyn Network, rows: &'a [Row]) -> Self {
        Self { network, rows, latencies: Vec::new(), slopes: Vec::new() }
    }

    /// Each row's predicted and measured latency.
    fn predict(&mut self, rows: &[usize], training: Option<&mut Random>) -> Vec<(f64, f64)> {
        let batch: Vec<&Loads> = rows.iter().map(|&row| self.rows[row].loads.as_slice()).collect();
        self.network.forward(&batch, training, &mut self.latencies);
        let measured = rows.iter().map(|&row| self.rows[row].latency.0);
        self.latencies.iter().copied().zip(measured).collect()
    }

    fn residuals(&mut self, rows: &[usize]) -> Vec<f64> {
        let pairs = rows.chunks(64).flat_map(|batch| self.predict(batch, None));
        pairs.map(|(predicted, measured)| measured / predicted.max(LEAST_LATENCY.0)).collect()
    }
}

impl Learner for Fitting<'_> {
    fn values(&mut self) -> &mut [f32] {
        &mut self.network.parameters().values
    }

    fn add_gradient(&mut self, rows: &[usize], gradient: &mut [f32], random: &mut Random) {
        let pairs = self.predict(rows, Some(random));
        let slope =
            |&(predicted, measured)| self.network.loss(predicted, measured).1 / rows.len() as f64;
        let latency_slopes: Vec<f64> = pairs.iter().map(slope).collect();
        self.network.backward(&latency_slopes, Some(gradient), &mut self.slopes);
        self.network.add_prior(gradient);
    }

    fn loss(&mut self, rows: &[usize]) -> f64 {
        let pairs = self.predict(rows, None);
        let loss = |(predicted, measured)| self.network.loss(predicted, measured).0;
        stats::mean(pairs.into_iter().map(loss))
    }

    fn constrain(&mut self) {
        self.network.constrain();
    }
}

#[cfg(test)]
mod tests {
    use tailfit_core::{Api, Cores, Millis, Percentile, Rps, Service, ServiceLoad, Step, Visit};

    use super::*;

    #[test]
    fn weight_gradients_match_finite_differences() {
        let visit = |service, steps| Visit::new(service, "op", steps);
        let calling = |service, cpu, callee| {
            visit(service, vec![Step::cpu(Millis(cpu)), Step::call(Millis(9.0), callee)])
        };
        let request =
            |cpu| calling(0, cpu, calling(1, 4.0, visit(2, vec![Step::cpu(Millis(3.0))])));
        let apis = vec![Api::uniform("all", 1.0, [1.0, 2.0, 6.0].map(request).into())];
        let profile = Profile::new(&App::new(["a", "b", "c"].map(Service::named).into(), apis));
        let row = |(rps, cpu, latency)| {
            let load = |share: f64| {
                Some(ServiceLoad { rps: Rps(rps), replicas: 1.0, cpu: Cores(cpu * share) })
            };
            let loads = vec![load(0.9), load(1.0), load(0.8)];
            Row { loads, latency: Millis(latency), extra_cpu: Millis::ZERO }
        };
        let rows = [(50.0, 0.3, 300.0), (70.0, 0.6, 30.0), (90.0, 0.5, 110.0)].map(row);

        for method in Method::ALL {
            let scaling = (method != Method::QueueingGnn).then(|| Scaling::of(&rows.each_ref(), 3));
            let target = Target::overall(Percentile::P95);
            let description = Description {
                method,
                target,
                margin: 1.0,
                samples: 3,
                live: false,
                profile: profile.clone(),
                load_range: Some(LoadRange::of(&rows)),
                scaling,
                usual_costs: BTreeMap::new(),
            };
            let mut network = description.network(0).unwrap();
            let tensors = network.parameters().tensors().to_vec();
            // A last layer that starts at nearly zero would hide the layers below it.
            let mut matrices = tensors.iter().filter(|it| it.shape.len() == 2);
            let last = matrices.rfind(|it| it.name.starts_with("readout")).unwrap();
            let weights = &mut network.parameters().values[last.range.clone()];
            weights.iter_mut().for_each(|weight| *weight *= 20.0);
            let mut fitting = Fitting::new(network.as_mut(), &rows);
            let mut gradient = vec![0.0; fitting.values().len()];
            fitting.add_gradient(&[0, 1, 2], &mut gradient, &mut random(0));
            let mut prior = vec![0.0; gradient.len()];
            fitting.network.add_prior(&mut prior);

            // The steepest weight of each tensor. The same seed drops out the same units.
            for tensor in tensors {
                let steepness = |at: &usize| gradient[*at].abs();
                let at = tensor.range.max_by(|a, b| steepness(a).total_cmp(&steepness(b))).unwrap();
                let start = fitting.values()[at];
                let [low, high] = [-2e-4, 2e-4].map(|step| {
                    fitting.values()[at] = start + step;
                    let pairs = fitting.predict(&[0, 1, 2], Some(&mut random(0)));
                    stats::mean(pairs.into_iter().map(|(p, m)| fitting.network.loss(p, m).0))
                });
                fitting.values()[at] = start;
                let (exact, numeric) = (f64::from(gradient[at] - prior[at]), (high - low) / 4e-4);
                assert!(exact.abs() > 1e-3, "{method} {} is not tested", tensor.name);
                assert!(
                    (numeric - exact).abs() < 0.03 * exact.abs() + 3e-4,
                    "{method} {}: {exact} against {numeric}",
                    tensor.name
                );
            }
        }
    }
}
