//! Judging measured latencies against an objective, one window at a time.

use std::ops::Range;

use crate::{Millis, Nanos, Percentile, Scope, stats};

/// The length of a scoring window.
pub const WINDOW: Millis = Millis::from_seconds(60.0);
/// The latency counted for a failed request, like a client's time-out.
pub const TIME_OUT: Millis = Millis::from_seconds(60.0);

/// The share of windows in which a fixed allocation must meet its objective.
pub const REQUIRED_ATTAINMENT: f64 = 0.95;

/// How one request ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// When it arrived.
    pub arrival: Nanos,
    /// Its API's position in the application.
    pub api: usize,
    /// How long it took; `None` if it was dropped, which counts as slower than any objective.
    pub latency: Option<Millis>,
}

impl Outcome {
    /// Its latency in milliseconds, infinite if it was dropped.
    pub fn millis(&self) -> f64 {
        self.latency.map_or(f64::INFINITY, |latency| latency.0)
    }
}

/// The percentile of each window, counted from time zero. A window with too few requests for the
/// percentile merges with the next, and a short remainder with the one before.
pub fn window_latencies(
    outcomes: &[Outcome],
    scope: &Scope,
    percentile: Percentile,
    window: Millis,
) -> Vec<Millis> {
    let length = window.nanos().0.max(1);
    let mut buckets: Vec<Vec<f64>> = Vec::new();
    for outcome in outcomes.iter().filter(|outcome| scope.0[outcome.api]) {
        let index = (outcome.arrival.0.max(0) / length) as usize;
        if index >= buckets.len() {
            buckets.resize_with(index + 1, Vec::new);
        }
        buckets[index].push(outcome.millis());
    }
    let latency = |window: Range<usize>| {
        stats::quantile(&mut buckets[window].concat(), percentile.fraction()).map(Millis)
    };
    merged(buckets.iter().map(Vec::len), percentile).into_iter().filter_map(latency).collect()
}

/// Groups consecutive windows until each group has enough requests for the percentile.
pub fn merged(requests: impl Iterator<Item = usize>, percentile: Percentile) -> Vec<Range<usize>> {
    let (mut windows, mut open, mut count) = (Vec::new(), 0..0, 0);
    for more in requests {
        (open.end, count) = (open.end + 1, count + more);
        if count >= percentile.requests_needed() {
            windows.push(open.clone());
            (open.start, count) = (open.end, 0);
        }
    }
    match windows.last_mut() {
        Some(last) => last.end = open.end,
        None => windows.push(open),
    }
    windows
}

/// The share of `windows` that are within `limit`.
pub fn attainment(windows: &[Millis], limit: Millis) -> f64 {
    stats::mean(windows.iter().map(|&latency| f64::from(latency <= limit)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(index: u32, count: usize, latency: Option<f64>) -> Vec<Outcome> {
        let arrival = (WINDOW * f64::from(index)).nanos();
        vec![Outcome { arrival, api: 0, latency: latency.map(Millis) }; count]
    }

    #[test]
    fn thin_windows_merge_and_drops_are_misses() {
        let outcomes = [
            minute(0, 200, Some(10.0)),
            minute(1, 150, Some(20.0)),
            minute(2, 50, Some(30.0)),
            minute(3, 200, Some(10.0)),
            minute(4, 20, None),
        ]
        .concat();
        let windows = window_latencies(&outcomes, &Scope(vec![true]), Percentile::P95, WINDOW);
        assert_eq!(windows, [Millis(10.0), Millis(30.0), Millis(f64::INFINITY)]);
        assert_eq!(attainment(&windows, Millis(30.0)), 2.0 / 3.0);
    }
}
