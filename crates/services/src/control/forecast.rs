//! Forecasts the front-door load.
//!
//! Several Holt smoothers run side by side, and the one with the lowest recent error is used. The safety
//! margin comes from the part of its error that Poisson arrivals do not explain.

use serde::{Deserialize, Serialize};
use tailfit_core::control::SCRAPE;
use tailfit_core::{Millis, Rps};

use super::burstiness::Burstiness;
use super::chance::{LEAST_RATE, sampling_variance};

/// Holt's gains for the level and for the trend, from the slowest smoother to the fastest.
const GAINS: [(f64, f64); 6] =
    [(0.08, 0.0), (0.2, 0.0), (0.4, 0.0), (0.35, 0.15), (0.6, 0.25), (0.9, 0.15)];
/// The weight of the newest error.
const ERROR_GAIN: f64 = 0.05;
const FIRST_ERROR: f64 = 0.04;
/// The margin, in standard deviations.
const MARGIN_DEVIATIONS: f64 = 2.25;
/// A surge is this many standard deviations, and at least this share of the load.
const SURGE_DEVIATIONS: f64 = 4.0;
const LEAST_SURGE_SHARE: f64 = 0.1;
/// The forecast falls to no less than this share of itself in one scrape.
const SLOWEST_FALL: f64 = 0.95;
/// After a longer gap, the trend is forgotten.
const LONGEST_GAP: Millis = Millis::from_seconds(60.0);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Smoother {
    level: f64,
    trend: f64,
    squared_error: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Forecast {
    smoothers: Vec<Smoother>,
    last_seen: Millis,
    /// The recent peak of the forecast, which decays slowly.
    held: Rps,
    #[serde(default, skip_serializing_if = "Burstiness::is_unknown")]
    pub burstiness: Burstiness,
}

impl Forecast {
    fn best(&self) -> Smoother {
        let by_error = |a: &&Smoother, b: &&Smoother| a.squared_error.total_cmp(&b.squared_error);
        self.smoothers.iter().min_by(by_error).copied().unwrap_or_default()
    }

    /// The load now, without its noise.
    pub fn level(&self) -> Rps {
        Rps(self.best().level)
    }

    /// The mean load of the next scrape.
    pub fn next(&self) -> Rps {
        Rps((self.best().level + self.best().trend).max(0.0))
    }

    /// Records a scrape's rate, and returns whether it is a surge.
    pub fn observe(&mut self, now: Millis, rate: Rps) -> bool {
        if self.smoothers.is_empty() {
            let first = Smoother { level: rate.0, trend: 0.0, squared_error: FIRST_ERROR.powi(2) };
            (self.smoothers, self.last_seen) = (vec![first; GAINS.len()], now);
        }
        let best = self.best();
        let expected = best.level + best.trend.max(0.0);
        let deviation = best.squared_error.max(sampling_variance(expected)).sqrt();
        let surge_share = (SURGE_DEVIATIONS * deviation).max(LEAST_SURGE_SHARE);
        let is_surge = rate.0 - expected > surge_share * expected.max(LEAST_RATE);
        let restarts = is_surge || now - self.last_seen > LONGEST_GAP;
        // A light load is noisy by chance alone. After a surge, that noise would pass for a load that jumps.
        let noise = sampling_variance(if is_surge { rate.0 } else { expected });
        let lost_noise = sampling_variance(expected) - noise;
        let least_error = if is_surge { noise } else { 0.0 };
        let deviation = (best.squared_error - lost_noise).max(noise).sqrt();
        let most_error = (SURGE_DEVIATIONS * deviation).max(LEAST_SURGE_SHARE);
        for (smoother, (level_gain, trend_gain)) in self.smoothers.iter_mut().zip(GAINS) {
            let predicted = (smoother.level + smoother.trend).max(0.0);
            let error = rate.0 - predicted;
            // The error is capped, since one step in load says little about the next scrapes.
            let share = (error / predicted.max(LEAST_RATE)).abs().min(most_error);
            smoother.squared_error = (smoother.squared_error - lost_noise).max(least_error);
            smoother.squared_error += ERROR_GAIN * (share * share - smoother.squared_error);
            (smoother.level, smoother.trend) = match restarts {
                true => (rate.0, 0.0),
                false => (
                    predicted + level_gain * error,
                    smoother.trend + level_gain * trend_gain * error,
                ),
            };
        }
        self.last_seen = now;
        self.held = (self.held * SLOWEST_FALL).max(self.rising(Millis::ZERO));
        is_surge
    }

    fn rising(&self, delay: Millis) -> Rps {
        let Smoother { level, trend, squared_error } = self.best();
        let deviation = (squared_error - sampling_variance(level)).max(0.0).sqrt();
        // From the middle of the last scrape to the end of the next one.
        let scrapes = 1.5 + delay / SCRAPE;
        let margin = MARGIN_DEVIATIONS * deviation * (scrapes / 1.5).sqrt();
        let margin = margin.hypot(self.burstiness.margin());
        Rps((level + trend.max(0.0) * scrapes) * (1.0 + margin))
    }

    /// The load to size for, if new capacity takes `delay` to arrive.
    pub fn upper(&self, delay: Millis) -> Rps {
        self.rising(delay).max(self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fed(rates: impl IntoIterator<Item = f64>) -> (Forecast, bool) {
        let (mut forecast, mut surge) = (Forecast::default(), false);
        for (step, rate) in rates.into_iter().enumerate() {
            surge = forecast.observe(SCRAPE * step as f64, Rps(rate));
        }
        (forecast, surge)
    }

    #[test]
    fn a_steady_load_gets_no_margin_and_a_ramp_is_followed_over_the_delay() {
        assert!((fed([200.0; 100]).0.upper(SCRAPE).0 - 200.0).abs() < 1e-6);
        let (ramp, surge) = fed((0..100).map(|step| 200.0 + 4.0 * f64::from(step)));
        assert!((ramp.upper(SCRAPE * 8.0).0 - (596.0 + 4.0 * 9.5)).abs() < 1.0);
        assert!(!surge);
    }

    #[test]
    fn a_jumpy_load_is_provided_for_near_its_highs() {
        let (forecast, surge) = fed((0..100).map(|step| [240.0, 160.0][step % 2]));
        assert!((240.0..310.0).contains(&forecast.upper(Millis::ZERO).0) && !surge);
    }

    #[test]
    fn a_load_that_begins_after_an_idle_time_soon_gets_no_margin() {
        let idle = (0..40).map(|step| [0.0, 0.3][step % 2]);
        assert!(fed(idle.chain([22.0; 10])).0.upper(Millis::ZERO) < Rps(23.0));
    }

    #[test]
    fn up_is_fast_and_down_is_slow() {
        let (risen, surge) = fed([200.0; 50].into_iter().chain([400.0]));
        assert!(surge && risen.upper(Millis::ZERO) >= Rps(400.0));
        assert!(fed([200.0; 50].into_iter().chain([100.0; 2])).0.upper(Millis::ZERO) > Rps(180.0));
    }
}
