//! The memory that a container needs, by the peaks of its history.

use std::collections::BTreeMap;

use tailfit_core::{DAY, Mebibytes, Series, stats};

use crate::coverage::Coverage;
use crate::leak;

/// The margin of a series whose daily peaks are all the same.
const LEAST_MARGIN: f64 = 0.04;
/// It rises by this many standard deviations of the daily peaks, up to the most.
const DEVIATIONS: f64 = 1.5;
const MOST_MARGIN: f64 = 0.15;
/// A job's runs are short, so their peaks often fall between two scrapes.
const PERIODIC_MARGIN: f64 = 0.25;
/// Steady growth is provided for as far ahead as this share of the history's length, and by at most
/// this share of the peak.
const GROWTH_AHEAD: f64 = 0.5;
const MOST_GROWTH: f64 = 0.5;
/// Growth is steady if this share of all pairs of days show it.
const STEADY_PAIRS: f64 = 0.9;
const LEAST_GROWTH_DAYS: usize = 4;
/// Exceeding a limit kills, so it lies this far above the request.
const LIMIT_FACTOR: f64 = 1.25;
/// A small process can outgrow any share at once, as when someone runs a shell in it.
const LEAST_REQUEST_ROOM: Mebibytes = Mebibytes(8.0);
const LEAST_LIMIT_ROOM: Mebibytes = Mebibytes(32.0);

pub(crate) struct MemoryNeed {
    pub peak: Mebibytes,
    pub margin: f64,
    /// What steady growth adds to the peak.
    pub growth: Mebibytes,
    pub request: Mebibytes,
    /// By how much a leak grows in a day.
    pub leak: Option<Mebibytes>,
}

impl MemoryNeed {
    pub fn of(all: &[&Series], coverage: Coverage, is_periodic: bool, margin: Option<f64>) -> Self {
        let days = daily_peaks(all, coverage);
        let peak = Mebibytes(days.iter().map(|it| it.1).fold(0.0, f64::max));
        let leak = leak::daily_rise(all).filter(|_| !is_periodic);
        let slope = steady_slope(&days);
        let level = Vec::from_iter(days.iter().map(|(day, peak)| peak - slope * day));
        let spread = stats::deviation(&level) / peak.0.max(f64::MIN_POSITIVE);
        let own = (LEAST_MARGIN + DEVIATIONS * spread).min(MOST_MARGIN) + coverage.short_margin();
        let margin = margin.unwrap_or(own + if is_periodic { PERIODIC_MARGIN } else { 0.0 });
        let growth = match leak {
            Some(_) => Mebibytes::ZERO,
            None => {
                Mebibytes(slope * GROWTH_AHEAD * (coverage.length() / DAY)).min(peak * MOST_GROWTH)
            }
        };
        let request = (peak + growth + (peak * margin).max(LEAST_REQUEST_ROOM)).whole();
        Self { peak, margin, growth, request, leak }
    }
}

/// The limit that goes with a request.
pub(crate) fn limit_for(request: Mebibytes) -> Mebibytes {
    (request * LIMIT_FACTOR).max(request + LEAST_LIMIT_ROOM).whole()
}

/// Each day, in order, with its peak. The last day is 0, and earlier ones are negative.
pub(crate) fn daily_peaks(all: &[&Series], coverage: Coverage) -> Vec<(f64, f64)> {
    // A part of a day at the start joins the day after it, since its own peak would be too low.
    let oldest = ((coverage.length() / DAY + 0.05) as i64 - 1).max(0);
    let mut peaks: BTreeMap<i64, f64> = BTreeMap::new();
    for (time, value) in all.iter().flat_map(|it| it.points()) {
        let peak = peaks.entry(-(((coverage.last - time) / DAY) as i64).min(oldest)).or_default();
        *peak = peak.max(value);
    }
    peaks.into_iter().map(|(day, peak)| (day as f64, peak)).collect()
}

/// The median rise of the peak in a day (Theil and Sen), if it rises steadily, and else zero.
fn steady_slope(days: &[(f64, f64)]) -> f64 {
    let later = |at: usize| days[at + 1..].iter().map(move |it| (days[at], *it));
    let pairs = (0..days.len()).flat_map(later);
    let mut slopes = Vec::from_iter(pairs.map(|(a, b)| (b.1 - a.1) / (b.0 - a.0)));
    let rising = slopes.iter().filter(|it| **it > 0.0).count() as f64;
    let is_steady = days.len() >= LEAST_GROWTH_DAYS && rising >= STEADY_PAIRS * slopes.len() as f64;
    stats::quantile(&mut slopes, 0.5).filter(|_| is_steady).unwrap_or(0.0)
}
