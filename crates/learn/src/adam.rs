//! The Adam optimiser, with its usual constants.

const BETA_1: f32 = 0.9;
const BETA_2: f32 = 0.999;
const EPSILON: f32 = 1e-8;
/// Averages that decay below this would become subnormal, and very slow to compute with.
const NEGLIGIBLE: f32 = 1e-20;

/// Running averages of a gradient and of its square.
pub struct Adam {
    mean: Vec<f32>,
    square: Vec<f32>,
    steps: i32,
}

impl Adam {
    /// For `size` values.
    pub fn new(size: usize) -> Self {
        Self { mean: vec![0.0; size], square: vec![0.0; size], steps: 0 }
    }

    /// Moves `values` against `gradient`. A gradient with a NaN or an infinity is skipped.
    pub fn step(&mut self, values: &mut [f32], gradient: &[f32], rate: f32) {
        if gradient.iter().fold(false, |is_not_finite, slope| is_not_finite | !slope.is_finite()) {
            return;
        }
        self.steps += 1;
        let mean_scale = rate / (1.0 - BETA_1.powi(self.steps));
        let square_scale = (1.0 - BETA_2.powi(self.steps)).recip();
        let flush = |value: f32| if value.abs() < NEGLIGIBLE { 0.0 } else { value };
        let averages = self.mean.iter_mut().zip(&mut self.square);
        for ((value, slope), (mean, square)) in values.iter_mut().zip(gradient).zip(averages) {
            *mean = flush(BETA_1 * *mean + (1.0 - BETA_1) * slope);
            *square = flush(BETA_2 * *square + (1.0 - BETA_2) * slope * slope);
            *value -= mean_scale * *mean / ((*square * square_scale).sqrt() + EPSILON);
        }
    }
}
