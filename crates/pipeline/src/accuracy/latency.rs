//! Compares the twin's latency with a histogram. Only a bucket's bounds were measured, so nothing
//! here rests on an interpolation between them.

use tailfit_core::{Histogram, Millis, Percentile, stats};

/// A bound says something of a percentile if the share of requests over it is within this factor of
/// the percentile's own.
const NEAR_TAIL: f64 = 5.0;
/// That share must count this many requests.
const LEAST_SLOWER: f64 = 20.0;
/// It is taken to be this uncertain. Where few requests take about as long as the bound, a small
/// error in the share would otherwise be a large one in time.
const SHARE_NOISE: f64 = 0.25;

/// One percentile, predicted and measured.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub predicted: Millis,
    /// The bounds of the bucket that holds the measured percentile. The last has no upper bound.
    pub bucket: (Millis, Option<Millis>),
    /// The least share by which the twin is wrong, given the counts at the bounds.
    pub error: f64,
    /// The bound that shows that error, with the measured share of requests within it and the time
    /// in which the twin has that share. `None` if the bucket itself does.
    pub worst_bound: Option<(Millis, f64, Millis)>,
}

impl Comparison {
    /// `histogram` counts `requests`. `latencies` are the twin's, in milliseconds.
    pub fn new(
        histogram: &Histogram,
        requests: f64,
        percentile: Percentile,
        latencies: &mut [f64],
    ) -> Option<Self> {
        let mut within = |share: f64| stats::quantile(latencies, share.clamp(0.0, 1.0)).map(Millis);
        let (predicted, bucket) = (within(percentile.fraction())?, histogram.bucket_of(percentile));
        let nearest = predicted.max(bucket.0).min(bucket.1.unwrap_or(predicted.max(bucket.0)));
        let mut comparison =
            Self { predicted, bucket, error: (predicted / nearest - 1.0).abs(), worst_bound: None };
        let tail = 1.0 - percentile.fraction();
        let is_edge = |bound: Millis| bound == bucket.0 || Some(bound) == bucket.1;
        for &(bound, share) in histogram.0.iter().filter(|it| is_edge(it.0)) {
            let slower = 1.0 - share;
            let is_near = (tail / NEAR_TAIL..=tail * NEAR_TAIL).contains(&slower);
            if !is_near || slower.min(share) * requests < LEAST_SLOWER {
                continue;
            }
            // Under a CPU limit a request is either throttled or not, so a twin that throttles a few
            // more is far slower at a bound. Its plans are only larger, so that is no contradiction.
            let error = 1.0 - within(share + SHARE_NOISE * slower)? / bound;
            if error > comparison.error {
                comparison.error = error;
                comparison.worst_bound = Some((bound, share, within(share)?));
            }
        }
        Some(comparison)
    }

    /// Such as "between 10 ms and 50 ms".
    pub fn measured(&self) -> String {
        match self.bucket {
            (low, None) => format!("over {low}"),
            (Millis::ZERO, Some(high)) => format!("under {high}"),
            (low, Some(high)) => format!("between {low} and {high}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The error of a twin whose latencies are even from zero to `longest`.
    fn error(buckets: &[(f64, f64)], longest: f64) -> f64 {
        let histogram = Histogram(buckets.iter().map(|it| (Millis(it.0), it.1)).collect());
        let mut latencies: Vec<f64> =
            (1..=10_000).map(|it| longest * f64::from(it) / 1e4).collect();
        Comparison::new(&histogram, 1e4, Percentile::P95, &mut latencies).unwrap().error
    }

    #[test]
    fn a_wide_bucket_shows_no_error_inside_it() {
        let wide = [(10.0, 0.1), (50.0, 1.0)];
        assert_eq!([error(&wide, 12.0), error(&wide, 52.0)], [0.0; 2]);
        assert!((error(&wide, 100.0) - 0.9).abs() < 1e-3);
    }

    #[test]
    fn the_count_at_a_bound_shows_a_twin_that_is_too_fast() {
        // Nine requests in ten took up to 20 ms, so a twin that has at most 92.5% within 18.5 ms is right.
        let buckets = [(20.0, 0.9), (100.0, 1.0)];
        assert_eq!(error(&buckets, 22.0), 0.0);
        assert!((error(&buckets, 18.0) - (1.0 - 0.925 * 18.0 / 20.0)).abs() < 1e-3);
        assert_eq!(error(&buckets, 80.0), 0.0);
    }
}
