//! Rises in load that come at the same time every day.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tailfit_core::{MINUTE, Millis, Rps};

const DAY: i64 = 1440;
/// A rise counts only if each of this many days had it, so one incident is never learned.
const DAYS: i64 = 2;
/// Smaller rises are left to the trend.
const NOTABLE: f64 = 1.1;

/// The mean rate in each recent minute, and how many scrapes that rests on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Season(BTreeMap<i64, (Rps, u32)>);

fn minute(time: Millis) -> i64 {
    (time / MINUTE).floor() as i64
}

impl Season {
    /// The history without which there is no seasonal forecast.
    pub const NEEDED: Millis = Millis(MINUTE.0 * (DAYS * DAY) as f64);

    pub fn observe(&mut self, time: Millis, rate: Rps) {
        let (mean, count) = self.0.entry(minute(time)).or_default();
        *count += 1;
        *mean += (rate - *mean) / f64::from(*count);
        let oldest = minute(time) - DAYS * DAY - 5;
        while self.0.first_key_value().is_some_and(|(first, _)| *first < oldest) {
            self.0.pop_first();
        }
    }

    /// From the oldest minute that it knows to the newest.
    pub fn length(&self) -> Millis {
        let ends = self.0.keys().next().zip(self.0.keys().next_back());
        ends.map_or(Millis::ZERO, |(first, last)| MINUTE * (last - first + 1) as f64)
    }

    /// The factor by which load rose on every earlier day, from just before now to `lead` later.
    pub fn rise(&self, now: Millis, lead: Millis) -> Option<f64> {
        let on_day = |days: i64| {
            let highest = |from: Millis, to: Millis| {
                let minutes = minute(from) - days * DAY..=minute(to) - days * DAY;
                self.0.range(minutes).map(|(_, (rate, _))| *rate).reduce(Rps::max)
            };
            // The minute before, as the last scrape may not yet show a rise that has just begun.
            let before = highest(now - MINUTE * 1.25, now - MINUTE * 0.25)?;
            Some(highest(now, now + lead)? / before.max(Rps(1.0)))
        };
        let least =
            (1..=DAYS).try_fold(f64::INFINITY, |least, days| Some(least.min(on_day(days)?)));
        least.filter(|rise| *rise >= NOTABLE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is expected half a minute before 09:00 on the third day.
    fn rise(first_minute: i64, surging_days: &[i64]) -> Option<f64> {
        let mut season = Season::default();
        for at in first_minute..2 * DAY + 540 {
            let surges = surging_days.contains(&(at / DAY)) && (540..600).contains(&(at % DAY));
            season.observe(MINUTE * at as f64, Rps(if surges { 300.0 } else { 100.0 }));
        }
        season.rise(MINUTE * (2.0 * DAY as f64 + 539.5), MINUTE)
    }

    #[test]
    fn only_a_rise_that_came_on_every_day_is_expected() {
        assert_eq!(rise(0, &[0, 1]), Some(3.0));
        assert_eq!(rise(0, &[1]), None);
        assert_eq!(rise(0, &[]), None);
        assert_eq!(rise(DAY, &[0, 1]), None);
    }
}
