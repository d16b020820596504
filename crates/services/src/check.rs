//! Runs a fixed allocation on the twin, and judges it.

use rayon::prelude::*;
use tailfit_core::scoring::{self, Outcome, REQUIRED_ATTAINMENT, WINDOW};
use tailfit_core::{
    Allocation, Millis, Objective, ObjectiveError, Percentile, Rps, Scope, hash, stats,
};
use tailfit_twin::LoadTest;

use crate::System;
use crate::system::time_for;

/// A run is cut into this many independent parts, however many threads there are.
const PARTS: usize = 4;
const LEAST_WINDOWS: f64 = 20.0;
const MOST_WINDOWS: f64 = 200.0;
/// In CPU bursts. A run takes more windows as long as it costs less than this.
const USUAL_BUDGET: f64 = 16e6;
/// A run that would cost more than this gets shorter windows.
const LARGE_BUDGET: f64 = 48e6;
/// A run that would cost more than this is refused.
const MOST_BUDGET: f64 = 500e6;
pub(crate) const SHORTEST_WINDOW: Millis = Millis::from_seconds(2.0);
/// The share of windows allowed over the ceiling. At this rate, 19 of 20 pass 98% of the time.
const OVER_CEILING: f64 = 0.01;
/// The ceiling is fitted to this share of the windows, the slowest, but to no fewer than this many.
const TAIL_SHARE: f64 = 0.125;
const LEAST_TAIL_WINDOWS: usize = 15;

/// Why an objective cannot be checked.
#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    /// It names no API.
    #[error(transparent)]
    Objective(#[from] ObjectiveError),
    /// Its percentile needs too many requests.
    #[error("too few of the requests count towards {0} to measure it; choose a lower percentile")]
    TooRare(String),
    /// Even the shortest run would take too long.
    #[error("{0} is too much to simulate for this application; the most is {1}")]
    TooHeavy(Rps, Rps),
}

/// One allocation's requests, in independent parts.
pub struct Run {
    parts: Vec<Vec<Outcome>>,
    window: Millis,
    /// The time simulated.
    pub duration: Millis,
}

/// How a run did against one objective.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    /// The percentile over the whole run; infinite if too many requests were dropped.
    pub latency: Millis,
    /// The latency that about 99 windows in 100 stay under.
    pub ceiling: Millis,
    /// The share of windows that met the objective.
    pub attainment: f64,
}

impl Verdict {
    /// Whether enough windows met the objective.
    pub fn is_met(&self) -> bool {
        self.attainment >= REQUIRED_ATTAINMENT
    }
}

/// A load and objectives, with a length of run that suits them.
pub struct Check<'a> {
    system: &'a System,
    /// The rate of front-door requests.
    pub rate: Rps,
    objectives: Vec<(Objective, Scope)>,
    window: Millis,
    parts: usize,
    part: Millis,
}

impl<'a> Check<'a> {
    /// At least 20 windows of each objective, and more where that is cheap.
    pub fn new(
        system: &'a System,
        rate: Rps,
        objectives: &[Objective],
    ) -> Result<Self, CheckError> {
        let mut check = Self::twenty_minutes(system, rate, objectives)?;
        let [usual, large, most] =
            [USUAL_BUDGET, LARGE_BUDGET, MOST_BUDGET].map(|bursts| system.affordable(bursts, rate));
        // Shorter windows vary more, so they can only make the check stricter.
        check.window = (large / LEAST_WINDOWS).min(WINDOW).max(SHORTEST_WINDOW);
        if check.window * LEAST_WINDOWS > most {
            return Err(CheckError::TooHeavy(rate, rate * (most / (check.window * LEAST_WINDOWS))));
        }
        let mut longest = check.window;
        for (objective, scope) in &check.objectives {
            let needed = 1.1 * objective.target.percentile.requests_needed() as f64;
            let merged = check.window
                * (time_for(needed, system.rate_in(scope, rate)) / check.window).ceil();
            if merged > check.window && merged * LEAST_WINDOWS > most {
                return Err(CheckError::TooRare(objective.target.to_string()));
            }
            longest = longest.max(merged);
        }
        let windows = (usual / longest).clamp(LEAST_WINDOWS, MOST_WINDOWS);
        (check.parts, check.part) = (PARTS, longest * (windows / PARTS as f64).round());
        Ok(check)
    }

    /// The test by which a plan is judged: one run of 20 minutes.
    pub fn twenty_minutes(
        system: &'a System,
        rate: Rps,
        objectives: &[Objective],
    ) -> Result<Self, CheckError> {
        let scoped =
            |objective: &Objective| Ok((objective.clone(), objective.target.scope(&system.app)?));
        let objectives = objectives.iter().map(scoped).collect::<Result<_, CheckError>>()?;
        let part = WINDOW * LEAST_WINDOWS;
        Ok(Self { system, rate, objectives, window: WINDOW, parts: 1, part })
    }

