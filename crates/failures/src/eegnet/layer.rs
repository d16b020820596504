//! The layer trait, and the simple layers. A row holds the feature maps at one step of one case.

use rand::RngExt;
use tailfit_learn::{Dense, Matrix, Random};

const DROPOUT_RATE: f64 = 0.25;

pub struct Forward<'a> {
    pub values: &'a [f32],
    pub input: &'a Matrix,
    pub output: &'a mut Matrix,
    /// A random generator during training, and `None` otherwise.
    pub training: Option<&'a mut Random>,
}

pub struct Backward<'a> {
    pub values: &'a [f32],
    pub input: &'a Matrix,
    pub output: &'a Matrix,
    /// The gradient of the loss at the output.
    pub grad: &'a Matrix,
    pub input_grad: &'a mut Matrix,
    /// The layer adds the gradient of its weights to this.
    pub gradient: &'a mut [f32],
}

pub trait Layer {
    fn forward(&mut self, pass: Forward<'_>);

    /// Must follow a forward pass in training mode.
    fn backward(&mut self, pass: Backward<'_>);

    /// Updates the running statistics in `values` from the last training batch.
    fn update_running_stats(&self, _values: &mut [f32]) {}
}

impl Layer for Dense {
    fn forward(&mut self, Forward { values, input, output, .. }: Forward<'_>) {
        Dense::forward(self, values, input, output);
    }

    fn backward(&mut self, pass: Backward<'_>) {
        let Backward { values, input, grad, input_grad, gradient, .. } = pass;
        Dense::backward(self, values, input, grad, input_grad, Some(gradient));
    }
}

/// Puts all values of a case in one row. The field is the number of those values.
pub struct Flatten(pub usize);

impl Layer for Flatten {
    fn forward(&mut self, Forward { input, output, .. }: Forward<'_>) {
        output.copy_from(input, self.0);
    }

    fn backward(&mut self, pass: Backward<'_>) {
        pass.input_grad.copy_from(pass.grad, pass.input.columns());
    }
}

/// Averages each group of `by` steps of a case. Leftover steps are dropped from the start, since the last steps matter
/// most.
pub struct AveragePool {
    pub steps: usize,
    pub by: usize,
}

impl AveragePool {
    /// Each row of the input with the row of the output that it goes to.
    fn links(&self, rows: usize) -> impl Iterator<Item = (usize, usize)> {
        let Self { steps, by } = *self;
        let kept = steps / by;
        (0..rows / steps * kept).flat_map(move |to| {
            (0..by).map(move |it| (to / kept * steps + steps % by + to % kept * by + it, to))
        })
    }
}

impl Layer for AveragePool {
    fn forward(&mut self, Forward { input, output, .. }: Forward<'_>) {
        output.reset(input.rows() / self.steps * (self.steps / self.by), input.columns());
        self.links(input.rows())
            .for_each(|(from, to)| output.add_to_row(to, 0, input.row(from), 1.0 / self.by as f32));
    }

    fn backward(&mut self, Backward { input, grad, input_grad, .. }: Backward<'_>) {
        input_grad.reset(input.rows(), input.columns());
        self.links(input.rows()).for_each(|(from, to)| {
            input_grad.add_to_row(from, 0, grad.row(to), 1.0 / self.by as f32)
        });
    }
}

/// Holds the mask of the last batch.
#[derive(Default)]
pub struct Dropout(Vec<f32>);

impl Dropout {
    fn scale(&self, matrix: &mut Matrix) {
        matrix.values_mut().iter_mut().zip(&self.0).for_each(|(value, factor)| *value *= factor);
    }
}

impl Layer for Dropout {
    fn forward(&mut self, Forward { input, output, training, .. }: Forward<'_>) {
        output.copy_from(input, input.columns());
        if let Some(random) = training {
            let mut draws = vec![0_u8; input.values().len()];
            random.fill(&mut draws[..]);
            let (threshold, kept) = ((DROPOUT_RATE * 256.0) as u8, (1.0 - DROPOUT_RATE) as f32);
            self.0 = draws.into_iter().map(|draw| f32::from(draw >= threshold) / kept).collect();
            self.scale(output);
        }
    }

    fn backward(&mut self, pass: Backward<'_>) {
        pass.input_grad.copy_from(pass.grad, pass.grad.columns());
        self.scale(pass.input_grad);
    }
}
