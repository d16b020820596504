//! Calibrates probabilities by temperature scaling: all scores are multiplied by one factor.

use tailfit_core::stats;

use crate::softmax::softmax;

const MIN_PROBABILITY: f64 = 1e-12;

/// The cross-entropy with label smoothing, so that a few right answers cannot push the probabilities to 0 or 1.
pub fn loss(probabilities: impl Iterator<Item = Vec<f64>>, classes: &[usize]) -> f64 {
    let smoothing = 1.0 / (classes.len() + 2) as f64;
    let negative_log = |it: &f64| -it.max(MIN_PROBABILITY).ln();
    let each = |(row, class): (Vec<f64>, &usize)| {
        (1.0 - smoothing) * negative_log(&row[*class])
            + smoothing * stats::mean(row.iter().map(negative_log))
    };
    stats::mean(probabilities.zip(classes).map(each))
}

/// The factor with the least loss.
pub fn fit_scale(scores: &[Vec<f64>], classes: &[usize]) -> f64 {
    let factors = (-40..=24).map(|step| 1.1_f64.powi(step));
    let losses =
        factors.map(|factor| (loss(scores.iter().map(|it| softmax(it, factor)), classes), factor));
    losses.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |it| it.1)
}

/// Averages the classifiers' probabilities for each case, and returns the logarithms. Each classifier's scores come
/// with its logit scale.
pub fn pooled(classifiers: &[(&[Vec<f64>], f64)]) -> Vec<Vec<f64>> {
    let case = |at: usize| {
        let each = Vec::from_iter(classifiers.iter().map(|(all, scale)| softmax(&all[at], *scale)));
        let mean = |class: usize| stats::mean(each.iter().map(|it| it[class]));
        (0..each[0].len()).map(|class| mean(class).max(MIN_PROBABILITY).ln()).collect()
    };
    (0..classifiers.first().map_or(0, |it| it.0.len())).map(case).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_that_is_sure_but_right_four_times_in_five_is_made_to_say_so() {
        let classes: Vec<usize> = (0..500).map(|at| usize::from(at % 5 == 0)).collect();
        let factor = fit_scale(&vec![vec![9.0, 0.0]; 500], &classes);
        assert!((softmax(&[9.0, 0.0], factor)[0] - 0.8).abs() < 0.015);
    }
}
