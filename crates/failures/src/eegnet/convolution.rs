//! EEGNet's three convolutions. Widths are constants, so that a row stays in registers.

use std::ops::Range;

use rand::RngExt;
use tailfit_learn::{Parameters, Random, wide};

use super::layer::{Backward, Forward, Layer};

/// The filters over time.
pub const FILTERS: usize = 16;
/// Each filter has two mixtures of the channels.
pub const MAPS: usize = 2 * FILTERS;
/// Outputs that are computed together.
const BLOCK: usize = 4;

fn add_weights(
    all: &mut Parameters,
    name: &str,
    shape: [usize; 2],
    rng: &mut Random,
) -> Range<usize> {
    let bound = (shape[0] as f32).sqrt().recip();
    all.add(format!("{name}.weight"), &shape, || rng.random_range(-bound..bound))
}

#[inline(always)]
fn add_product<const N: usize>(sum: &mut [f32; N], left: &[f32; N], right: &[f32; N]) {
    *sum = std::array::from_fn(|it| sum[it] + left[it] * right[it]);
}

/// `sums[i] += Σ rows[j] × padded[i + j]`. `padded` has `BLOCK` values to spare.
#[inline(always)]
fn correlate(padded: &[f32], rows: &[[f32; FILTERS]], sums: &mut [[f32; FILTERS]]) {
    for (block, sums) in sums.chunks_mut(BLOCK).enumerate() {
        let mut own = [[0.0; FILTERS]; BLOCK];
        for (row, values) in rows.iter().zip(padded[BLOCK * block..].windows(BLOCK)) {
            for (own, value) in own.iter_mut().zip(values) {
                add_product(own, row, &[*value; FILTERS]);
            }
        }
        sums.iter_mut().zip(&own).for_each(|(sum, own)| add_product(sum, own, &[1.0; FILTERS]));
    }
}

/// Convolves over time, with the same filters for every channel. It takes cases, and gives a row for each channel and
/// step.
pub struct Temporal {
    weights: Range<usize>,
    steps: usize,
    taps: usize,
}

impl Temporal {
    pub fn new(all: &mut Parameters, steps: usize, taps: usize, rng: &mut Random) -> Self {
        Self { weights: add_weights(all, "temporal", [taps, FILTERS], rng), steps, taps }
    }

    fn pad(&self, series: &[f32], padded: &mut Vec<f32>) {
        padded.resize(self.steps + self.taps + BLOCK, 0.0);
        padded[(self.taps - 1) / 2..][..self.steps].copy_from_slice(series);
    }
}

impl Layer for Temporal {
    fn forward(&mut self, Forward { values, input, output, .. }: Forward<'_>) {
        output.reset(input.values().len(), FILTERS);
        let (weights, mut padded) = (values[self.weights.clone()].as_chunks().0, Vec::new());
        let outputs = output.chunks_mut().chunks_exact_mut(self.steps);
        wide!(for (series, output) in input.values().chunks_exact(self.steps).zip(outputs) {
            self.pad(series, &mut padded);
            correlate(&padded, weights, output);
        });
    }

    /// This is the first layer, so its input needs no gradient.
    fn backward(&mut self, Backward { input, grad, gradient, .. }: Backward<'_>) {
        let (gradient, mut padded) = (gradient[self.weights.clone()].as_chunks_mut().0, Vec::new());
        let grads = grad.chunks().chunks_exact(self.steps);
        wide!(for (series, grad) in input.values().chunks_exact(self.steps).zip(grads) {
            self.pad(series, &mut padded);
            correlate(&padded, grad, gradient);
        });
    }
}

/// Mixes the channels, separately for each filter. Map `m` comes from filter `m % FILTERS`.
pub struct Spatial {
    weights: Range<usize>,
    steps: usize,
    channels: usize,
}

impl Spatial {
    pub fn new(all: &mut Parameters, steps: usize, channels: usize, rng: &mut Random) -> Self {
        Self { weights: add_weights(all, "spatial", [channels, MAPS], rng), steps, channels }
    }

