//! Layers one after another.

use tailfit_learn::{Matrix, Random};

use super::layer::{Back, Layer};

pub struct Stack {
    layers: Vec<Box<dyn Layer>>,
    outputs: Vec<Matrix>,
    slopes: [Matrix; 2],
}

impl Stack {
    pub fn new(layers: Vec<Box<dyn Layer>>) -> Self {
        Self { outputs: vec![Matrix::default(); layers.len()], layers, slopes: Default::default() }
    }

    pub fn forward<'a>(
        &'a mut self,
        values: &[f32],
        mut input: &'a Matrix,
        mut training: Option<&mut Random>,
    ) -> &'a Matrix {
        for (layer, output) in self.layers.iter_mut().zip(&mut self.outputs) {
            layer.forward(values, input, output, training.as_deref_mut());
            input = output;
        }
        input
    }

    /// Gives the slope at `input`, which must be that of the last pass.
    pub fn backward(
        &mut self,
        values: &[f32],
        input: &Matrix,
        slope: &Matrix,
        gradient: &mut [f32],
    ) -> &Matrix {
        self.slopes[0].copy_from(slope, slope.columns());
        for (at, layer) in self.layers.iter_mut().enumerate().rev() {
            let (input, [slope, input_slope]) =
                (at.checked_sub(1).map_or(input, |it| &self.outputs[it]), &mut self.slopes);
            layer.backward(Back {
                values,
                input,
                output: &self.outputs[at],
                slope,
                input_slope,
                gradient,
            });
            self.slopes.swap(0, 1);
        }
        &self.slopes[0]
    }

    pub fn remember(&self, values: &mut [f32]) {
        self.layers.iter().for_each(|it| it.remember(values));
    }
}
