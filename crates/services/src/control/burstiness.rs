//! Measures how much burstier than Poisson the arrivals are, within a scrape.
//!
//! A load that wanders changes in the same direction as often as not. Bursts that are shorter than a scrape
//! make each change undo the one before. So the covariance of two changes in a row is minus their variance.

use serde::{Deserialize, Serialize};
use tailfit_core::control::SCRAPE;
use tailfit_core::{Millis, Rps};

use super::chance::sampling_variance;

/// The weight of the newest scrape.
const GAIN: f64 = 0.03;
/// The first few scrapes count as if they were part of this much evidence, since they may be chance.
const LEAST_WEIGHT: f64 = 0.5;
/// Poisson arrivals alone seldom make the variance seem more than this many times their own.
const BY_CHANCE: f64 = 1.7;
/// A burst of this length fills a queue. Shorter ones even out in it.
const BURST: Millis = Millis::from_seconds(1.0);
/// A change of a larger share than this is a step in load, not a burst.
const LARGEST_CHANGE: f64 = 0.25;
/// The margin, in standard deviations of such a burst, and the most that it may be.
const DEVIATIONS: f64 = 1.35;
const MOST_MARGIN: f64 = 0.4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Burstiness {
    /// The last rate, and the share by which it changed.
    last: Option<(Rps, f64)>,
    /// The variance of a scrape's rate that chance does not explain, as a share of the rate's square.
    excess: f64,
    /// The weight that scrapes have in `excess`. It grows from zero to one.
    weight: f64,
}

impl Burstiness {
    /// `is_step` says that the rate has nothing to do with the one before.
    pub fn observe(&mut self, rate: Rps, is_step: bool) {
        let Some((before, earlier)) = self.last.filter(|_| !is_step) else {
            self.last = Some((rate, 0.0));
            return;
        };
        let mean = ((rate + before) / 2.0).max(Rps(1.0));
        let change = ((rate - before) / mean).clamp(-LARGEST_CHANGE, LARGEST_CHANGE);
        self.excess += GAIN * (-change * earlier - sampling_variance(mean.0) - self.excess);
        self.weight += GAIN * (1.0 - self.weight);
        self.last = Some((rate, change));
    }

    /// The share more than `level` to size for.
    pub fn margin(&self, level: Rps) -> f64 {
        let excess = self.excess / self.weight.max(LEAST_WEIGHT);
        let variance = (excess - (BY_CHANCE - 1.0) * sampling_variance(level.0)).max(0.0);
        (DEVIATIONS * (variance * (SCRAPE / BURST)).sqrt()).min(MOST_MARGIN)
    }
}

#[cfg(test)]
mod tests {
    use tailfit_core::hash;

    use super::*;

    /// At 400 requests a second, whose rate in one scrape has this standard deviation, and grows as given.
    fn margin(deviation: f64, growth: f64) -> f64 {
        let mut burstiness = Burstiness::default();
        let margins = (0..2000).map(|step| {
            let noise = deviation * 12_f64.sqrt() * (hash::unit(hash::mix(0, step)) - 0.5);
            let level = Rps(400.0 * (1.0 + growth * (step as f64 / 20.0).sin()));
            burstiness.observe(level * (1.0 + noise), false);
            burstiness.margin(level)
        });
        margins.sum::<f64>() / 2000.0
    }

    #[test]
    fn bursts_within_a_scrape_count_and_chance_or_a_wave_does_not() {
        let poisson = sampling_variance(400.0).sqrt();
        assert!(margin(poisson, 0.0) < 0.005 && margin(poisson, 0.5) < 0.005);
        // Each second varies by 20%.
        let bursty = margin((0.04 / 15.0 + poisson * poisson).sqrt(), 0.0);
        assert!((bursty / DEVIATIONS - 0.2).abs() < 0.02, "{bursty}");
    }
}
