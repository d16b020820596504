//! A model's errors on samples.

use tailfit_core::{Millis, stats};

/// Predictions beside measurements, in the order of the rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    /// The model's estimates.
    pub predicted: Vec<Millis>,
    /// What was measured.
    pub measured: Vec<Millis>,
    /// The factor that turns an estimate into a bound.
    pub margin: f64,
}

impl Evaluation {
    fn ratios(&self) -> impl Iterator<Item = f64> {
        let pairs = self.predicted.iter().zip(&self.measured);
        pairs.map(|(predicted, measured)| *predicted / *measured)
    }

    fn share(&self, holds: impl Fn(f64) -> bool) -> f64 {
        stats::mean(self.ratios().map(|ratio| f64::from(holds(ratio))))
    }

    /// The mean error, as a share of the measurement.
    pub fn mean_error(&self) -> f64 {
        stats::mean(self.ratios().map(|ratio| (ratio - 1.0).abs()))
    }

    /// The median error, as a share of the measurement.
    pub fn median_error(&self) -> f64 {
        let mut errors: Vec<f64> = self.ratios().map(|ratio| (ratio - 1.0).abs()).collect();
        stats::quantile(&mut errors, 0.5).unwrap_or(0.0)
    }

    /// The mean absolute logarithm of predicted over measured.
    pub fn mean_log_error(&self) -> f64 {
        stats::mean(self.ratios().map(|ratio| ratio.ln().abs()))
    }

    /// The share of rows predicted too low.
    pub fn under_share(&self) -> f64 {
        self.share(|ratio| ratio < 1.0)
    }

    /// The share of rows at or under the bound.
    pub fn bound_coverage(&self) -> f64 {
        self.share(|ratio| ratio * self.margin >= 1.0)
    }
}
