//! What one run cost and how its requests did, in memory that does not grow with their number.

use serde::{Deserialize, Serialize};
use tailfit_core::control::{Decision, SCRAPE};
use tailfit_core::scoring::{self, Outcome};
use tailfit_core::{Cores, Millis, Nanos, Objective, Rps, Scope, stats};
use tailfit_twin::Cluster;

use crate::overuse::Overuse;

const SECOND: Nanos = Millis::from_seconds(1.0).nanos();
/// A larger application's timeline leaves out each service's calls.
const MOST_CHARTED: usize = 50;
const POINTS_IN_WINDOW: usize = 4;

/// One point of the timeline, which covers 15 s.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// The requests that the first objective covers.
    pub rate: Rps,
    /// The CPU requested, or used where that is more.
    pub cpu: Cores,
    /// The first objective's percentile over the last minute: infinite if too many failed, and `None` if none ended.
    #[serde(with = "latency")]
    pub latency: Option<Millis>,
    /// The calls that came to each service.
    pub calls: Vec<Rps>,
}

/// The resources that one service had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceScore {
    /// The mean CPU that its pods were charged.
    pub cpu: Cores,
    /// Its mean replicas.
    pub replicas: f64,
    /// How often its replicas changed, in the time that was played.
    pub changes: u32,
    /// How often the size of its pods was decided anew.
    pub resizes: u32,
}

#[derive(Default)]
pub(crate) struct Recorder<'a> {
    objectives: &'a [(Objective, Scope)],
    /// When scoring begins, on the twin's clock, and how long it lasts.
    starts_at: Nanos,
    length: Millis,
    /// For each objective and second, the requests that arrived, and those that were too slow.
    seconds: Vec<Vec<(u32, u32)>>,
    pub services: Vec<ServiceScore>,
    pub timeline: Vec<Point>,
    /// The latencies in each of the last points, the newest first.
    latencies: [Vec<f64>; POINTS_IN_WINDOW],
    /// Since the last point.
    cpu: Cores,
    overuse: Overuse,
    passed: Millis,
    calls: Vec<u64>,
}

impl<'a> Recorder<'a> {
    pub fn new(
        objectives: &'a [(Objective, Scope)],
        services: usize,
        starts_at: Nanos,
        length: Millis,
    ) -> Self {
        let seconds = vec![vec![(0, 0); length.seconds().ceil() as usize]; objectives.len()];
        let services = vec![ServiceScore::default(); services];
        Self { objectives, starts_at, length, seconds, services, ..Self::default() }
    }

    pub fn count_resizes(&mut self, last: &Decision, next: &Decision) {
        for (service, (last, next)) in self.services.iter_mut().zip(last.0.iter().zip(&next.0)) {
            let pair = last.as_ref().zip(next.as_ref());
            service.resizes += u32::from(pair.is_some_and(|(a, b)| a.request != b.request));
        }
    }

    pub fn count(&mut self, outcomes: &[Outcome]) {
        for (index, (objective, scope)) in self.objectives.iter().enumerate() {
            let in_scope = outcomes.iter().filter(|it| scope.0[it.api]);
            for outcome in in_scope.filter(|it| it.arrival >= self.starts_at) {
                let second = ((outcome.arrival - self.starts_at).0 / SECOND.0) as usize;
                if let Some((requests, too_slow)) = self.seconds[index].get_mut(second) {
                    *requests += 1;
                    *too_slow += u32::from(outcome.millis() > objective.limit.0);
                }
                self.latencies[0].extend((index == 0).then(|| outcome.millis()));
            }
        }
    }

    /// Charges for the pods as they are, for the next `tick`.
    pub fn charge(&mut self, cluster: &Cluster, tick: Millis) {
        if self.timeline.is_empty() && self.passed == Millis::ZERO {
            self.calls = self.counters(cluster);
        }
        for (id, score) in self.services.iter_mut().enumerate() {
            let (requested, replicas) =
                (cluster.requested(id), cluster.template(id).map_or(0, |it| it.replicas));
            score.cpu += requested * (tick / self.length);
            score.replicas += f64::from(replicas) * (tick / self.length);
            self.cpu += requested * (tick / SCRAPE);
            self.overuse.observe_pods(cluster, id, tick);
        }
        self.passed += tick;
    }

    fn counters(&self, cluster: &Cluster) -> Vec<u64> {
        let charted = if self.services.len() > MOST_CHARTED { 0 } else { self.services.len() };
        (0..charted).map(|id| cluster.counters(id).calls).collect()
    }

    /// Adds a point to the timeline, if one is due.
    pub fn mark(&mut self, cluster: &Cluster) {
        if self.passed < SCRAPE {
            return;
        }
        for (service, time) in self.overuse.take() {
            self.services[service].cpu += Cores(time / self.length);
            self.cpu += Cores(time / SCRAPE);
        }
        let (calls, rate) =
            (self.counters(cluster), |count: u64| Rps(count as f64 / SCRAPE.seconds()));
        let percentile = self.objectives[0].0.target.percentile;
        self.timeline.push(Point {
            rate: Rps::ZERO,
            cpu: std::mem::take(&mut self.cpu),
            latency: stats::quantile(&mut self.latencies.concat(), percentile.fraction())
                .map(Millis),
            calls: calls.iter().zip(&self.calls).map(|(now, before)| rate(now - before)).collect(),
        });
        self.latencies.rotate_right(1);
        self.latencies[0].clear();
        (self.calls, self.passed) = (calls, Millis::ZERO);
    }

    /// Fills in each point's rate, now that all its requests have ended.
    pub fn close(&mut self) {
        let scrapes = self.seconds[0].chunks(SCRAPE.seconds() as usize);
        for (point, seconds) in self.timeline.iter_mut().zip(scrapes) {
            point.rate =
                Rps(seconds.iter().map(|it| f64::from(it.0)).sum::<f64>() / SCRAPE.seconds());
        }
    }

    /// For each objective, when each window begins and whether it was met. A window with too few
    /// requests merges with the next.
    pub fn windows(&self, length: Millis) -> impl Iterator<Item = Vec<(Millis, bool)>> {
        (0..self.objectives.len()).map(move |objective| self.windows_of(objective, length))
    }

    fn windows_of(&self, objective: usize, length: Millis) -> Vec<(Millis, bool)> {
        let percentile = self.objectives[objective].0.target.percentile;
        let sum = |parts: &[(u32, u32)]| {
            parts.iter().fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1))
        };
        let counts: Vec<(u32, u32)> =
            self.seconds[objective].chunks(length.seconds() as usize).map(sum).collect();
        let judge = |window: std::ops::Range<usize>| {
            let (requests, too_slow) = sum(&counts[window.clone()]);
            let allowed = f64::from(requests) * (1.0 - percentile.fraction()) + 1e-9;
            (length * window.start as f64, f64::from(too_slow) <= allowed)
        };
        let merged = scoring::merged(counts.iter().map(|it| it.0 as usize), percentile);
        merged.into_iter().map(judge).collect()
    }
}

/// JSON has no infinity, so an infinite latency is written as the largest number.
mod latency {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use tailfit_core::Millis;

    pub fn serialize<S: Serializer>(it: &Option<Millis>, to: S) -> Result<S::Ok, S::Error> {
        it.map(|it| it.0.min(f64::MAX)).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Millis>, D::Error> {
        let restored = |it: f64| Millis(if it == f64::MAX { f64::INFINITY } else { it });
        Ok(Option::deserialize(from)?.map(restored))
    }
}
