//! What metrics measured of all requests. Traces are only a biased sample of those.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Cores, Millis, Nodes, Percentile, Pods, Rps};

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
    /// For each service with a CPU limit, the share of the `steady` time's 100 ms periods, idle ones
    /// included, in which one pod was throttled.
    #[serde(default)]
    pub steady_throttled: BTreeMap<String, f64>,
    /// The CPU that each service's warm pods used, at a few loads from the lowest to the highest.
    #[serde(default)]
    pub cpu: BTreeMap<String, Vec<CpuLevel>>,
    /// For each service, the standard deviation of the slow changes in what a call cost, as a share of
    /// its mean.
    #[serde(default)]
    pub cost_drift: BTreeMap<String, f64>,
    /// The start and the end, in Unix seconds, of the longest time in which every pod was warm. It
    /// is set only if pods warmed up for much of the rest. The routes of `whole` and `throttled`
    /// are then of this time alone.
    #[serde(default)]
    pub warm: Option<[i64; 2]>,
    /// The smallest node, at the highest load of any node in the week before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Nodes>,
}

impl Traffic {
    /// The version that this release writes.
    pub const VERSION: u32 = 1;
}

/// A service's mean CPU use over the steps that had about the same load.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CpuLevel {
    /// Its calls.
    pub rps: Rps,
    /// Its pods.
    pub pods: f64,
    /// The CPU of all its pods.
    pub cores: Cores,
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
    /// What an ingress measured of the calls that it passed on, for each service that it calls.
    /// Unlike a server span, that includes the time that a call waits for a worker.
    #[serde(default)]
    pub ingress: Vec<Route>,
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

    /// The bounds of the bucket that holds the percentile. The last bucket has no upper bound.
    pub fn bucket_of(&self, percentile: Percentile) -> (Millis, Option<Millis>) {
        let at = self.0.partition_point(|(_, share)| *share < percentile.fraction());
        (at.checked_sub(1).map_or(Millis::ZERO, |it| self.0[it].0), self.0.get(at).map(|it| it.0))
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
