//! Detects a surge in the fast scrapes, between two decisions.
//!
//! It takes two scrapes in a row. One alone may show a pause for garbage collection, or a batch of counts that
//! came late.

use tailfit_core::control::FastScrape;
use tailfit_core::{Millis, Rps};

/// A scrape with fewer requests says too little.
const LEAST_REQUESTS: f64 = 20.0;
/// A scrape shows full pods if this share of its requests is slow.
const SLOW_SHARE: f64 = 0.5;
/// A rise must pass the load that is provided for by this many standard deviations, and by this share.
const RISE_DEVIATIONS: f64 = 3.5;
const LEAST_RISE: f64 = 0.1;
/// The rate is smoothed over about this long.
const SMOOTHING: Millis = Millis::from_seconds(10.0);

/// What the fast scrapes show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sign {
    /// The rate has risen to at least this, and the pods keep up so far.
    Rise(Rps),
    /// The pods have become full. They end no more requests than before, so the rate may hide a surge.
    FullPods,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct SurgeWatch {
    /// The last scrape, and when it was taken.
    last: Option<(Millis, FastScrape)>,
    /// The slow scrapes since the last that was not.
    slow_scrapes: u32,
    smoothed: Rps,
}

impl SurgeWatch {
    /// `provided` is the load that the pods are sized for.
    pub fn observe(&mut self, scrape: &FastScrape, taken: Millis, provided: Rps) -> Option<Sign> {
        if self.last.is_some_and(|(time, _)| time >= taken) {
            return None;
        }
        let before = self.recent(taken);
        self.last = Some((taken, *scrape));
        let gain = before.map_or(1.0, |_| (scrape.interval / SMOOTHING).min(1.0));
        self.smoothed += (scrape.rate - self.smoothed) * gain;
        let seconds = scrape.interval.seconds();
        if scrape.slow_share < SLOW_SHARE {
            self.slow_scrapes = 0;
        } else if scrape.rate.0 * seconds >= LEAST_REQUESTS {
            self.slow_scrapes = self.slow_scrapes.saturating_add(1);
            // Requests that stay slow have another cause.
            if self.slow_scrapes == 2 {
                return Some(Sign::FullPods);
            }
        }
        let rate = scrape.rate.min(before?.rate);
        let by_chance = Rps(RISE_DEVIATIONS * (provided.0 / seconds).sqrt());
        let has_risen = rate - provided > by_chance.max(provided * LEAST_RISE);
        (has_risen && rate.0 * seconds >= LEAST_REQUESTS).then_some(Sign::Rise(rate))
    }

    fn recent(&self, now: Millis) -> Option<FastScrape> {
        let recent =
            self.last.filter(|(time, _)| now - *time <= FastScrape::LONGEST_INTERVAL * 2.0);
        recent.map(|(_, scrape)| scrape)
    }

    /// The rate of the last seconds, unless the scrapes have stopped.
    pub fn rate(&self, now: Millis) -> Option<Rps> {
        self.recent(now).map(|_| self.smoothed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the last of these rates and slow shares shows. Each is seen twice, as the operator sees it.
    fn sign(provided: f64, scrapes: &[(f64, f64)]) -> Option<Sign> {
        let (mut watch, interval, mut sign) = (SurgeWatch::default(), Millis(2000.0), None);
        for (index, &(rate, slow_share)) in scrapes.iter().enumerate() {
            let scrape = FastScrape { interval, rate: Rps(rate), slow_share };
            let mut observe = || watch.observe(&scrape, interval * index as f64, Rps(provided));
            sign = observe().or(observe());
        }
        sign
    }

    #[test]
    fn a_rise_must_last_and_pass_both_chance_and_a_tenth() {
        // At 200 req/s, a scrape's rate varies by 10.
        assert_eq!(sign(200.0, &[(240.0, 0.0), (260.0, 0.0)]), Some(Sign::Rise(Rps(240.0))));
        assert_eq!([sign(200.0, &[(230.0, 0.0); 2]), sign(5000.0, &[(5400.0, 0.0); 2])], [None; 2]);
        assert_eq!(sign(200.0, &[(0.0, 0.0), (500.0, 0.0)]), None);
    }

    #[test]
    fn full_pods_take_two_slow_scrapes_and_are_told_once() {
        let (slow, quick) = ((190.0, 0.9), (190.0, 0.1));
        assert_eq!(sign(200.0, &[slow, slow]), Some(Sign::FullPods));
        for scrapes in [&[slow][..], &[slow, quick, slow], &[slow; 3], &[(5.0, 1.0); 2]] {
            assert_eq!(sign(200.0, scrapes), None);
        }
    }
}
