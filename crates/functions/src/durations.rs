//! How long a function runs when it is warm and has a core to itself.

use tailfit_core::{Millis, stats};

/// The shortest and the longest duration are treated as the quantiles at this distance from 0 and from 1.
const RAREST: f64 = 1e-5;
/// The minimum duration, since input tables round short runs to zero.
const SHORTEST: Millis = Millis(0.1);
const MOMENT_POINTS: usize = 4000;
const TYPICAL_POINTS: usize = 200;

/// A distribution through a few percentiles. Between two of them it is log-logistic, which has the
/// long tail of measured durations.
#[derive(Clone, Debug, PartialEq)]
pub struct Durations {
    /// The logit of each share, and the logarithm of its duration.
    points: Vec<(f64, f64)>,
    mean: Millis,
    variation: f64,
    typical: Vec<Millis>,
}

fn logit(share: f64) -> f64 {
    let share = share.clamp(RAREST, 1.0 - RAREST);
    (share / (1.0 - share)).ln()
}

impl Durations {
    /// Fits pairs of a share of runs and the time within which those runs end. `None` unless there is at least one
    /// pair, the shares rise, and the times do not fall.
    pub fn through(percentiles: &[(f64, Millis)]) -> Option<Self> {
        let is_sound =
            |(share, time): &(f64, Millis)| (0.0..=1.0).contains(share) && time.0.is_finite();
        let point = |(share, time): &(f64, Millis)| (logit(*share), time.max(SHORTEST).0.ln());
        let points: Vec<(f64, f64)> = percentiles.iter().map(point).collect();
        let rises = points.windows(2).all(|pair| pair[0].0 < pair[1].0 && pair[0].1 <= pair[1].1);
        if points.is_empty() || !rises || !percentiles.iter().all(is_sound) {
            return None;
        }
        let mut durations =
            Self { points, mean: Millis::ZERO, variation: 0.0, typical: Vec::new() };
        durations.typical = durations.spread(TYPICAL_POINTS).collect();
        let times: Vec<f64> = durations.spread(MOMENT_POINTS).map(|time| time.0).collect();
        durations.mean = Millis(stats::mean(times.iter().copied()));
        durations.variation = stats::deviation(&times) / durations.mean.0;
        Some(durations)
    }

    /// The time within which this share of runs end.
    pub fn quantile(&self, share: f64) -> Millis {
        let place = logit(share);
        let above = self.points.partition_point(|(it, _)| *it < place);
        let (from, low) = self.points[above.saturating_sub(1)];
        Millis(match self.points.get(above).filter(|_| above > 0) {
            Some((to, high)) => (low + (high - low) * (place - from) / (to - from)).exp(),
            None => low.exp(),
        })
    }

    /// This many equally likely durations.
    fn spread(&self, count: usize) -> impl Iterator<Item = Millis> {
        (0..count).map(move |at| self.quantile((at as f64 + 0.5) / count as f64))
    }

    /// A few equally likely durations, from the shortest up.
    pub(crate) fn typical(&self) -> &[Millis] {
        &self.typical
    }

    /// The same shape, with every run this many times as long.
    pub fn stretched(&self, factor: f64) -> Self {
        Self {
            points: self.points.iter().map(|(place, time)| (*place, time + factor.ln())).collect(),
            mean: self.mean * factor,
            variation: self.variation,
            typical: self.typical.iter().map(|it| *it * factor).collect(),
        }
    }

    /// The mean.
    pub fn mean(&self) -> Millis {
        self.mean
    }

    /// The standard deviation over the mean.
    pub fn variation(&self) -> f64 {
        self.variation
    }
}