    /// For each channel of each case and each mixture: its rows of the input, its first half-row of
    /// the output, and its half-row of weights.
    fn links(&self, rows: usize) -> impl Iterator<Item = (Range<usize>, usize, usize)> {
        let Self { steps, channels, .. } = *self;
        (0..2 * rows / steps).map(move |it| {
            let (series, mixture) = (it / 2, it % 2);
            let output = 2 * (series / channels) * steps + mixture;
            (series * steps..(series + 1) * steps, output, 2 * (series % channels) + mixture)
        })
    }
}

impl Layer for Spatial {
    fn forward(&mut self, Forward { values, input, output, .. }: Forward<'_>) {
        output.reset(input.rows() / self.channels, MAPS);
        let weights = values[self.weights.clone()].as_chunks::<FILTERS>().0;
        let (inputs, outputs) = (input.chunks(), output.chunks_mut());
        wide!(for (from, to, weight) in self.links(inputs.len()) {
            for (input, output) in inputs[from].iter().zip(outputs[to..].chunks_mut(2)) {
                add_product(&mut output[0], input, &weights[weight]);
            }
        });
    }

    fn backward(&mut self, pass: Backward<'_>) {
        let Backward { values, input, grad, input_grad, gradient, .. } = pass;
        input_grad.reset(input.rows(), FILTERS);
        let weights = values[self.weights.clone()].as_chunks::<FILTERS>().0;
        let (inputs, grads, input_grads) = (input.chunks(), grad.chunks(), input_grad.chunks_mut());
        let gradient = gradient[self.weights.clone()].as_chunks_mut().0;
        wide!(for (from, to, weight) in self.links(inputs.len()) {
            let mut sum = gradient[weight];
            let rows = inputs[from.clone()].iter().zip(&mut input_grads[from]);
            for ((input, input_grad), grad) in rows.zip(grads[to..].chunks(2)) {
                add_product(input_grad, &grad[0], &weights[weight]);
                add_product(&mut sum, &grad[0], input);
            }
            gradient[weight] = sum;
        });
    }
}

/// Convolves over time, separately for each map: the first half of a separable convolution.
pub struct Depthwise {
    weights: Range<usize>,
    steps: usize,
    taps: usize,
}

impl Depthwise {
    pub fn new(all: &mut Parameters, steps: usize, taps: usize, rng: &mut Random) -> Self {
        Self { weights: add_weights(all, "depthwise", [taps, MAPS], rng), steps, taps }
    }

    /// The taps that fall inside the case for a row of the output, and the row that the first reads.
    fn reach(&self, row: usize) -> (Range<usize>, usize) {
        let (step, lead) = (row % self.steps, (self.taps - 1) / 2);
        let first = lead.saturating_sub(step);
        (first..self.taps.min(self.steps + lead - step), row + first - lead)
    }
}

impl Layer for Depthwise {
    fn forward(&mut self, Forward { values, input, output, .. }: Forward<'_>) {
        output.reshape(input.rows(), MAPS);
        let (weights, inputs) = (values[self.weights.clone()].as_chunks().0, input.chunks());
        wide!(for (row, output) in output.chunks_mut().iter_mut().enumerate() {
            let ((taps, first), mut sum) = (self.reach(row), [0.0; MAPS]);
            for (weight, input) in weights[taps].iter().zip(&inputs[first..]) {
                add_product(&mut sum, weight, input);
            }
            *output = sum;
        });
    }

    fn backward(&mut self, pass: Backward<'_>) {
        let Backward { values, input, grad, input_grad, gradient, .. } = pass;
        input_grad.reset(input.rows(), MAPS);
        let weights = values[self.weights.clone()].as_chunks::<MAPS>().0;
        let gradient = gradient[self.weights.clone()].as_chunks_mut().0;
        let (inputs, input_grads) = (input.chunks(), input_grad.chunks_mut());
        wide!(for (row, grad) in grad.chunks().iter().enumerate() {
            let (taps, first) = self.reach(row);
            for (tap, from) in taps.zip(first..) {
                add_product(&mut input_grads[from], grad, &weights[tap]);
                add_product(&mut gradient[tap], grad, &inputs[from]);
            }
        });
    }
}
