//! What a service's calls cost, and how much to provide for where that keeps changing.

use serde::{Deserialize, Serialize};
use tailfit_core::{HOUR, Millis};

/// A cost that jumps up again is provided for with this factor, since its next jump may be a little higher.
const MARGIN: f64 = 1.2;
/// A cost that falls by more than this factor had a cause that is over, such as a storm of retries.
const LARGEST_SWING: f64 = 2.5;

/// On a shared machine, calls cost far more for a minute or two, again and again. A release changes the
/// cost once. So a cost that has jumped twice within an hour is provided for at its highest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct CostPeak {
    last_jump: Option<Millis>,
    /// When the cost last jumped up, and the cost to provide for.
    peak: Option<(Millis, f64)>,
}

impl CostPeak {
    pub fn is_unknown(&self) -> bool {
        *self == Self::default()
    }

    pub fn observe_jump(&mut self, [before, after]: [f64; 2], now: Millis) {
        if self.last_jump.replace(now).is_none_or(|last| now - last >= HOUR) {
            return;
        }
        let held = self.held(now);
        if after > before {
            self.peak = Some((now, held.filter(|it| *it >= after).unwrap_or(after * MARGIN)));
        } else if before > after * LARGEST_SWING {
            self.peak = None;
        } else if held.is_none() {
            self.peak = Some((now, before));
        }
    }

    /// The same for a new model, in which the `present` cost is one.
    pub fn relative_to(self, present: f64) -> Self {
        let peak = self.peak.map(|(time, cost)| (time, cost / present.max(f64::EPSILON)));
        Self { peak, ..self }
    }

    fn held(&self, now: Millis) -> Option<f64> {
        self.peak.filter(|(time, _)| now - *time < HOUR).map(|(_, cost)| cost)
    }

    /// The cost to size for, given the `present` one.
    pub fn provided(&self, present: f64, now: Millis) -> f64 {
        self.held(now).map_or(present, |held| held.min(present * LARGEST_SWING).max(present))
    }
}

#[cfg(test)]
mod tests {
    use tailfit_core::MINUTE;

    use super::*;

    /// The cost starts at one, and jumps to each of `costs` in turn, five minutes apart.
    fn provided(costs: &[f64], minutes_later: f64) -> f64 {
        let (mut peak, mut cost, mut now) = (CostPeak::default(), 1.0, Millis::ZERO);
        for next in costs {
            now += MINUTE * 5.0;
            peak.observe_jump([std::mem::replace(&mut cost, *next), *next], now);
        }
        peak.provided(cost, now + MINUTE * minutes_later)
    }

    #[test]
    fn one_change_is_followed_and_a_cost_that_comes_and_goes_is_held_for_an_hour() {
        assert_eq!([provided(&[1.5], 0.0), provided(&[0.5], 0.0)], [1.5, 0.5]);
        assert_eq!([provided(&[1.5, 1.0], 59.0), provided(&[1.5, 1.0], 60.0)], [1.5, 1.0]);
        assert_eq!([provided(&[3.0, 1.0], 0.0), provided(&[2.0, 4.0, 1.0], 0.0)], [1.0; 2]);
        assert_eq!(provided(&[1.5, 1.0, 1.4, 1.0], 50.0), 1.5);
        assert_eq!(provided(&[1.5, 1.0, 2.0, 1.0, 2.2, 1.0], 0.0), 2.4);
    }

    #[test]
    fn a_new_model_keeps_the_same_share_above_the_present_cost() {
        let peak = CostPeak { last_jump: None, peak: Some((Millis::ZERO, 0.75)) };
        assert_eq!(peak.relative_to(0.5).provided(1.0, MINUTE), 1.5);
    }
}
