//! Estimates how many requests arrive while pods are full.
//!
//! Requests are counted as they end, so the rate then shows only the pods' capacity. But the wait grows
//! steadily: by a half second in each second, if twice as many requests arrive as end.

use tailfit_core::Objective;
use tailfit_core::control::{SCRAPE, Tail};

/// The arrivals over the capacity, judged by how fast the latency grew once it had passed the limit. It is
/// infinite if the scrape cannot tell.
pub(super) fn overload(tail: &Tail, objective: &Objective) -> f64 {
    let slower_share = 1.0 - objective.target.percentile.fraction();
    let slow_for = SCRAPE * (tail.too_slow / tail.requests - slower_share);
    let growth = (tail.latency - objective.limit) / slow_for;
    if slow_for.0 > 0.0 && growth < 1.0 { (1.0 - growth.max(0.0)).recip() } else { f64::INFINITY }
}

#[cfg(test)]
mod tests {
    use tailfit_core::Millis;

    use super::*;

    #[test]
    fn the_growth_of_the_wait_shows_the_arrivals() {
        // The last 6.75 s of the scrape were slow, and its p95 is from 0.75 s before its end.
        let seen = |latency| {
            let tail = Tail { requests: 1000.0, too_slow: 450.0, latency: Millis(latency) };
            overload(&tail, &"p95=300ms".parse().unwrap())
        };
        assert!((seen(3300.0) - 2.0).abs() < 1e-9 && (seen(1500.0) - 1.25).abs() < 1e-9);
        assert_eq!([seen(200.0), seen(f64::INFINITY)], [1.0, f64::INFINITY]);
    }
}
