//! Corrects the solver with the twin. The model says where CPU should go, and the twin says how much is
//! needed.

use tailfit_core::{Allocation, Millis};

use super::planner::SEARCH_KEY;
use super::target_search::TargetSearch;
use super::{Planner, Reachable};
use crate::check::{Run, Verdict};
use crate::model::Model;
use crate::solver::{Constraint, solve};
use crate::system::between;
use tailfit_core::progress::{SOLVING, during};

/// Keys the requests of a plan's first verification, so that a later plan verifies it on the same ones.
pub(crate) const FIRST_VERIFICATION: &str = "verify 0";
const MOST_SOLVES: usize = 12;
const MOST_RUNS: usize = 7;
const BISECTIONS: usize = 6;
/// The search ends once a failing allocation costs this share of a passing one, or once a passing one reaches
/// the second share of its latency limit.
const CLOSE_IN_PRICE: f64 = 0.993;
const CLOSE_IN_LATENCY: f64 = 0.985;
/// If the failing allocation still costs less than this share of the passing one, bisection on the twin
/// follows.
const WIDE_GAP: f64 = 0.95;
/// Just above the least latency possible, no allocation has the usual margin. Windows may then be
/// this much slower than with ample CPU, as long as enough of them meet the objective.
const NEAR_AMPLE: f64 = 1.03;

/// The share of fresh windows that may miss, beyond those that miss with ample CPU: one in 40.
pub(crate) const VERIFIED_MISSES: f64 = 0.0251;

/// The cheapest allocation that has passed, and the most expensive one that has failed.
struct Bracket {
    passed: Allocation,
    failed: Option<Allocation>,
}

