//! A fully connected layer.

use std::ops::Range;

use rand::RngExt;

use crate::matrix::{View, add_product};
use crate::{Matrix, Parameters, Random};

/// `output = input × weights + bias`, for each row. The weights have a row for each input.
#[derive(Clone, Debug)]
pub struct Dense {
    weights: Range<usize>,
    bias: Range<usize>,
}

impl Dense {
    /// Adds a layer to `parameters`, with He's initial weights.
    pub fn new(
        parameters: &mut Parameters,
        name: &str,
        [inputs, outputs]: [usize; 2],
        random: &mut Random,
    ) -> Self {
        let bound = (6.0 / inputs as f32).sqrt();
        let initial = || random.random_range(-bound..bound);
        Self {
            weights: parameters.add(format!("{name}.weight"), &[inputs, outputs], initial),
            bias: parameters.add(format!("{name}.bias"), &[outputs], || 0.0),
        }
    }

    /// Where the weights of the leading `inputs` lie among the parameters.
    pub fn weights_of(&self, inputs: usize) -> Range<usize> {
        self.weights.start..self.weights.end.min(self.weights.start + inputs * self.bias.len())
    }

    /// Where all the weights lie.
    pub fn weights(&self) -> Range<usize> {
        self.weights.clone()
    }

    /// Where the bias lies.
    pub fn bias(&self) -> Range<usize> {
        self.bias.clone()
    }

    fn matrix<'a>(&self, values: &'a [f32]) -> View<'a> {
        View::new(&values[self.weights.clone()], self.bias.len())
    }

    /// Computes `output` from `input`.
    pub fn forward(&self, values: &[f32], input: &Matrix, output: &mut Matrix) {
        let bias = &values[self.bias.clone()];
        output.reset(input.rows(), bias.len());
        output.values_mut().chunks_exact_mut(bias.len()).for_each(|row| row.copy_from_slice(bias));
        add_product(output.values_mut(), input.view(), self.matrix(values));
    }

    /// Computes the gradient of the loss at the input (`input_slope`) from that at the output. Adds
    /// the gradient of the weights to `gradient`, if given.
    pub fn backward(
        &self,
        values: &[f32],
        input: &Matrix,
        output_slope: &Matrix,
        input_slope: &mut Matrix,
        gradient: Option<&mut [f32]>,
    ) {
        input_slope.reset(input.rows(), input.columns());
        let weights = self.matrix(values).transposed();
        add_product(input_slope.values_mut(), output_slope.view(), weights);
        if let Some(gradient) = gradient {
            self.add_gradient(input, output_slope, gradient);
        }
    }

    /// Adds only the gradient of the weights, which is all that a first layer needs.
    pub fn add_gradient(&self, input: &Matrix, output_slope: &Matrix, gradient: &mut [f32]) {
        let weights = &mut gradient[self.weights.clone()];
        add_product(weights, input.view().transposed(), output_slope.view());
        let bias = &mut gradient[self.bias.clone()];
        for row in output_slope.values().chunks_exact(bias.len()) {
            bias.iter_mut().zip(row).for_each(|(sum, slope)| *sum += slope);
        }
    }
}
