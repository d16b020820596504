//! Order statistics and moments.

/// The smallest value that at least a share `q` of `values` do not exceed. Reorders `values`.
pub fn quantile(values: &mut [f64], q: f64) -> Option<f64> {
    let last = values.len().checked_sub(1)?;
    let rank = (q * values.len() as f64 - 1e-9).ceil().max(1.0) as usize;
    Some(*values.select_nth_unstable_by((rank - 1).min(last), f64::total_cmp).1)
}

/// [`quantile`] of `(value, weight)` pairs. Sorts them by value.
pub fn weighted_quantile(pairs: &mut [(f64, f64)], q: f64) -> Option<f64> {
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = (q - 1e-9) * pairs.iter().map(|pair| pair.1).sum::<f64>();
    let reached = pairs.iter().find(|pair| {
        left -= pair.1;
        left <= 0.0
    });
    reached.or(pairs.last()).map(|pair| pair.0)
}

/// The mean, or zero of nothing.
pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(s, n), value| (s + value, n + 1.0));
    if count > 0.0 { sum / count } else { 0.0 }
}

/// The sample standard deviation, or zero of fewer than two values.
pub fn deviation(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied());
    let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
    (squares / (values.len().max(2) - 1) as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_take_the_nearest_rank() {
        let mut values: Vec<f64> = (1..=100).rev().map(f64::from).collect();
        assert_eq!(quantile(&mut values, 0.95), Some(95.0));
        assert_eq!(quantile(&mut values, 0.951), Some(96.0));
        assert_eq!(quantile(&mut [], 0.5), None);
    }

    #[test]
    fn a_weight_counts_as_repeats() {
        let mut pairs = [(30.0, 1.0), (10.0, 8.0), (20.0, 1.0)];
        assert_eq!(weighted_quantile(&mut pairs, 0.8), Some(10.0));
        assert_eq!(weighted_quantile(&mut pairs, 0.9), Some(20.0));
    }
}
