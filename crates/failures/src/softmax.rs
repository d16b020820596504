//! Softmax and cross-entropy.

use tailfit_learn::Matrix;

/// The softmax of `scores` times `logit_scale`.
pub fn softmax(scores: &[f64], logit_scale: f64) -> Vec<f64> {
    let most = scores.iter().copied().fold(f64::MIN, f64::max);
    let weights: Vec<f64> = scores.iter().map(|it| ((it - most) * logit_scale).exp()).collect();
    let sum: f64 = weights.iter().sum();
    weights.iter().map(|it| it / sum).collect()
}

/// The index of the largest probability. The first wins a tie.
pub fn likeliest(probabilities: &[f64]) -> usize {
    let last_first = probabilities.iter().enumerate().rev();
    last_first.max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(index, _)| index)
}

pub fn rows(scores: &Matrix) -> impl Iterator<Item = Vec<f64>> {
    (0..scores.rows()).map(|row| scores.row(row).iter().map(|it| f64::from(*it)).collect())
}

/// Returns the mean loss of `scores` for these classes, and writes its gradient to `grad`.
pub fn cross_entropy(
    scores: &Matrix,
    classes: impl Iterator<Item = usize>,
    grad: &mut Matrix,
) -> f64 {
    let (count, mut loss) = (scores.rows() as f64, 0.0);
    grad.reset(scores.rows(), scores.columns());
    for (row, (scores, class)) in rows(scores).zip(classes).enumerate() {
        let mut excess = softmax(&scores, 1.0);
        loss -= excess[class].ln() / count;
        excess[class] -= 1.0;
        // Round tiny gradients to zero, since subnormal floats are very slow to compute with.
        let rounded =
            excess.iter().map(|it| if it.abs() < 1e-9 { 0.0 } else { (it / count) as f32 });
        grad.row_mut(row).iter_mut().zip(rounded).for_each(|(grad, it)| *grad = it);
    }
    loss
}
