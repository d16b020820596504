//! The activations that the paper compares.

use serde::{Deserialize, Serialize};
use tailfit_learn::wide;

use super::layer::{Backward, Forward, Layer};

const ELU_ALPHA: f32 = 0.1;
const LEAK: f32 = 0.01;

/// What follows each convolution.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activation {
    /// With α of 0.1, as published.
    #[default]
    Elu,
    /// `x × relu6(x + 3) / 6`.
    Hardswish,
    /// From zero to six.
    Relu6,
    /// With a slope of 0.01 below zero.
    LeakyRelu,
}

/// `eˣ` for x up to zero, to six digits. The compiler can vectorise this, unlike `f32::exp`.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest whole number in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let x = if x < -20.0 { -20.0 } else { x };
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let rest = x - (shifted - ROUNDER) * std::f32::consts::LN_2;
    let higher_terms = 0.5 + rest * (1.0 / 6.0 + rest * (1.0 / 24.0 + rest * (1.0 / 120.0)));
    let series = 1.0 + rest * (1.0 + rest * higher_terms);
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

#[inline(always)]
fn map(input: &[f32], output: &mut [f32], function: impl Fn(f32) -> f32) {
    output.iter_mut().zip(input).for_each(|(output, input)| *output = function(*input));
}

impl Layer for Activation {
    fn forward(&mut self, Forward { input, output, .. }: Forward<'_>) {
        output.reshape(input.rows(), input.columns());
        let (input, output) = (input.values(), output.values_mut());
        wide!(match self {
            Self::Elu =>
                map(input, output, |x| if x > 0.0 { x } else { ELU_ALPHA * (exp(x) - 1.0) }),
            Self::Hardswish => map(input, output, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0),
            Self::Relu6 => map(input, output, |x| x.clamp(0.0, 6.0)),
            Self::LeakyRelu => map(input, output, |x| if x > 0.0 { x } else { LEAK * x }),
        });
    }

    fn backward(&mut self, Backward { input, output, grad, input_grad, .. }: Backward<'_>) {
        input_grad.reshape(input.rows(), input.columns());
        let (input, output, result) = (input.values(), output.values(), input_grad.values_mut());
        wide!({
            match self {
                Self::Elu => map(output, result, |y| if y > 0.0 { 1.0 } else { y + ELU_ALPHA }),
                Self::Hardswish => map(input, result, |x| {
                    if x.abs() < 3.0 { x / 3.0 + 0.5 } else { f32::from(x > 0.0) }
                }),
                Self::Relu6 => map(input, result, |x| f32::from(x > 0.0 && x < 6.0)),
                Self::LeakyRelu => map(input, result, |x| if x > 0.0 { 1.0 } else { LEAK }),
            }
            result.iter_mut().zip(grad.values()).for_each(|(own, grad)| *own *= grad);
        });
    }
}

#[cfg(test)]
mod tests {
    use tailfit_learn::Matrix;

    use super::*;

    #[test]
    fn gradients_match_finite_differences() {
        let points = [-4.0, -2.0, -0.3, 0.4, 2.0, 4.0, 7.0];
        let all =
            [Activation::Elu, Activation::Hardswish, Activation::Relu6, Activation::LeakyRelu];
        for mut it in all {
            let [mut input, mut output, mut grad, mut input_grad]: [Matrix; 4] = Default::default();
            input.set_rows([-0.01, 0.0, 0.01].into_iter().map(|shift| points.map(|it| it + shift)));
            grad.set_rows([[2.0; 7]; 3].into_iter());
            it.forward(Forward { values: &[], input: &input, output: &mut output, training: None });
            it.backward(Backward {
                values: &[],
                input: &input,
                output: &output,
                grad: &grad,
                input_grad: &mut input_grad,
                gradient: &mut [],
            });
            for (at, own) in input_grad.row(1).iter().enumerate() {
                let difference = (output.row(2)[at] - output.row(0)[at]) / 0.01;
                assert!((own - difference).abs() < 1e-3, "{it:?} {at}");
            }
        }
    }

    #[test]
    fn the_quick_exponential_is_the_true_one() {
        for x in (0..3000).map(|it| it as f32 / -100.0) {
            assert!((super::exp(x) - x.exp()).abs() < 4e-6, "{x}");
        }
    }
}
