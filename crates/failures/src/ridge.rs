//! A ridge classifier for more features than examples, solved by conjugate gradients.

use tailfit_learn::{Dense, Matrix};

const MOST_ROUNDS: usize = 60;
/// The solver stops when the squared residual has fallen to this share of its first value.
const CLOSE: f32 = 1e-5;
/// The target of an example's own class, so that scores are about as large as logits.
const TARGET: f32 = 8.0;
/// Added to each feature's variance, so that one that hardly varies is not blown up.
const LEAST_VARIANCE: f32 = 1e-4;

/// Fits `values`, which hold only the parameters of `head`. The ridge penalty, on standardised features, equals the
/// number of examples.
pub fn fit(head: &Dense, mut features: Matrix, classes: &[usize], values: &mut [f32]) {
    let (scales, count, width) = (standardise(&mut features), classes.len(), head.bias().len());
    let mut targets = Matrix::zeros(count, width);
    classes.iter().enumerate().for_each(|(row, class)| targets.row_mut(row)[*class] = TARGET);
    let levels = centre(&mut targets);
    // The weights are a sum of the examples, each times its share.
    let weigh = |shares: &Matrix, values: &mut [f32]| {
        values.fill(0.0);
        head.add_gradient(&features, shares, values);
        values[head.bias()].fill(0.0);
    };
    let shares = solve(targets, |shares, result| {
        weigh(shares, values);
        head.forward(values, &features, result);
        add_scaled(result, shares, &vec![count as f32; width]);
    });
    weigh(&shares, values);

    // Fold the standardisation into the weights, so that the head takes raw features.
    let (weights, bias) = values.split_at_mut(head.bias().start);
    bias.copy_from_slice(&levels);
    for (row, [mean, deviation]) in weights.chunks_exact_mut(width).zip(scales) {
        for (weight, bias) in row.iter_mut().zip(&mut *bias) {
            *weight /= deviation;
            *bias -= *weight * mean;
        }
    }
}

/// Solves `apply(x) = residual` for each column, by conjugate gradients.
fn solve(mut residual: Matrix, mut apply: impl FnMut(&Matrix, &mut Matrix)) -> Matrix {
    let mut solution = Matrix::zeros(residual.rows(), residual.columns());
    let (mut direction, mut applied) = (residual.clone(), Matrix::default());
    let first = dots(&residual, &residual);
    let ratios = |above: &[f32], below: &[f32], sign: f32| {
        Vec::from_iter(above.iter().zip(below).map(|(a, b)| sign * a / b.max(1e-20)))
    };
    let mut squares = first.clone();
    for _ in 0..MOST_ROUNDS {
        if squares.iter().zip(&first).all(|(now, first)| *now <= CLOSE * first) {
            break;
        }
        apply(&direction, &mut applied);
        let curvature = dots(&direction, &applied);
        add_scaled(&mut solution, &direction, &ratios(&squares, &curvature, 1.0));
        add_scaled(&mut residual, &applied, &ratios(&squares, &curvature, -1.0));
        let before = std::mem::replace(&mut squares, dots(&residual, &residual));
        let earlier = std::mem::replace(&mut direction, residual.clone());
        add_scaled(&mut direction, &earlier, &ratios(&squares, &before, 1.0));
    }
    solution
}

/// The dot product of each column of `left` with the same column of `right`.
fn dots(left: &Matrix, right: &Matrix) -> Vec<f32> {
    let mut sums = vec![0.0; left.columns()];
    for row in 0..left.rows() {
        let products = left.row(row).iter().zip(right.row(row)).map(|(a, b)| a * b);
        sums.iter_mut().zip(products).for_each(|(sum, product)| *sum += product);
    }
    sums
}

/// Adds `other` to `sum`, with a separate factor for each column.
fn add_scaled(sum: &mut Matrix, other: &Matrix, factors: &[f32]) {
    let scaled = other.values().iter().zip(factors.iter().cycle()).map(|(it, factor)| it * factor);
    sum.values_mut().iter_mut().zip(scaled).for_each(|(sum, it)| *sum += it);
}

/// Subtracts each column's mean, and returns the means.
fn centre(matrix: &mut Matrix) -> Vec<f32> {
    let (count, mut means) = (matrix.rows(), vec![0.0; matrix.columns()]);
    (0..count).for_each(|row| {
        means.iter_mut().zip(matrix.row(row)).for_each(|(mean, it)| *mean += it / count as f32)
    });
    (0..count).for_each(|row| matrix.add_to_row(row, 0, &means, -1.0));
    means
}

/// Standardises each column, and returns its mean and standard deviation.
fn standardise(matrix: &mut Matrix) -> Vec<[f32; 2]> {
    let (means, count) = (centre(matrix), matrix.rows());
    let deviations: Vec<f32> =
        dots(matrix, matrix).iter().map(|it| (it / count as f32 + LEAST_VARIANCE).sqrt()).collect();
    (0..count).for_each(|row| {
        matrix.row_mut(row).iter_mut().zip(&deviations).for_each(|(it, deviation)| *it /= deviation)
    });
    means.into_iter().zip(deviations).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use tailfit_learn::{Parameters, random};

    use super::*;

    #[test]
    fn one_feature_that_tells_the_class_gets_half_its_unpenalised_weight() {
        let (mut parameters, mut features, mut scores) =
            (Parameters::default(), Matrix::default(), Matrix::default());
        let head = Dense::new(&mut parameters, "head", [2, 2], &mut random(0));
        features.set_rows([[3.0, 1.0], [3.0, 2.0], [7.0, 1.0], [7.0, 2.0]].into_iter());
        fit(&head, features.clone(), &[0, 0, 1, 1], &mut parameters.values);
        head.forward(&parameters.values, &features, &mut scores);
        let expected = [6.0, 2.0, 6.0, 2.0, 2.0, 6.0, 2.0, 6.0];
        let is_close =
            scores.values().iter().zip(expected).all(|(own, it)| (own - it).abs() < 1e-3);
        assert!(is_close, "{scores:?}");
    }
}
