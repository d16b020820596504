//! Squeeze and excitation: each feature map is scaled by a weight that is computed from the means of all maps.

use tailfit_learn::{Dense, Matrix, Parameters, Random};

use super::activation::Activation;
use super::convolution::MAPS;
use super::layer::{AveragePool, Backward, Forward, Layer};
use super::stack::Stack;

const NARROW: usize = 16;

pub struct Excitation {
    steps: usize,
    /// From the maps to their weights, before the sigmoid.
    gate: Stack,
    weights: Matrix,
}

impl Excitation {
    pub fn new(
        parameters: &mut Parameters,
        steps: usize,
        activation: Activation,
        random: &mut Random,
    ) -> Self {
        let gate = Stack::new(vec![
            Box::new(AveragePool { steps, by: steps }),
            Box::new(Dense::new(parameters, "narrow", [MAPS, NARROW], random)),
            Box::new(activation),
            Box::new(Dense::new(parameters, "widen", [NARROW, MAPS], random)),
        ]);
        Self { steps, gate, weights: Matrix::default() }
    }

    fn add_weighted(&self, rows: &Matrix, sums: &mut Matrix) {
        for row in 0..rows.rows() {
            let weighted = rows.row(row).iter().zip(self.weights.row(row / self.steps));
            for (sum, (it, weight)) in sums.row_mut(row).iter_mut().zip(weighted) {
                *sum += it * weight;
            }
        }
    }
}

impl Layer for Excitation {
    fn forward(&mut self, Forward { values, input, output, training }: Forward<'_>) {
        self.weights.copy_from(self.gate.forward(values, input, training), MAPS);
        for it in self.weights.values_mut() {
            *it = 1.0 / (1.0 + (-*it).min(20.0).exp());
        }
        output.reset(input.rows(), MAPS);
        self.add_weighted(input, output);
    }

    fn backward(&mut self, pass: Backward<'_>) {
        let Backward { values, input, grad, input_grad, gradient, .. } = pass;
        let mut gate_grad = Matrix::zeros(self.weights.rows(), MAPS);
        for row in 0..input.rows() {
            let (case, products) = (row / self.steps, input.row(row).iter().zip(grad.row(row)));
            let sums = gate_grad.row_mut(case).iter_mut().zip(self.weights.row(case));
            for ((sum, weight), (input, grad)) in sums.zip(products) {
                *sum += input * grad * weight * (1.0 - weight);
            }
        }
        input_grad.copy_from(self.gate.backward(values, input, &gate_grad, gradient), MAPS);
        self.add_weighted(grad, input_grad);
    }
}
