//! How much a measured rate varies by chance.

use tailfit_core::control::SCRAPE;

/// Errors are shares of the load, or of this if it is less.
pub(super) const LEAST_RATE: f64 = 1.0;

/// The variance of one scrape's rate by chance, as a share of the rate's square.
pub(super) fn sampling_variance(rate: f64) -> f64 {
    (rate.max(LEAST_RATE) * SCRAPE.seconds()).recip()
}