    /// The same with a quarter of the requests, for an allocation that may be far from any limit.
    pub(crate) fn brief(&self) -> Self {
        let (window, part) = (self.window / 4.0, self.part / 4.0);
        Self { objectives: self.objectives.clone(), window, part, ..*self }
    }

    /// The objectives, each with the APIs that it covers.
    pub fn objectives(&self) -> &[(Objective, Scope)] {
        &self.objectives
    }

    /// Simulates `allocation`.
    pub fn run(&self, allocation: &Allocation, seed: u64) -> Run {
        let allocation = &self.system.with_ceilings(allocation);
        let part = |index: usize| {
            let (rate, duration, seed) = (self.rate, self.part, hash::mix(seed, index as u64));
            LoadTest { rate, duration, seed }.run(&self.system.compiled_app, allocation)
        };
        let parts = (0..self.parts).into_par_iter().map(part).collect();
        Run { parts, window: self.window, duration: self.part * self.parts as f64 }
    }

    /// How `run` did against each objective.
    pub fn verdicts(&self, run: &Run) -> Vec<Verdict> {
        self.objectives.iter().map(|(objective, scope)| run.verdict(objective, scope)).collect()
    }

    /// Whether `allocation` meets every objective.
    pub fn passes(&self, allocation: &Allocation, seed: u64) -> bool {
        self.verdicts(&self.run(allocation, seed)).iter().all(Verdict::is_met)
    }
}

impl Run {
    fn latencies<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = f64> + 'a {
        self.parts.iter().flatten().filter(|outcome| scope.0[outcome.api]).map(Outcome::millis)
    }

    /// A percentile of the requests in `scope` that were served, if any was.
    pub fn served_latency(&self, scope: &Scope, percentile: Percentile) -> Option<Millis> {
        let mut served: Vec<f64> =
            self.latencies(scope).filter(|latency| latency.is_finite()).collect();
        stats::quantile(&mut served, percentile.fraction()).map(Millis)
    }

    /// The share of the requests in `scope` that were dropped.
    pub fn dropped_share(&self, scope: &Scope) -> f64 {
        stats::mean(self.latencies(scope).map(|latency| f64::from(latency.is_infinite())))
    }

    /// The API in `scope` with the most requests slower than `limit`, and its share of all such requests.
    pub(crate) fn slowest_api(&self, scope: &Scope, limit: Millis) -> Option<(usize, f64)> {
        let mut counts = vec![0_u32; scope.0.len()];
        let slow =
            self.parts.iter().flatten().filter(|it| scope.0[it.api] && it.millis() > limit.0);
        slow.for_each(|it| counts[it.api] += 1);
        let (api, most) = counts.iter().enumerate().max_by_key(|it| it.1).filter(|it| *it.1 > 0)?;
        Some((api, f64::from(*most) / f64::from(counts.iter().sum::<u32>())))
    }

    fn verdict(&self, objective: &Objective, scope: &Scope) -> Verdict {
        let percentile = objective.target.percentile;
        let of_part =
            |part: &Vec<Outcome>| scoring::window_latencies(part, scope, percentile, self.window);
        let windows: Vec<Millis> = self.parts.iter().flat_map(of_part).collect();
        let latency =
            stats::quantile(&mut self.latencies(scope).collect::<Vec<_>>(), percentile.fraction());
        Verdict {
            latency: Millis(latency.unwrap_or(f64::INFINITY)),
            ceiling: ceiling(&windows),
            attainment: scoring::attainment(&windows, objective.limit),
        }
    }
}

/// Fits an exponential tail to the logarithms of the slowest windows. With few windows the fit
/// starts nearer the median, which errs on the high side.
fn ceiling(windows: &[Millis]) -> Millis {
    let mut logs: Vec<f64> = windows.iter().map(|latency| latency.0.max(1e-6).ln()).collect();
    logs.sort_by(|a, b| b.total_cmp(a));
    let count =
        ((logs.len() as f64 * TAIL_SHARE) as usize).max(LEAST_TAIL_WINDOWS).min(logs.len() / 2);
    let Some(threshold) = logs.get(count).filter(|_| logs[0].is_finite()) else {
        return Millis(f64::INFINITY);
    };
    let mean_excess = stats::mean(logs[..count].iter().map(|log| log - threshold));
    let share = count.max(1) as f64 / logs.len() as f64;
    Millis((threshold + mean_excess * (share / OVER_CEILING).ln()).exp())
}
