//! Trains the forecaster. Only the container is labelled, so the network also learns which stretch shows a leak.

use tailfit_learn::{Learner, Random, Schedule, fit};

use super::features::{Stretch, stretches};
use super::network::{Forecaster, OUTPUTS, Pooled};
use super::usage::Sample;

const EPOCHS: usize = 10;
const BATCH: usize = 64;
const LEARNING_RATE: f32 = 0.003;
/// The weights shrink by this share in each step.
const DECAY: f32 = 3e-5;
/// The weight of the time left in the loss.
const TIME_WEIGHT: f64 = 0.1;

/// One moment in the life of a container.
pub struct Example {
    stretches: Vec<Stretch>,
    slots_left: Option<f64>,
    weight: f64,
}

impl Example {
    /// `slots_left` is `None` if the container does not run out of memory. The result is `None` if too little is known.
    pub fn new(samples: &[Sample], slots_left: Option<f64>, weight: f64) -> Option<Self> {
        let stretches = Some(stretches(samples)).filter(|it| !it.is_empty())?;
        Some(Self { stretches, slots_left, weight })
    }

    /// The cross-entropy and the time's negative log-likelihood, with their slopes by the three pooled outputs.
    fn loss(&self, pooled: &Pooled) -> (f64, [f64; OUTPUTS]) {
        let Pooled { probability, mean, deviation, .. } = *pooled;
        let Some(left) = self.slots_left else {
            return (
                -self.weight * (1.0 - probability).ln(),
                [self.weight * probability, 0.0, 0.0],
            );
        };
        // A moment that shows no leak cannot tell its time, and draws no warning either.
        let (error, timed) = ((mean - left.ln()) / deviation, TIME_WEIGHT * probability);
        let loss = -probability.ln() + timed * (error * error / 2.0 + deviation.ln());
        let of_time =
            [error / deviation, 1.0 - error * error].map(|it| timed * it.clamp(-10.0, 10.0));
        (self.weight * loss, [probability - 1.0, of_time[0], of_time[1]].map(|it| self.weight * it))
    }
}

struct Training<'a> {
    forecaster: Forecaster,
    examples: &'a [Example],
}

impl Training<'_> {
    /// Returns the mean loss, and leaves its slope in the network.
    fn forward(&mut self, rows: &[usize]) -> f64 {
        let Forecaster { parameters, layers } = &mut self.forecaster;
        let examples = || rows.iter().map(|it| &self.examples[*it]);
        layers.input.set_rows(examples().flat_map(|it| &it.stretches).map(|it| &it.inputs));
        let mut slope = layers.forward(&parameters.values, None).clone();
        let (mut first, mut total) = (0, 0.0);
        for example in examples() {
            let pooled = Pooled::of(&example.stretches, &slope, first);
            let (loss, slopes) = example.loss(&pooled);
            for (row, weight) in (first..).zip(pooled.weights) {
                slope
                    .row_mut(row)
                    .copy_from_slice(&slopes.map(|it| (it * weight) as f32 / rows.len() as f32));
            }
            (first, total) = (first + example.stretches.len(), total + loss);
        }
        layers.slope = slope;
        total / rows.len() as f64
    }
}

impl Learner for Training<'_> {
    fn values(&mut self) -> &mut [f32] {
        &mut self.forecaster.parameters.values
    }

    fn add_gradient(&mut self, rows: &[usize], gradient: &mut [f32], _: &mut Random) {
        self.forward(rows);
        self.forecaster.layers.backward(&self.forecaster.parameters.values, Some(gradient));
    }

    fn loss(&mut self, rows: &[usize]) -> f64 {
        self.forward(rows)
    }

    fn constrain(&mut self) {
        self.values()
            .iter_mut()
            .for_each(|it| *it = if it.abs() < 1e-12 { 0.0 } else { *it * (1.0 - DECAY) });
    }
}

impl Forecaster {
    /// The same seed gives the same forecaster.
    pub fn train(examples: &[Example], seed: u64) -> Self {
        let mut training = Training { forecaster: Self::untrained(seed), examples };
        let steps = examples.len() * EPOCHS / BATCH;
        let schedule = Schedule { steps, batch: BATCH, rate: LEARNING_RATE, anneal: true };
        fit(&mut training, &Vec::from_iter(0..examples.len()), &[], schedule, seed, &|| {});
        training.forecaster
    }
}
