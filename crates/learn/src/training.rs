//! The training loop.

use rand::seq::SliceRandom;

use crate::adam::Adam;
use crate::{Random, random};

const STEPS_BETWEEN_CHECKS: usize = 50;

/// A network together with the rows that it learns from.
pub trait Learner {
    /// Its weights.
    fn values(&mut self) -> &mut [f32];
    /// Adds the gradient of the mean loss over `rows` to `gradient`.
    fn add_gradient(&mut self, rows: &[usize], gradient: &mut [f32], random: &mut Random);
    /// The mean loss over `rows`.
    fn loss(&mut self, rows: &[usize]) -> f64;
    /// Puts the weights back within any constraint, after each step.
    fn constrain(&mut self) {}
}

/// How long and how fast to train.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The number of optimiser steps.
    pub steps: usize,
    /// The rows in each step's batch.
    pub batch: usize,
    /// The learning rate at the start.
    pub rate: f32,
    /// Whether the rate falls to zero along a cosine.
    pub anneal: bool,
}

/// Trains on the rows `training`. If there are `validation` rows, the weights that did best on them
/// are kept. `report` is called after each step.
pub fn fit(
    learner: &mut dyn Learner,
    training: &[usize],
    validation: &[usize],
    schedule: Schedule,
    seed: u64,
    report: &dyn Fn(),
) {
    let mut random = random(seed);
    let mut gradient = vec![0.0; learner.values().len()];
    let mut adam = Adam::new(gradient.len());
    let mut order = training.to_vec();
    let batch = schedule.batch.min(order.len());
    let mut next = order.len();
    let mut best: Option<(f64, Vec<f32>)> = None;
    for step in 0..schedule.steps {
        if next + batch > order.len() {
            order.shuffle(&mut random);
            next = 0;
        }
        gradient.fill(0.0);
        learner.add_gradient(&order[next..next + batch], &mut gradient, &mut random);
        next += batch;
        let angle = std::f32::consts::PI * step as f32 / schedule.steps as f32;
        let decay = if schedule.anneal { (1.0 + angle.cos()) / 2.0 } else { 1.0 };
        adam.step(learner.values(), &gradient, schedule.rate * decay);
        learner.constrain();
        let is_checked = (step + 1) % STEPS_BETWEEN_CHECKS == 0 || step + 1 == schedule.steps;
        if is_checked && !validation.is_empty() {
            let loss = learner.loss(validation);
            if loss < best.as_ref().map_or(f64::INFINITY, |(least, _)| *least) {
                best = Some((loss, learner.values().to_vec()));
            }
        }
        report();
    }
    if let Some((_, values)) = best {
        learner.values().copy_from_slice(&values);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fits one number to rows that each hold a number.
    struct Constant([f32; 1], Vec<f32>);

    impl Learner for Constant {
        fn values(&mut self) -> &mut [f32] {
            &mut self.0
        }
        fn add_gradient(&mut self, rows: &[usize], gradient: &mut [f32], _: &mut Random) {
            gradient[0] += rows.iter().map(|&row| self.0[0] - self.1[row]).sum::<f32>();
        }
        fn loss(&mut self, rows: &[usize]) -> f64 {
            rows.iter().map(|&row| f64::from(self.0[0] - self.1[row]).powi(2)).sum()
        }
    }

    #[test]
    fn it_finds_the_mean_or_stops_where_validation_is_best() {
        let fitted = |validation: &[usize]| {
            let mut learner = Constant([0.0], vec![1.0, 3.0, 0.5]);
            let schedule = Schedule { steps: 10_000, batch: 2, rate: 0.001, anneal: true };
            fit(&mut learner, &[0, 1], validation, schedule, 0, &|| {});
            learner.0[0]
        };
        assert!((fitted(&[]) - 2.0).abs() < 0.01);
        assert!((fitted(&[2]) - 0.5).abs() < 0.03);
    }

    #[test]
    fn a_row_with_a_nan_gradient_is_skipped_and_the_last_steps_count() {
        let mut learner = Constant([0.0], vec![1000.0, f32::NAN]);
        let schedule = Schedule { steps: 98, batch: 1, rate: 0.01, anneal: false };
        fit(&mut learner, &[0, 1], &[0], schedule, 0, &|| {});
        assert!((learner.0[0] - 0.49).abs() < 0.001, "{:?}", learner.0);
    }
}
