//! EEGNet-SE (Liu, Lai, Huang and Chao), and EEGNet without that block.
//!
//! The paper gives no layer sizes. These have about its number of parameters at its 6 channels by
//! 60 steps, and exactly its number in the block.

mod activation;
mod convolution;
mod excitation;
mod layer;
mod norm;
mod stack;

use tailfit_core::hash;
use tailfit_learn::{Dense, Learner, Matrix, Parameters, Random, Schedule, fit, random};

pub use crate::preprocessing::{Case, Dataset, Layout};
use crate::softmax::{cross_entropy, rows};
pub use activation::Activation;
use convolution::{Depthwise, FILTERS, MAPS, Spatial, Temporal};
use excitation::Excitation;
use layer::{AveragePool, Dropout, Flatten, Layer};
use norm::BatchNorm;
use stack::Stack;

const HIDDEN: usize = 420;
/// The batch size for training and for scoring. A batch of this size fits a core's cache.
pub const BATCH: usize = 32;
const EPOCHS: usize = 100;
const MIN_BATCHES: usize = 300;
const MAX_BATCHES: usize = 2000;
/// A large set gets this many epochs even if that takes more batches, up to the second number.
const FEWEST_EPOCHS: (usize, usize) = (10, 10_000);

/// The choices that define a network.
#[derive(Clone, Copy, Debug)]
pub struct Architecture {
    /// The sizes of its input and output.
    pub layout: Layout,
    /// Whether it has the squeeze-and-excitation block.
    pub has_excitation: bool,
    /// What follows each convolution.
    pub activation: Activation,
}

impl Architecture {
    fn build(self, seed: u64) -> (Stack, Parameters) {
        let Self { layout: Layout { channels, steps, classes }, has_excitation, activation } = self;
        let [first, second] = match steps {
            ..24 => [2, 2],
            24..100 => [2, 4],
            _ => [4, (steps / 64).max(8)],
        };
        let (pooled, left) = (steps / first, steps / first / second);
        let mut parameters = Parameters::default();
        let (own, random) = (&mut parameters, &mut random(seed));
        let mut layers: Vec<Box<dyn Layer>> = vec![
            Box::new(Temporal::new(own, steps, (steps / 2).min(32), random)),
            Box::new(BatchNorm::<FILTERS>::new(own, "temporal_norm")),
            Box::new(activation),
            Box::new(Spatial::new(own, steps, channels, random)),
            Box::new(BatchNorm::<MAPS>::new(own, "spatial_norm")),
            Box::new(activation),
            Box::new(AveragePool { steps, by: first }),
            Box::new(Dropout::default()),
            Box::new(Depthwise::new(own, pooled, pooled.min(16), random)),
            Box::new(Dense::new(own, "pointwise", [MAPS, MAPS], random)),
            Box::new(BatchNorm::<MAPS>::new(own, "separable_norm")),
            Box::new(activation),
            Box::new(AveragePool { steps: pooled, by: second }),
            Box::new(Dropout::default()),
        ];
        if has_excitation {
            layers.push(Box::new(Excitation::new(own, left, activation, random)));
        }
        layers.push(Box::new(Flatten(left * MAPS)));
        layers.push(Box::new(Dense::new(own, "hidden", [left * MAPS, HIDDEN], random)));
        layers.push(Box::new(activation));
        layers.push(Box::new(Dense::new(own, "output", [HIDDEN, classes], random)));
        (Stack::new(layers), parameters)
    }

    /// Untrained parameters.
    pub fn parameters(self) -> Parameters {
        self.build(0).1
    }

    /// Trains for 100 epochs, within a minimum and a maximum number of batches.
    pub fn train(self, dataset: &Dataset<'_>, seed: u64) -> Parameters {
        let batches = |epochs: usize| dataset.examples.len() * epochs / BATCH;
        let most = batches(FEWEST_EPOCHS.0).clamp(MAX_BATCHES, FEWEST_EPOCHS.1);
        self.train_for(dataset, batches(EPOCHS).clamp(MIN_BATCHES, most), seed)
    }

    /// Trains for this many batches.
    pub fn train_for(self, dataset: &Dataset<'_>, steps: usize, seed: u64) -> Parameters {
        let (mut learner, rows) =
            (self.learner(dataset, seed), Vec::from_iter(0..dataset.examples.len()));
        let schedule = Schedule { steps, batch: BATCH, rate: 0.003, anneal: true };
        fit(&mut learner, &rows, &[], schedule, hash::mix(seed, 1), &|| {});
        learner.parameters
    }

