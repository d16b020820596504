//! Steers the solver by the twin: the model says where CPU should go, and the twin how much.

use tailfit_core::{Allocation, Cores, Millis, Pods};

use super::{Planner, Reachable};
use crate::check::{Run, Verdict};
use crate::model::Model;
use crate::progress::{Stage, during};
use crate::solver::{Aim, solve};

/// Candidates are compared on the same requests, so that noise does not choose among them.
pub(super) const PURPOSE: &str = "search";
const MOST_ROUNDS: usize = 8;
/// The search ends once a failing allocation costs this nearly as much as a passing one, or a
/// passing one comes this near to its limit.
const CLOSE_IN_PRICE: f64 = 0.993;
const CLOSE_IN_LATENCY: f64 = 0.975;
/// Each round aims this far under the limit, so as to land on the passing side.
const AIM: f64 = 0.99;

/// One objective's aim, and what the twin has said of earlier ones, all as logarithms.
struct Steering {
    limit: f64,
    aim: f64,
    /// The highest prediction that passed and the lowest that failed, each with its ceiling.
    passed: Option<(f64, f64)>,
    failed: Option<(f64, f64)>,
}

impl Steering {
    fn learn(&mut self, predicted: Millis, ceiling: Millis) {
        let point = (predicted.0.ln(), ceiling.0.ln().min(self.limit + 1.0));
        if point.1 <= self.limit {
            self.passed = Some(self.passed.filter(|best| best.0 > point.0).unwrap_or(point));
        } else {
            self.failed = Some(self.failed.filter(|best| best.0 < point.0).unwrap_or(point));
        }
        let wanted = self.limit + AIM.ln();
        self.aim = match (self.passed, self.failed) {
            (Some(low), Some(high)) if low.0 < high.0 => {
                low.0 + (high.0 - low.0) * ((wanted - low.1) / (high.1 - low.1)).clamp(0.2, 0.8)
            }
            // Windows vary more as queues grow, so the ceiling moves faster than the prediction.
            _ => point.0 + (wanted - point.1) / 1.3,
        };
    }
}

impl Planner<'_> {
    /// The cheapest allocation found whose windows stay under every limit.
    pub(super) fn search(&self, reachable: &Reachable, models: &mut [Model]) -> Allocation {
        // Just above the least latency possible, no allocation has the usual margin.
        let limits: Vec<Millis> = self
            .objectives()
            .zip(&reachable.at_best)
            .map(|(goal, best)| goal.limit.max(best.ceiling * 1.002))
            .collect();
        let fullness = |verdicts: &[Verdict]| {
            let one = |(verdict, limit): (&Verdict, &Millis)| {
                if verdict.is_met() { verdict.ceiling / *limit } else { f64::INFINITY }
            };
            verdicts.iter().zip(&limits).map(one).fold(0.0, f64::max)
        };
        let steering = |(limit, model): (&Millis, &Model)| Steering {
            limit: limit.0.ln(),
            aim: (limit.0 / model.margin()).ln(),
            passed: None,
            failed: None,
        };
        let mut steerings: Vec<Steering> = limits.iter().zip(models.iter()).map(steering).collect();

        let mut tried: Vec<Allocation> = Vec::new();
        let mut best: Option<(Cores, Allocation)> = None;
        let mut dearest_failure = Cores::ZERO;
        while tried.len() < MOST_ROUNDS {
            let allocation = self.solve(models, &steerings);
            if tried.contains(&allocation) {
                break;
            }
            let (price, verdicts) =
                (self.system.price(&allocation), self.judge(&allocation, PURPOSE).1);
            let loads = self.system.loads(&allocation, self.check.rate);
            for ((steering, model), verdict) in
                steerings.iter_mut().zip(models.iter_mut()).zip(&verdicts)
            {
                steering.learn(model.predict(&loads), verdict.ceiling);
            }
            let fullness = fullness(&verdicts);
            if fullness > 1.0 {
                dearest_failure = dearest_failure.max(price);
            } else if best.as_ref().is_none_or(|(least, _)| price < *least) {
                best = Some((price, allocation.clone()));
            }
            tried.push(allocation);
            let is_bracketed =
                best.as_ref().is_some_and(|(least, _)| dearest_failure >= *least * CLOSE_IN_PRICE);
            if is_bracketed || (CLOSE_IN_LATENCY..=1.0).contains(&fullness) {
                break;
            }
        }
        best.map(|(_, allocation)| allocation).unwrap_or_else(|| {
            // The model cannot lead to a pass, so the twin alone must.
            let ample = || self.system.ample(self.check.rate);
            let mut larger = self.ever_larger(tried.pop().unwrap_or_else(ample)).skip(1);
            larger
                .find(|allocation| fullness(&self.judge(allocation, PURPOSE).1) <= 1.0)
                .unwrap_or_else(ample)
        })
    }

    fn solve(&self, models: &mut [Model], steerings: &[Steering]) -> Allocation {
        let aims = models
            .iter_mut()
            .zip(steerings)
            .map(|(model, s)| Aim { model, latency: Millis(s.aim.exp()) });
        let mut aims: Vec<Aim<'_>> = aims.collect();
        during(self.progress, Stage::Solving, 0, || {
            solve(self.system, self.check.rate, &mut aims, self.patience())
        })
    }

    /// Runs `allocation` on fresh requests, and grows it for as long as it misses.
    pub(super) fn verify(&self, allocation: Allocation) -> (Allocation, Run, Vec<Verdict>) {
        let mut candidates = self.ever_larger(allocation.clone()).enumerate().skip(1);
        let (mut attempt, mut allocation) = (0, allocation);
        loop {
            let (run, verdicts) = self.judge(&allocation, &format!("verify {attempt}"));
            match candidates.next() {
                Some(larger) if !verdicts.iter().all(Verdict::is_met) => {
                    (attempt, allocation) = larger
                }
                _ => return (allocation, run, verdicts),
            }
        }
    }

    /// `start`, then the same with more and more spare CPU, ending with ample CPU.
    fn ever_larger(&self, start: Allocation) -> impl Iterator<Item = Allocation> {
        let rate = self.check.rate;
        let grown = move |factor: f64| {
            self.system.allocate(|id, limits| {
                let (load, pods) = (
                    self.system.load(id, rate),
                    start.0[id].unwrap_or(Pods::guaranteed(1, limits.max_cpu)),
                );
                let total = (load + (pods.total() - load) * factor).min(limits.ample(load));
                if factor > 1.0 { limits.round_up(total) } else { pods }
            })
        };
        [1.0, 1.1, 1.3, 1.6, 2.2, 3.5, 7.0].into_iter().map(grown).chain([self.system.ample(rate)])
    }
}
