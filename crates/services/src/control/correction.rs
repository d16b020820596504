//! Corrects one objective's model by the latency that is measured.
//!
//! The correction only scales the headroom, which is the gap between the least possible latency and the
//! solver's target. It is bounded, so an objective that CPU cannot meet costs a bounded amount of CPU.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tailfit_core::control::Tail;
use tailfit_core::{Millis, Percentile};

use crate::plan::CalibrationPoint;

/// The share of the evidence that is kept from one scrape to the next.
const HISTORY_DECAY: f64 = 0.97;
/// The uncorrected model has the weight of this many scrapes.
const PRIOR: f64 = 4.0;
/// One scrape's latency above the least is clipped to this range, in headrooms.
const LOWEST_SAMPLE: f64 = -1.0;
const HIGHEST_SAMPLE: f64 = 4.0;
/// A missed scrape adds this to the tightness for each error budget that it overspent, up to two.
const OVERSPEND_STEP: f64 = 0.1;
/// It adds this too if the whole minute was missed.
const MISSED_MINUTE_STEP: f64 = 0.12;
/// The share of the tightness from misses that is left after each scrape.
const MISS_DECAY: f64 = 0.985;
/// After a missed minute, this share of that tightness stays, and loses the next amount with each scrape.
const LASTING_SHARE: f64 = 0.8;
const LASTING_FADE: f64 = 0.0005;
/// More headroom would save CPU where the model predicts too much latency, but misses about one minute in
/// eight.
const LOOSEST: f64 = -0.2;
const TIGHTEST: f64 = 1.8;
const SCRAPES_IN_WINDOW: usize = 4;
const MOST_SCRAPES: usize = 240;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Correction {
    /// Decaying sums of the latency above the least possible, in headrooms.
    measured: f64,
    expected: f64,
    /// The tightness that misses have added.
    caution: f64,
    /// The tightness that missed minutes have added. It fades far more slowly, since their cause may stay.
    #[serde(default)]
    lasting: f64,
    /// The requests of the last scrapes, and how many were too slow, the newest first.
    window: VecDeque<(f64, f64)>,
    /// The last scrape's slow requests, divided by the number that the objective allows.
    pub overspent: f64,
    /// Whether the last minute missed the objective.
    pub is_missed: bool,
    /// Whether pods may use more CPU than the model assumes. Low latency then does not widen the headroom.
    #[serde(default)]
    pub pods_may_burst: bool,
}

impl Correction {
    /// Counts a scrape, whatever caused its latency.
    pub fn count(&mut self, tail: &Tail, percentile: Percentile) {
        let (allowed, needed) = (1.0 - percentile.fraction(), percentile.requests_needed() as f64);
        self.window.push_front((tail.requests, tail.too_slow));
        let (mut requests, mut too_slow, mut scrapes) = (0.0, 0.0, 0);
        for scrape in &self.window {
            if scrapes >= SCRAPES_IN_WINDOW && requests >= needed || scrapes == MOST_SCRAPES {
                break;
            }
            (requests, too_slow, scrapes) = (requests + scrape.0, too_slow + scrape.1, scrapes + 1);
        }
        self.window.truncate(scrapes);
        // In a scrape with few requests, a few slow ones are chance.
        self.overspent = tail.too_slow / (allowed * tail.requests.max(needed / 2.0));
        self.is_missed = too_slow > allowed * requests.max(needed);
        self.caution *= MISS_DECAY;
        self.lasting = (self.lasting - LASTING_FADE).max(0.0);
    }

    /// Learns from the scrape that was just counted. Call it only if nothing but the model's error explains
    /// the latency.
    pub fn learn(
        &mut self,
        tail: &Tail,
        percentile: Percentile,
        predicted: Millis,
        calibration: &CalibrationPoint,
    ) {
        if self.is_overspent() {
            let minute = if self.is_missed { MISSED_MINUTE_STEP } else { 0.0 };
            let overspend = OVERSPEND_STEP * (self.overspent - 1.0).min(2.0);
            self.caution = (self.caution + overspend + minute).min(TIGHTEST);
            if self.is_missed {
                self.lasting = self.lasting.max(self.caution * LASTING_SHARE);
            }
        }
        let clipped = |share: f64| share.clamp(LOWEST_SAMPLE, HIGHEST_SAMPLE);
        let weight = (tail.requests / percentile.requests_needed() as f64).min(1.0).powi(2);
        let measured = (tail.latency - calibration.least_measured)
            / (calibration.headroom * calibration.slope);
        let expected = (predicted - calibration.least_predicted) / calibration.headroom;
        self.measured = self.measured * HISTORY_DECAY + weight * clipped(measured);
        self.expected = self.expected * HISTORY_DECAY + weight * clipped(expected);
    }

    /// The logarithm of the factor by which to divide the headroom.
    pub fn tightness(&self) -> f64 {
        let [measured, expected] = [self.measured, self.expected].map(|sum| sum.max(0.0) + PRIOR);
        let loosest = if self.pods_may_burst { 0.0 } else { LOOSEST };
        ((measured / expected).ln().max(loosest) + self.caution.max(self.lasting)).min(TIGHTEST)
    }

    /// Whether the last scrape missed the objective.
    pub fn is_overspent(&self) -> bool {
        self.overspent > 1.0
    }

    /// Whether the objective is missed even at the tightest correction.
    pub fn is_exhausted(&self) -> bool {
        self.is_missed && self.tightness() >= TIGHTEST
    }
}
