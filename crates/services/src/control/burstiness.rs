//! Measures how much burstier than Poisson the arrivals are, from one second to the next.
//!
//! Counters cannot show that: a scrape's rate varies as much under short and high bursts as under long and
//! low ones. The start times of traces can.

use serde::{Deserialize, Serialize};
use tailfit_core::control::ArrivalPairs;

/// The share of the evidence that is kept from one scrape to the next.
const DECAY: f64 = 0.975;
/// One scrape counts for no more than this excess, plus what chance explains, since a pause of the whole
/// service looks like a burst.
const LARGEST_EXCESS: f64 = 0.3;
/// An excess of fewer standard deviations than this is chance.
const BY_CHANCE: f64 = 2.5;
/// Poisson arrivals have the weight of this many pairs, so the margin fades once no traces come.
const PRIOR_PAIRS: f64 = 200.0;
/// The margin, in standard deviations of a second's rate, and the most that it may be.
const DEVIATIONS: f64 = 1.5;
const MOST_MARGIN: f64 = 0.4;

/// Decaying sums over the scrapes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Burstiness {
    /// The close pairs beyond the expected ones.
    excess: f64,
    expected: f64,
    /// The variance of `excess` by chance.
    variance: f64,
}

impl Burstiness {
    pub fn is_unknown(&self) -> bool {
        *self == Self::default()
    }

    pub fn observe(&mut self, ArrivalPairs { close, expected }: ArrivalPairs) {
        // The expected pairs are a count too, of three times as many pairs.
        let variance = expected * 4.0 / 3.0;
        let most = LARGEST_EXCESS * expected + BY_CHANCE * variance.sqrt();
        self.excess = self.excess * DECAY + (close - expected).clamp(-most, most);
        self.expected = self.expected * DECAY + expected;
        self.variance = self.variance * DECAY * DECAY + variance;
    }

    /// The share more than the mean load to size for.
    pub fn margin(&self) -> f64 {
        let beyond_chance = self.excess.max(0.0).powi(2) - BY_CHANCE.powi(2) * self.variance;
        // That share of excess pairs is the variance of the rate, over the rate's square.
        let variance = beyond_chance.max(0.0).sqrt() / (self.expected + PRIOR_PAIRS);
        (DEVIATIONS * variance.sqrt()).min(MOST_MARGIN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn margin(scrapes: impl IntoIterator<Item = (f64, f64)>) -> f64 {
        let mut burstiness = Burstiness::default();
        for (close, expected) in scrapes {
            burstiness.observe(ArrivalPairs { close, expected });
        }
        burstiness.margin()
    }

    #[test]
    fn the_margin_follows_the_deviation_once_chance_cannot_explain_it() {
        assert!((margin([(104_000.0, 100_000.0); 40]) / DEVIATIONS - 0.2).abs() < 0.001);
        assert_eq!([margin([(10.4, 10.0); 40]), margin([(900.0, 1000.0); 40])], [0.0; 2]);
        assert_eq!(margin([(2000.0, 1000.0); 40]), MOST_MARGIN);
    }

    #[test]
    fn the_margin_fades_without_traces() {
        assert!(margin([(2000.0, 1000.0); 40].into_iter().chain([(0.0, 0.0); 480])) < 0.04);
    }

    #[test]
    fn one_pause_adds_no_margin() {
        assert_eq!(margin([(1000.0, 1000.0); 100].into_iter().chain([(9000.0, 1000.0)])), 0.0);
    }
}