impl Planner<'_> {
    /// The cheapest allocation found whose windows stay under every limit.
    pub(super) fn search(&self, reachable: &Reachable, models: &mut [Model]) -> Allocation {
        let (system, rate) = (self.system, self.check.rate);
        let mut bracket = Bracket { passed: system.ample(rate), failed: None };
        let (limits, mut target_searches) = self.target_searches(reachable, models);
        let mut tried: Vec<(Allocation, Vec<Verdict>)> = Vec::new();
        for _ in 0..MOST_SOLVES {
            let allocation = self.solve(models, target_searches.iter().map(TargetSearch::target));
            let earlier = tried.iter().position(|(other, _)| *other == allocation);
            let index = earlier.unwrap_or_else(|| {
                tried.push((allocation.clone(), self.conservative_verdicts(&allocation, models)));
                tried.len() - 1
            });
            let (verdicts, loads) = (&tried[index].1, system.loads(&allocation, rate));
            let searches = target_searches.iter_mut().zip(&mut *models);
            for ((search, model), verdict) in searches.zip(verdicts) {
                search.learn(model.predict(&loads), verdict.ceiling, earlier.is_some());
            }
            let limit_share = limit_share(verdicts, &limits);
            self.narrow_bracket(&mut bracket, allocation, limit_share);
            if (CLOSE_IN_LATENCY..=1.0).contains(&limit_share) {
                return bracket.passed;
            }
            if self.closeness(&bracket) >= CLOSE_IN_PRICE || tried.len() == MOST_RUNS {
                break;
            }
        }
        for _ in 0..BISECTIONS {
            let is_wide = self.closeness(&bracket) < WIDE_GAP;
            let Some(failed) = bracket.failed.as_ref().filter(|_| is_wide) else { break };
            let middle = self.blend(failed, &bracket.passed, 0.5);
            if middle == bracket.passed {
                break;
            }
            let limit_share = limit_share(&self.conservative_verdicts(&middle, models), &limits);
            self.narrow_bracket(&mut bracket, middle, limit_share);
        }
        bracket.passed
    }

    /// For each objective, the limit on its ceiling, and the search for the target that reaches that limit.
    pub(super) fn target_searches(
        &self,
        reachable: &Reachable,
        models: &mut [Model],
    ) -> (Vec<Millis>, Vec<TargetSearch>) {
        let ample = self.system.loads(&self.ample(), self.check.rate);
        let each = self.objectives().zip(&reachable.at_best).zip(models);
        each.map(|((objective, best), model)| {
            let limit = objective.limit.max(best.ceiling * NEAR_AMPLE);
            (limit, TargetSearch::new(model, &ample, best.ceiling, limit))
        })
        .unzip()
    }

    /// The twin's verdicts. A ceiling is raised if a model that was trained on live samples predicts more
    /// latency.
    pub(super) fn conservative_verdicts(
        &self,
        allocation: &Allocation,
        models: &mut [Model],
    ) -> Vec<Verdict> {
        let loads = self.system.loads(allocation, self.check.rate);
        let mut verdicts = self.judge(allocation, SEARCH_KEY).1;
        for (verdict, model) in verdicts.iter_mut().zip(models).filter(|(_, it)| it.is_live()) {
            verdict.ceiling = verdict.ceiling * (model.predict(&loads) / verdict.latency).max(1.0);
        }
        verdicts
    }

    fn narrow_bracket(&self, bracket: &mut Bracket, allocation: Allocation, limit_share: f64) {
        let price = self.system.price(&allocation);
        if limit_share <= 1.0 && price < self.system.price(&bracket.passed) {
            bracket.passed = allocation;
        } else if limit_share > 1.0
            && bracket.failed.as_ref().is_none_or(|other| price > self.system.price(other))
        {
            bracket.failed = Some(allocation);
        }
    }

    fn closeness(&self, Bracket { passed, failed }: &Bracket) -> f64 {
        failed.as_ref().map_or(0.0, |failed| self.system.price(failed) / self.system.price(passed))
    }

    /// A share `along` of the way from `from` up to `to`, in each service's spare CPU.
    fn blend(&self, from: &Allocation, to: &Allocation, along: f64) -> Allocation {
        self.system.allocate(|id, limits| {
            let mut limits = self.system.narrowed(id, self.check.rate, *limits);
            if let Some((from, to)) =
                from.0[id].zip(to.0[id]).filter(|_| self.system.gains_from_pods(id))
            {
                // The fewest pods that hold the CPU would have fewer slots or less room to burst than either.
                let [from, to] = [from, to].map(|it| f64::from(it.replicas));
                let replicas = (from * (to / from).powf(along)).round() as u32;
                limits.min_replicas = replicas.clamp(limits.min_replicas, limits.max_replicas);
            }
            let [from, to] =
                [from, to].map(|it| it.0[id].map_or(limits.least(), |pods| pods.total()));
            let load = self.system.load(id, self.check.rate);
            limits.round_up(between(load, [from.min(to), to], along))
        })
    }

    pub(super) fn solve(
        &self,
        models: &mut [Model],
        latencies: impl Iterator<Item = Millis>,
    ) -> Allocation {
        let mut constraints = Constraint::each(models, latencies);
        during(self.progress, SOLVING, 0, || {
            solve(self.system, self.check.rate, &mut constraints, self.max_delay())
        })
    }

    /// Allocations larger than `start`. First come the solver's answers for slightly lower latency, which add
    /// CPU only where it helps. Then come steps towards ample CPU for every service.
    fn larger_candidates(&self, start: &Allocation, models: &mut [Model]) -> Vec<Allocation> {
        let (system, ample) = (self.system, self.ample());
        let blends = [0.05, 0.2, 0.5, 1.0].map(|along| self.blend(start, &ample, along));
        let predicted = self.predict(start, models);
        let solved =
            [0.98, 0.95].map(|share| self.solve(models, predicted.iter().map(|it| *it * share)));
        let modest = solved.into_iter().filter(|it| system.price(it) < system.price(&blends[0]));
        modest.chain(blends.clone()).collect()
    }

    /// Runs `start` on fresh requests, and moves it towards ample CPU for as long as it misses. The
    /// search may have been lucky in its requests, so this asks for more than a bare pass.
    pub(super) fn verify(
        &self,
        reachable: &Reachable,
        models: &mut [Model],
        start: Allocation,
    ) -> (Allocation, Run, Vec<Verdict>) {
        let mut larger = (1..).zip(self.larger_candidates(&start, models));
        let is_safe = |(verdict, best): (&Verdict, &Verdict)| {
            verdict.is_met() && verdict.attainment >= best.attainment - VERIFIED_MISSES
        };
        let (mut attempt, mut allocation) = (0, start);
        loop {
            let (run, verdicts) = self.judge(&allocation, &format!("verify {attempt}"));
            let price = self.system.price(&allocation);
            let passes = verdicts.iter().zip(&reachable.at_best).all(is_safe);
            match larger.find(|(_, next)| self.system.price(next) > price) {
                Some(next) if !passes => (attempt, allocation) = next,
                _ => return (allocation, run, verdicts),
            }
        }
    }
}

/// The highest ceiling as a share of its limit. One or less passes.
fn limit_share(verdicts: &[Verdict], limits: &[Millis]) -> f64 {
    let one = |(verdict, limit): (&Verdict, &Millis)| {
        if verdict.is_met() { verdict.ceiling / *limit } else { f64::INFINITY }
    };
    verdicts.iter().zip(limits).map(one).fold(0.0, f64::max)
}
