//! What metrics measured of all requests. Traces are only a biased sample of those.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Millis, Percentile, Pods, Rps};

/// Rates, latency and throttling over a stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    /// The format's version.
    pub version: u32,
    /// The whole period that was fetched.
    pub whole: Period,
    /// The last part of the period, in which no pods came, went or changed size. `None` if that is
    /// too short.
    #[serde(default)]
    pub steady: Option<Period>,
    /// Each service's peak in the whole period. The steps of `whole` may be too long to show it.
    #[serde(default)]
    pub peaks: BTreeMap<String, Peak>,
    /// Each service's pods at the end, where they are known.
    #[serde(default)]
    pub running: BTreeMap<String, Pods>,
    /// For each service with a CPU limit, the share of its CFS periods that were throttled.
    #[serde(default)]
    pub throttled: BTreeMap<String, f64>,
}

impl Traffic {
    /// The version that this release writes.
    pub const VERSION: u32 = 1;
}

/// The highest rate that is more than the noise of random arrivals.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peak {
    /// The rate.
    pub rps: Rps,
    /// The window over which it is the mean.
    pub seconds: f64,
    /// The shortest window that the metrics allow.
    pub resolution_seconds: f64,
}

/// The requests of one stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Period {
    /// Its length.
    pub seconds: f64,
    /// Each service's calls at equal steps, without the steps that have no data.
    pub rates: BTreeMap<String, Vec<Rps>>,
    /// Each route's means over the period.
    pub routes: Vec<Route>,
}

/// The calls to one route of a service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Route {
    /// The service.
    pub service: String,
    /// The span's name; `None` where metrics do not tell routes apart.
    pub route: Option<String>,
    /// All calls.
    pub rps: Rps,
    /// Those that failed.
    #[serde(default)]
    pub failed_rps: Rps,
    /// How long they took.
    #[serde(default)]
    pub latency: Histogram,
}

/// Upper bounds in ascending order, each with the share of requests that took no longer. The rest
/// took longer than the last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram(pub Vec<(Millis, f64)>);

impl Histogram {
    /// The share of requests that took no longer than `time`, taken as even within a bucket.
    pub fn share_within(&self, time: Millis) -> f64 {
        let mut below = (Millis::ZERO, 0.0);
        for &(bound, share) in &self.0 {
            if time < bound {
                return below.1 + (share - below.1) * ((time - below.0) / (bound - below.0));
            }
            below = (bound, share);
        }
        below.1
    }

    /// The percentile, or `None` if it lies beyond the last bound.
    pub fn percentile(&self, percentile: Percentile) -> Option<Millis> {
        let (wanted, mut below) = (percentile.fraction(), (Millis::ZERO, 0.0));
        for &(bound, share) in &self.0 {
            if share >= wanted {
                let fraction = (wanted - below.1) / (share - below.1);
                return Some(below.0 + (bound - below.0) * fraction);
            }
            below = (bound, share);
        }
        None
    }

    /// The histogram of all these routes' calls together.
    pub fn pooled<'a>(routes: impl IntoIterator<Item = &'a Route>) -> Self {
        let timed = |route: &&Route| !route.latency.0.is_empty() && route.rps > Rps::ZERO;
        let routes: Vec<&Route> = routes.into_iter().filter(timed).collect();
        let total: Rps = routes.iter().map(|route| route.rps).sum();
        let mut bounds: Vec<Millis> =
            routes.iter().flat_map(|route| &route.latency.0).map(|(bound, _)| *bound).collect();
        bounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        bounds.dedup();
        let share = |bound: Millis| -> f64 {
            routes.iter().map(|it| it.latency.share_within(bound) * (it.rps / total)).sum()
        };
        Self(bounds.into_iter().map(|bound| (bound, share(bound))).collect())
    }

    /// The histogram of `latencies`, in milliseconds, with the same bounds as this one.
    pub fn refilled(&self, latencies: &[f64]) -> Self {
        let share = |bound: Millis| {
            latencies.iter().filter(|it| **it <= bound.0).count() as f64
                / latencies.len().max(1) as f64
        };
        Self(self.0.iter().map(|(bound, _)| (*bound, share(*bound))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_interpolate_and_routes_pool_by_rate() {
        let route = |rps, within_100| Route {
            rps: Rps(rps),
            latency: Histogram(vec![(Millis(100.0), within_100), (Millis(200.0), 0.98)]),
            ..Route::default()
        };
        let pooled = Histogram::pooled(&[route(30.0, 0.9), route(10.0, 0.5)]);
        assert!((pooled.percentile(Percentile::P50).unwrap().0 - 62.5).abs() < 1e-9);
        assert!((pooled.share_within(Millis(150.0)) - 0.89).abs() < 1e-9);
        assert_eq!(pooled.percentile(Percentile::P99), None);
    }
}
