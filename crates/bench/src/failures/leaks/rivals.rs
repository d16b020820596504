//! The two alerts that SREs use: a fixed share of the limit, and `predict_linear`.

use tailfit_failures::exhaustion::Sample;

/// `predict_linear(memory[range], ahead) > share * limit`, in slots. The share is the threshold, which is swept.
#[derive(Clone, Copy, Debug)]
pub struct Alert {
    pub range: usize,
    pub ahead: usize,
}

impl Alert {
    /// The memory as it is.
    pub const FIXED: Self = Self { range: 1, ahead: 0 };

    /// Every `predict_linear` to try.
    pub fn linear() -> impl Iterator<Item = Self> {
        [3, 6, 12, 24, 48, 96, 288]
            .into_iter()
            .flat_map(|range| [1, 3, 6, 12, 24, 48].map(|ahead| Self { range, ahead }))
    }

    /// The predicted share of the limit at each sample.
    pub fn scores(self, samples: &[Sample]) -> Vec<f64> {
        let terms = |at: usize| {
            let (time, level) = (at as f64, f64::from(samples[at].resident));
            if level.is_nan() { [0.0; 5] } else { [1.0, time, time * time, level, time * level] }
        };
        let mut sums = [0.0; 5];
        let score = |at: usize| {
            let (new, old) = (terms(at), at.checked_sub(self.range).map(terms).unwrap_or_default());
            sums = std::array::from_fn(|it| sums[it] + new[it] - old[it]);
            let [count, time, square, level, product] = sums;
            let slope = (count * product - time * level) / (count * square - time * time).max(0.5);
            let slope = if count > 1.5 { slope } else { 0.0 };
            (level / count + slope * ((at + self.ahead) as f64 - time / count)).max(0.0)
        };
        (0..samples.len()).map(score).collect()
    }
}
