//! Standardises windows, fills their gaps, and pads or cuts them to one length.

use serde::{Deserialize, Serialize};
use tailfit_core::{Window, stats};

/// MiniRocket's kernels are this long.
pub(crate) const FEWEST_STEPS: usize = 9;
/// Only the last this many steps of a window are used.
pub(crate) const MOST_STEPS: usize = 4096;
/// Values beyond this many standard deviations are compressed logarithmically, so that one spike does not dominate.
const LINEAR: f32 = 3.0;

/// The sizes that a classifier is built for.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The series in a window.
    pub channels: usize,
    /// The length of each series.
    pub steps: usize,
    /// The labels to choose from.
    pub classes: usize,
}

/// A preprocessed window.
#[derive(Clone, Debug)]
pub struct Case {
    /// Channel after channel. A short window's first value is repeated before it.
    pub values: Vec<f32>,
    /// How many of each channel's last steps are real data, and not padding.
    pub length: usize,
}

/// Labelled cases to train on.
pub struct Dataset<'a> {
    /// Their sizes.
    pub layout: Layout,
    /// Each with the number of its class.
    pub examples: Vec<(&'a Case, usize)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Preprocessor {
    pub steps: usize,
    /// Each channel's mean and standard deviation.
    pub scales: Vec<[f64; 2]>,
}

impl Preprocessor {
    pub fn fit(windows: &[Window], channels: usize) -> Self {
        let scale = |channel: usize| {
            let all = windows.iter().flat_map(|it| &it.series[channel]);
            let known: Vec<f64> = all.filter(|it| !it.is_nan()).map(|it| f64::from(*it)).collect();
            let (mean, deviation) = (stats::mean(known.iter().copied()), stats::deviation(&known));
            [mean, if deviation > 1e-9 * mean.abs() { deviation } else { mean.abs().max(1.0) }]
        };
        let longest = windows.iter().map(Window::steps).max().unwrap_or(0);
        let steps = longest.clamp(FEWEST_STEPS, MOST_STEPS);
        Self { steps, scales: (0..channels).map(scale).collect() }
    }

    /// `series` must be in the order of `scales`. A series with no value at all is filled with its channel's mean.
    pub fn case<'a>(&self, series: impl Iterator<Item = &'a [f32]>) -> Case {
        let mut case =
            Case { values: Vec::with_capacity(self.scales.len() * self.steps), length: 1 };
        for (series, [mean, deviation]) in series.zip(&self.scales) {
            // Read only up to the last value. Repeating it through a late scrape would make a leak look flat.
            let end = series.iter().rposition(|it| !it.is_nan()).map_or(0, |last| last + 1);
            let recent = &series[end.saturating_sub(self.steps)..end];
            let start = case.values.len();
            case.values.resize(start + self.steps - recent.len(), f32::NAN);
            let standardised = recent.iter().map(|it| (f64::from(*it) - mean) / deviation);
            case.values.extend(standardised.map(compress_outlier));
            fill(&mut case.values[start..]);
            case.length = case.length.max(recent.len());
        }
        case
    }
}

fn compress_outlier(value: f64) -> f32 {
    let beyond = value.abs() - f64::from(LINEAR);
    if beyond > 0.0 {
        (LINEAR + beyond.ln_1p() as f32).copysign(value as f32)
    } else {
        value as f32
    }
}

/// Bridges each gap by a straight line, or at either end by the nearest value.
fn fill(series: &mut [f32]) {
    let mut known: Option<(usize, f32)> = None;
    for at in 0..series.len() {
        let value = series[at];
        match known {
            _ if value.is_nan() => continue,
            None => series[..at].fill(value),
            Some((from, before)) => {
                let rise = (value - before) / (at - from) as f32;
                (from + 1..at).for_each(|gap| series[gap] = before + rise * (gap - from) as f32);
            }
        }
        known = Some((at, value));
    }
    let (last, value) = known.unwrap_or((0, 0.0));
    series[last..].fill(value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_bridged_short_windows_padded_and_long_ones_cut() {
        const GAP: f32 = f32::NAN;
        let preprocessor = Preprocessor { steps: 6, scales: vec![[1.0, 2.0]] };
        let prepared = |series: &[f32]| preprocessor.case([series].into_iter()).values;
        assert_eq!(prepared(&[1.0, GAP, 5.0]), [0.0, 0.0, 0.0, 0.0, 1.0, 2.0]);
        assert_eq!(prepared(&[1.0, 3.0, 5.0, GAP, GAP]), prepared(&[1.0, 3.0, 5.0]));
        assert_eq!(prepared(&[GAP, GAP]), [0.0; 6]);
        assert_eq!(prepared(&[7.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0]), [1.0; 6]);
        assert!(prepared(&[f32::MAX])[5] < 100.0);
    }
}
