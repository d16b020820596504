//! Batch normalisation.

use std::array::from_fn;

use tailfit_learn::{Parameters, wide};

use super::layer::{Backward, Forward, Layer};

const EPSILON: f32 = 1e-5;
/// The weight of the newest batch in the running mean and variance.
const MOMENTUM: f32 = 0.05;

/// Normalises `N` maps. Its parameters are four rows: scale, shift, running mean and running variance.
pub struct BatchNorm<const N: usize> {
    start: usize,
    /// The mean and the variance of the last batch in training.
    batch: [[f32; N]; 2],
}

impl<const N: usize> BatchNorm<N> {
    pub fn new(parameters: &mut Parameters, name: &str) -> Self {
        let start = parameters.values.len();
        let parts = [("weight", 1.0), ("bias", 0.0), ("running_mean", 0.0), ("running_var", 1.0)];
        for (part, value) in parts {
            parameters.add(format!("{name}.{part}"), &[N], || value);
        }
        Self { start, batch: [[0.0; N]; 2] }
    }

    fn own(&self, values: &[f32]) -> [[f32; N]; 4] {
        from_fn(|row| from_fn(|map| values[self.start + row * N + map]))
    }
}

#[inline(always)]
fn mean<const N: usize>(rows: impl ExactSizeIterator<Item = [f32; N]>) -> [f32; N] {
    let (count, mut sum) = (rows.len() as f32, [0.0; N]);
    for row in rows {
        sum = from_fn(|it| sum[it] + row[it]);
    }
    sum.map(|it| it / count)
}

impl<const N: usize> Layer for BatchNorm<N> {
    fn forward(&mut self, Forward { values, input, output, training }: Forward<'_>) {
        output.reshape(input.rows(), N);
        let (rows, [scale, shift, mut centre, mut variance]) =
            (input.chunks::<N>(), self.own(values));
        wide!({
            if training.is_some() {
                centre = mean(rows.iter().copied());
                let deviations = rows.iter().map(|row| from_fn(|it| row[it] - centre[it]));
                variance = mean(deviations.map(|row: [f32; N]| from_fn(|it| row[it] * row[it])));
                self.batch = [centre, variance];
            }
            let gain: [f32; N] = from_fn(|it| scale[it] / (variance[it] + EPSILON).sqrt());
            let offset: [f32; N] = from_fn(|it| shift[it] - centre[it] * gain[it]);
            for (output, row) in output.chunks_mut::<N>().iter_mut().zip(rows) {
                *output = from_fn(|it| row[it] * gain[it] + offset[it]);
            }
        });
    }

    fn backward(&mut self, pass: Backward<'_>) {
        let Backward { values, input, grad, input_grad, gradient, .. } = pass;
        input_grad.reshape(input.rows(), N);
        let ([scale, ..], [centre, variance]) = (self.own(values), self.batch);
        let (rows, grads) = (input.chunks::<N>(), grad.chunks::<N>());
        let inverse = variance.map(|it| (it + EPSILON).sqrt().recip());
        wide!({
            let mean_grad = mean(grads.iter().copied());
            let pairs = rows.iter().zip(grads);
            let covariance: [f32; N] =
                mean(pairs.map(|(row, grad)| from_fn(|it| grad[it] * (row[it] - centre[it]))));
            let correction: [f32; N] = from_fn(|it| covariance[it] * inverse[it] * inverse[it]);
            let gain: [f32; N] = from_fn(|it| scale[it] * inverse[it]);
            let results = input_grad.chunks_mut::<N>().iter_mut();
            for (result, (row, grad)) in results.zip(rows.iter().zip(grads)) {
                *result = from_fn(|it| {
                    gain[it] * (grad[it] - mean_grad[it] - (row[it] - centre[it]) * correction[it])
                });
            }
            for map in 0..N {
                gradient[self.start + map] += covariance[map] * inverse[map] * rows.len() as f32;
                gradient[self.start + N + map] += mean_grad[map] * rows.len() as f32;
            }
        });
    }

    fn update_running_stats(&self, values: &mut [f32]) {
        let running = values[self.start + 2 * N..].iter_mut().zip(self.batch.as_flattened());
        running.for_each(|(running, it)| *running += MOMENTUM * (it - *running));
    }
}
