//! Turns a native histogram into the series that a classic one would have.

use serde::Deserialize;

/// A label on each of those series, which says that the metric is a native histogram.
pub(super) const MARK: &str = "__native__";

/// One sample of a native histogram, as the query API writes it.
#[derive(Deserialize)]
pub(super) struct NativeHistogram {
    count: String,
    /// For each bucket that is not empty: which bounds it includes, its bounds, and its count.
    #[serde(default)]
    buckets: Vec<(u8, String, String, String)>,
}

fn number(text: &str) -> f64 {
    text.parse().unwrap_or(f64::NAN)
}

impl NativeHistogram {
    /// Both bounds of each bucket, since an empty bucket may lie between two others.
    fn bounds(&self) -> impl Iterator<Item = f64> {
        self.buckets.iter().flat_map(|(_, lower, upper, _)| [number(lower), number(upper)])
    }

    fn count_within(&self, bound: f64) -> f64 {
        let within = self.buckets.iter().filter(|(_, _, upper, _)| number(upper) <= bound);
        if bound.is_infinite() { number(&self.count) } else { within.map(|it| number(&it.3)).sum() }
    }
}

/// Each `le` with the time and the cumulative count of every sample. All samples get the same bounds.
pub(super) fn as_classic(samples: &[(f64, NativeHistogram)]) -> Vec<(String, f64, f64)> {
    let bounds = samples.iter().flat_map(|(_, it)| it.bounds()).filter(|it| *it > 0.0);
    let mut bounds: Vec<f64> = bounds.chain([f64::INFINITY]).collect();
    bounds.sort_by(f64::total_cmp);
    bounds.dedup();
    let of_bound = |bound: f64| {
        samples.iter().map(move |(time, it)| (bound.to_string(), *time, it.count_within(bound)))
    };
    bounds.into_iter().flat_map(of_bound).collect()
}
