//! A Kalman filter for a noisy quantity that drifts slowly and sometimes jumps.

use serde::{Deserialize, Serialize};

/// As shares of the value: its standard deviation at first, and how far it drifts in a scrape.
const FIRST_DEVIATION: f64 = 0.1;
const DRIFT: f64 = 0.004;
/// A jump is this many standard deviations, and at least this share of the value.
const JUMP_DEVIATIONS: f64 = 5.0;
const LEAST_JUMP_SHARE: f64 = 0.1;
/// A fall is believed only when this many measurements in a row show it.
const FALLS_NEEDED: u32 = 4;

/// A Kalman filter of one number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct KalmanFilter {
    pub value: f64,
    variance: f64,
    falls: u32,
}

impl KalmanFilter {
    pub fn new(value: f64) -> Self {
        Self { value, variance: (FIRST_DEVIATION * value).powi(2), falls: 0 }
    }

    /// Records a measurement whose variance is `noise`, and returns whether the value jumped.
    pub fn observe(&mut self, measured: f64, noise: f64) -> bool {
        self.variance += (DRIFT * self.value).powi(2);
        let gap = measured - self.value;
        let deviation = (self.variance + noise).sqrt();
        let is_jump = gap.abs() > (JUMP_DEVIATIONS * deviation).max(LEAST_JUMP_SHARE * self.value);
        self.falls = if is_jump && gap < 0.0 { self.falls + 1 } else { 0 };
        if (1..FALLS_NEEDED).contains(&self.falls) {
            return false;
        }
        if is_jump {
            (self.variance, self.falls) = (self.variance + gap * gap, 0);
        }
        let gain = self.variance / (self.variance + noise).max(f64::MIN_POSITIVE);
        self.value += gain * gap;
        self.variance *= 1.0 - gain;
        is_jump
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_averages_noise_rises_at_once_and_falls_late() {
        let (mut filter, noise) = (KalmanFilter::new(1.0), 0.03_f64.powi(2));
        for step in 0..40 {
            assert!(!filter.observe(if step % 2 == 0 { 1.03 } else { 0.97 }, noise));
        }
        assert!((filter.value - 1.0).abs() < 0.005);
        assert!(filter.observe(1.5, noise) && filter.value > 1.49);
        assert_eq!([1.0; 4].map(|it| filter.observe(it, noise)), [false, false, false, true]);
        assert!(filter.value < 1.01);
    }
}
