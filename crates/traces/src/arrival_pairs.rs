//! Counts the requests that arrive close together, which shows how bursty they are.
//!
//! Sampling thins pairs at every distance alike, so the ratio of two counts does not depend on it.

use std::ops::Range;

use tailfit_core::control::ArrivalPairs;
use tailfit_core::{Millis, Nanos};

const CLOSE: Range<Millis> = Millis::ZERO..Millis(500.0);
/// Pairs at these distances show the load around a request. A load that changes over many seconds, or a
/// store that returns only some stretches of time, raises them as much as the close ones.
const APART: Range<Millis> = Millis(1000.0)..Millis(2500.0);

/// `None` if the arrivals span too short a time.
pub(crate) fn arrival_pairs(mut arrivals: Vec<Nanos>) -> Option<ArrivalPairs> {
    arrivals.sort_unstable();
    // A later request would lack some of its partners.
    let last = *arrivals.last()? - APART.end.nanos();
    let firsts = arrivals.partition_point(|it| *it <= last);
    let pairs = |distances: &Range<Millis>| {
        let with_first = |index: usize| {
            let before = |distance: Millis| {
                let time = arrivals[index] + distance.nanos();
                arrivals[index + 1..].partition_point(|it| *it < time)
            };
            (before(distances.end) - before(distances.start)) as f64
        };
        (0..firsts).map(with_first).sum::<f64>()
    };
    let widths = (CLOSE.end - CLOSE.start) / (APART.end - APART.start);
    (firsts > 0).then(|| ArrivalPairs { close: pairs(&CLOSE), expected: pairs(&APART) * widths })
}

#[cfg(test)]
mod tests {
    use tailfit_core::hash;

    use super::*;

    /// The close pairs over the expected ones, in an hour whose seconds have these rates.
    fn ratio(rate: impl Fn(u64) -> f64) -> f64 {
        let arrives = |ms: &u64| hash::unit(hash::mix(1, *ms)) < rate(ms / 1000) / 1000.0;
        let arrivals = (0..3_600_000).filter(arrives).map(|ms| Millis(ms as f64).nanos());
        let ArrivalPairs { close, expected } = arrival_pairs(arrivals.collect()).unwrap();
        close / expected
    }

    #[test]
    fn bursts_of_a_second_count_and_chance_or_a_slow_change_does_not() {
        assert!((ratio(|_| 30.0) - 1.0).abs() < 0.01);
        assert!((ratio(|second| [15.0, 45.0][second as usize / 120 % 2]) - 1.0).abs() < 0.015);
        // The rate's variance is a quarter of its square, and three close pairs in four share a second.
        let bursty = ratio(|second| [15.0, 45.0][hash::choose(hash::mix(2, second), 2)]);
        assert!((bursty - (1.0 + 0.25 * 0.75)).abs() < 0.02, "{bursty}");
        assert_eq!(arrival_pairs(vec![Nanos(0), Millis(2000.0).nanos()]), None);
    }
}
