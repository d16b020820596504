//! What a layer is, and the simple ones. A row holds the feature maps at one step of one case.

use rand::RngExt;
use tailfit_learn::{Dense, Matrix, Random};

const DROPPED: f64 = 0.25;

pub struct Back<'a> {
    pub values: &'a [f32],
    pub input: &'a Matrix,
    pub output: &'a Matrix,
    /// Of the loss, at the output.
    pub slope: &'a Matrix,
    pub input_slope: &'a mut Matrix,
    /// The weights' slopes are added to it.
    pub gradient: &'a mut [f32],
}

pub trait Layer {
    /// It is given a generator only in training.
    fn forward(
        &mut self,
        values: &[f32],
        input: &Matrix,
        output: &mut Matrix,
        training: Option<&mut Random>,
    );

    /// Follows a pass in training.
    fn backward(&mut self, back: Back<'_>);

    /// Keeps what it must know of the last batch in training.
    fn remember(&self, _values: &mut [f32]) {}
}

impl Layer for Dense {
    fn forward(
        &mut self,
        values: &[f32],
        input: &Matrix,
        output: &mut Matrix,
        _: Option<&mut Random>,
    ) {
        Dense::forward(self, values, input, output);
    }

    fn backward(&mut self, Back { values, input, slope, input_slope, gradient, .. }: Back<'_>) {
        Dense::backward(self, values, input, slope, input_slope, Some(gradient));
    }
}

/// Puts all of a case, which is this many values, in one row.
pub struct Flatten(pub usize);

impl Layer for Flatten {
    fn forward(&mut self, _: &[f32], input: &Matrix, output: &mut Matrix, _: Option<&mut Random>) {
        output.copy_from(input, self.0);
    }

    fn backward(&mut self, back: Back<'_>) {
        back.input_slope.copy_from(back.slope, back.input.columns());
    }
}

/// Averages each `by` of a case's `steps`. What is left over is dropped from the start, since the
/// end says most.
pub struct Pool {
    pub steps: usize,
    pub by: usize,
}

impl Pool {
    /// Each row of the input with the row of the output that it goes to.
    fn links(&self, rows: usize) -> impl Iterator<Item = (usize, usize)> {
        let Self { steps, by } = *self;
        let kept = steps / by;
        (0..rows / steps * kept).flat_map(move |to| {
            (0..by).map(move |it| (to / kept * steps + steps % by + to % kept * by + it, to))
        })
    }
}

impl Layer for Pool {
    fn forward(&mut self, _: &[f32], input: &Matrix, output: &mut Matrix, _: Option<&mut Random>) {
        output.reset(input.rows() / self.steps * (self.steps / self.by), input.columns());
        self.links(input.rows())
            .for_each(|(from, to)| output.add_to_row(to, 0, input.row(from), 1.0 / self.by as f32));
    }

    fn backward(&mut self, Back { input, slope, input_slope, .. }: Back<'_>) {
        input_slope.reset(input.rows(), input.columns());
        self.links(input.rows()).for_each(|(from, to)| {
            input_slope.add_to_row(from, 0, slope.row(to), 1.0 / self.by as f32)
        });
    }
}

/// It holds the factor of each value in the last batch.
#[derive(Default)]
pub struct Dropout(Vec<f32>);

impl Dropout {
    fn scale(&self, matrix: &mut Matrix) {
        matrix.values_mut().iter_mut().zip(&self.0).for_each(|(value, factor)| *value *= factor);
    }
}

impl Layer for Dropout {
    fn forward(
        &mut self,
        _: &[f32],
        input: &Matrix,
        output: &mut Matrix,
        training: Option<&mut Random>,
    ) {
        output.copy_from(input, input.columns());
        if let Some(random) = training {
            let mut draws = vec![0_u8; input.values().len()];
            random.fill(&mut draws[..]);
            let factor =
                |draw: u8| f32::from(draw >= (DROPPED * 256.0) as u8) / (1.0 - DROPPED) as f32;
            self.0 = draws.into_iter().map(factor).collect();
            self.scale(output);
        }
    }

    fn backward(&mut self, back: Back<'_>) {
        back.input_slope.copy_from(back.slope, back.slope.columns());
        self.scale(back.input_slope);
    }
}
