//! A stack of dense layers that keeps the activations of its last forward pass.

use rand::Rng;

use crate::{Dense, Matrix, Parameters, Random};

/// What follows a layer.
#[derive(Clone, Copy, Debug)]
pub enum Activation {
    /// Nothing.
    Identity,
    /// `max(x, 0)`. In training, a share `dropout` of the units is also zeroed.
    Relu {
        /// The share of units to drop, rounded down to a multiple of 1/256.
        dropout: f32,
    },
    /// `x / √(1 + x²)`: smooth, rising and bounded, like tanh but cheaper.
    Squash,
}

/// A multilayer perceptron.
#[derive(Clone, Debug)]
pub struct Mlp {
    layers: Vec<(Dense, Activation)>,
    /// Fill this in, then call [`Mlp::forward`].
    pub input: Matrix,
    /// Set this to the gradient at the output. [`Mlp::backward`] replaces it with the gradient at
    /// the input.
    pub slope: Matrix,
    outputs: Vec<Matrix>,
    spare: Matrix,
    dropout_bytes: Vec<u8>,
    dropped_out: bool,
}

impl Mlp {
    /// `layers` gives the width and the activation of each.
    pub fn new(
        parameters: &mut Parameters,
        name: &str,
        mut inputs: usize,
        layers: &[(usize, Activation)],
        random: &mut Random,
    ) -> Self {
        let layer = |(index, &(width, activation)): (usize, &(usize, Activation))| {
            let shape = [std::mem::replace(&mut inputs, width), width];
            (Dense::new(parameters, &format!("{name}.{index}"), shape, random), activation)
        };
        Self {
            outputs: vec![Matrix::default(); layers.len()],
            layers: layers.iter().enumerate().map(layer).collect(),
            input: Matrix::default(),
            slope: Matrix::default(),
            spare: Matrix::default(),
            dropout_bytes: Vec::new(),
            dropped_out: false,
        }
    }

    /// Its layers, from the input on.
    pub fn layers(&self) -> impl DoubleEndedIterator<Item = &Dense> {
        self.layers.iter().map(|(layer, _)| layer)
    }

    /// The result of the last forward pass.
    pub fn output(&self) -> &Matrix {
        self.outputs.last().unwrap_or(&self.input)
    }

    /// Runs on [`Mlp::input`]. Dropout applies if there is a source of randomness.
    pub fn forward(&mut self, values: &[f32], mut training: Option<&mut Random>) -> &Matrix {
        self.dropped_out = training.is_some();
        let mut input = &self.input;
        for ((layer, activation), output) in self.layers.iter().zip(&mut self.outputs) {
            layer.forward(values, input, output);
            let units = output.values_mut();
            match (*activation, training.as_deref_mut()) {
                (Activation::Identity, _) => {}
                (Activation::Squash, _) => {
                    units.iter_mut().for_each(|x| *x /= (1.0 + *x * *x).sqrt())
                }
                (Activation::Relu { .. }, None) => units.iter_mut().for_each(|x| *x = x.max(0.0)),
                (Activation::Relu { dropout }, Some(random)) => {
                    self.dropout_bytes.resize(units.len(), 0);
                    random.fill_bytes(&mut self.dropout_bytes);
                    let (threshold, scale) = ((dropout * 256.0) as u8, (1.0 - dropout).recip());
                    for (x, byte) in units.iter_mut().zip(&self.dropout_bytes) {
                        *x = x.max(0.0) * if *byte < threshold { 0.0 } else { scale };
                    }
                }
            }
            input = output;
        }
        input
    }

    /// Takes [`Mlp::slope`] back through the last forward pass, adding to `gradient` if given.
    pub fn backward(&mut self, values: &[f32], mut gradient: Option<&mut [f32]>) -> &Matrix {
        for (index, (layer, activation)) in self.layers.iter().enumerate().rev() {
            let units = self.slope.values_mut().iter_mut().zip(self.outputs[index].values());
            match *activation {
                Activation::Identity => {}
                Activation::Squash => units.for_each(|(slope, y)| {
                    let room = (1.0 - y * y).max(0.0);
                    *slope *= room * room.sqrt();
                }),
                Activation::Relu { dropout } => {
                    let scale = if self.dropped_out { (1.0 - dropout).recip() } else { 1.0 };
                    units.for_each(|(slope, y)| *slope *= if *y > 0.0 { scale } else { 0.0 });
                }
            }
            let input = index.checked_sub(1).map_or(&self.input, |below| &self.outputs[below]);
            layer.backward(values, input, &self.slope, &mut self.spare, gradient.as_deref_mut());
            std::mem::swap(&mut self.slope, &mut self.spare);
        }
        &self.slope
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random;

    #[test]
    fn gradients_match_finite_differences() {
        let mut parameters = Parameters::default();
        let layers = [
            (5, Activation::Squash),
            (4, Activation::Relu { dropout: 0.25 }),
            (1, Activation::Identity),
        ];
        let mut mlp = Mlp::new(&mut parameters, "net", 3, &layers, &mut random(0));
        mlp.input.reset(2, 3);
        mlp.input.values_mut().copy_from_slice(&[0.3, -1.0, 0.8, 1.2, 0.5, -0.4]);
        // The same seed drops the same units each time.
        let total = |mlp: &mut Mlp, values: &[f32]| -> f32 {
            mlp.forward(values, Some(&mut random(1))).values().iter().sum()
        };

        total(&mut mlp, &parameters.values);
        let mut gradient = vec![0.0; parameters.values.len()];
        mlp.slope.reset(2, 1);
        mlp.slope.values_mut().fill(1.0);
        let input_slope = mlp.backward(&parameters.values, Some(&mut gradient)).clone();
        assert!(gradient.iter().filter(|slope| slope.abs() > 0.01).count() > 20);

        const STEP: f32 = 1e-3;
        for (index, slope) in gradient.iter().enumerate() {
            let [low, high] = [-STEP, STEP].map(|step| {
                let mut values = parameters.values.clone();
                values[index] += step;
                total(&mut mlp, &values)
            });
            assert!(((high - low) / (2.0 * STEP) - slope).abs() < 2e-3, "weight {index}");
        }
        for (index, slope) in input_slope.values().iter().enumerate() {
            let [low, high] = [-STEP, STEP].map(|step| {
                let mut moved = mlp.clone();
                moved.input.values_mut()[index] += step;
                total(&mut moved, &parameters.values)
            });
            assert!(((high - low) / (2.0 * STEP) - slope).abs() < 2e-3, "input {index}");
        }
    }
}
