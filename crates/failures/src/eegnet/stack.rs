//! Layers one after another.

use tailfit_learn::{Matrix, Random};

use super::layer::{Backward, Forward, Layer};

pub struct Stack {
    layers: Vec<Box<dyn Layer>>,
    outputs: Vec<Matrix>,
    grads: [Matrix; 2],
}

impl Stack {
    pub fn new(layers: Vec<Box<dyn Layer>>) -> Self {
        Self { outputs: vec![Matrix::default(); layers.len()], layers, grads: Default::default() }
    }

    pub fn forward<'a>(
        &'a mut self,
        values: &[f32],
        mut input: &'a Matrix,
        mut training: Option<&mut Random>,
    ) -> &'a Matrix {
        for (layer, output) in self.layers.iter_mut().zip(&mut self.outputs) {
            layer.forward(Forward { values, input, output, training: training.as_deref_mut() });
            input = output;
        }
        input
    }

    /// Returns the gradient at `input`, which must be the input of the last forward pass.
    pub fn backward(
        &mut self,
        values: &[f32],
        input: &Matrix,
        grad: &Matrix,
        gradient: &mut [f32],
    ) -> &Matrix {
        self.grads[0].copy_from(grad, grad.columns());
        for (at, layer) in self.layers.iter_mut().enumerate().rev() {
            let (input, [grad, input_grad]) =
                (at.checked_sub(1).map_or(input, |it| &self.outputs[it]), &mut self.grads);
            let output = &self.outputs[at];
            layer.backward(Backward { values, input, output, grad, input_grad, gradient });
            self.grads.swap(0, 1);
        }
        &self.grads[0]
    }

    pub fn update_running_stats(&self, values: &mut [f32]) {
        self.layers.iter().for_each(|it| it.update_running_stats(values));
    }
}