    fn learner<'a>(self, dataset: &'a Dataset<'a>, seed: u64) -> NetworkLearner<'a> {
        let (stack, parameters) = self.build(seed);
        let (input, grad) = Default::default();
        NetworkLearner { stack, parameters, dataset, input, grad }
    }

    /// For each case, a logit for each class.
    pub fn scores(self, parameters: &Parameters, cases: &[&Case]) -> Vec<Vec<f64>> {
        let (mut stack, mut input, mut scores) = (self.build(0).0, Matrix::default(), Vec::new());
        for batch in cases.chunks(BATCH) {
            input.set_rows(batch.iter().map(|it| &it.values));
            scores.extend(rows(stack.forward(&parameters.values, &input, None)));
        }
        scores
    }
}

struct NetworkLearner<'a> {
    stack: Stack,
    parameters: Parameters,
    dataset: &'a Dataset<'a>,
    input: Matrix,
    grad: Matrix,
}

impl NetworkLearner<'_> {
    fn pass(&mut self, rows: &[usize], training: Option<&mut Random>) -> f64 {
        let examples = rows.iter().map(|it| self.dataset.examples[*it]);
        self.input.set_rows(examples.clone().map(|(case, _)| &case.values));
        let scores = self.stack.forward(&self.parameters.values, &self.input, training);
        cross_entropy(scores, examples.map(|(_, class)| class), &mut self.grad)
    }
}

impl Learner for NetworkLearner<'_> {
    fn values(&mut self) -> &mut [f32] {
        &mut self.parameters.values
    }

    fn add_gradient(&mut self, rows: &[usize], gradient: &mut [f32], random: &mut Random) {
        self.pass(rows, Some(random));
        self.stack.backward(&self.parameters.values, &self.input, &self.grad, gradient);
        self.stack.update_running_stats(&mut self.parameters.values);
    }

    fn loss(&mut self, rows: &[usize]) -> f64 {
        self.pass(rows, None)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn it_has_the_papers_size() {
        let count = |has_excitation| {
            let layout = Layout { channels: 6, steps: 60, classes: 4 };
            let architecture = Architecture { layout, has_excitation, activation: Activation::Elu };
            architecture.parameters().values.len()
        };
        assert!(count(true).abs_diff(99_908) < 200, "{}", count(true));
        assert_eq!(count(true) - count(false), 99_908 - 98_836);
    }

    #[test]
    fn gradients_match_finite_differences() {
        let (layout, rows, mut rng) =
            (Layout { channels: 3, steps: 27, classes: 3 }, Vec::from_iter(0..12), random(3));
        let case =
            |_| Case { values: (0..81).map(|_| rng.random_range(-2.0..2.0)).collect(), length: 27 };
        let cases: Vec<Case> = rows.iter().map(case).collect();
        let dataset = Dataset { layout, examples: cases.iter().zip((0..3).cycle()).collect() };
        // The other activations have a corner at zero, which breaks finite differences. They have a test of their own.
        for has_excitation in [true, false] {
            let activation = Activation::Hardswish;
            let mut learner =
                Architecture { layout, has_excitation, activation }.learner(&dataset, 1);
            let mut gradient = vec![0.0; learner.values().len()];
            learner.add_gradient(&rows, &mut gradient, &mut random(2));
            let start = learner.parameters.clone();
            // Normalisation takes away what the pointwise bias adds.
            let is_learned = |name: &str| !name.contains("running") && name != "pointwise.bias";
            for tensor in start.tensors().iter().filter(|it| is_learned(&it.name)) {
                let length =
                    gradient[tensor.range.clone()].iter().map(|it| it * it).sum::<f32>().sqrt();
                let [up, down] = [1e-3, -1e-3].map(|step| {
                    learner.parameters = start.clone();
                    for at in tensor.range.clone() {
                        learner.values()[at] += step * gradient[at] / length;
                    }
                    learner.pass(&rows, Some(&mut random(2)))
                });
                let ratio = (up - down) / 2e-3 / f64::from(length);
                assert!((ratio - 1.0).abs() < 0.02, "{}: {ratio}", tensor.name);
            }
        }
    }
}
