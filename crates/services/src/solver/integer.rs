//! From fractional pods to whole ones: first the replicas, then the sizes.

use tailfit_core::{Cores, Pods};

use super::Variable;
use super::descent::{WARM_START, descend};
use super::problem::Problem;
use crate::Limits;
use crate::limits::GRAIN_MILLICORES;

/// These bound the work. They are scaled down past [`LARGE`] services, where each single choice matters
/// little.
const REPLICA_TRIALS: usize = 12;
const SPLIT_TRIALS: usize = 12;
const EXCHANGE_TRIALS: usize = 16;
const MOST_MOVES: usize = 300;
const LARGE: usize = 20;
/// The replicas of a service that gains from more pods are tried in steps of one in this many.
const SPLIT_STEP_DIVISOR: u32 = 6;
/// Trimming takes many steps at once if at least this many fit in this share of the slack.
const LEAST_BATCH: usize = 16;
const BATCH_SHARE: f64 = 0.7;
/// A slope predicts the effect of a whole pod poorly, so this many of the best moves are evaluated.
const SHORTLIST: usize = 2;
/// An excess this small counts as met, since the descent does not end exactly on the constraint.
const NEARLY_MET: f64 = 0.005;

fn effort(most: usize, variables: &[Variable<'_>]) -> usize {
    (most * LARGE).div_ceil(variables.len().max(LARGE))
}

pub(super) fn search(
    problem: &mut Problem<'_, '_>,
    variables: &[Variable<'_>],
    totals: &[Cores],
) -> Vec<Pods> {
    let pods = choose_replicas(problem, variables, totals);
    let mut search = GreedySearch { problem, variables, pods };
    (0..variables.len()).for_each(|index| search.set(index, search.pods[index]));
    search.grow_until_met(None, Cores(f64::INFINITY));
    search.trim();
    search.exchange();
    search.pods
}

/// Rounds replicas up, then tries one fewer wherever the fraction was small, and lets the sizes of
/// all services settle after each try.
fn choose_replicas<'v>(
    problem: &mut Problem<'_, '_>,
    variables: &[Variable<'v>],
    relaxed: &[Cores],
) -> Vec<Pods> {
    let has_sizes = |variable: &Variable<'_>| variable.limits.min_cpu < variable.limits.max_cpu;
    let rounded = |index: usize| variables[index].limits.round_up(relaxed[index]).replicas;
    let round = |(index, variable): (usize, &Variable<'_>)| match has_sizes(variable) {
        true => variable.limits.with_replicas(rounded(index)),
        false => variable.limits,
    };
    let mut fixed: Vec<Variable<'_>> =
        variables.iter().enumerate().map(|each| each.1.within(round(each))).collect();
    let mut settle = |fixed: &[Variable<'_>], from: &[Cores]| {
        let mut totals: Vec<Cores> =
            fixed.iter().zip(from).map(|(v, total)| v.bounded(*total)).collect();
        let excess = descend(problem, fixed, &mut totals, WARM_START);
        let price = |(v, total): (&Variable<'_>, &Cores)| {
            *total + v.limits.overhead * v.limits.spread(*total).0
        };
        ((excess.max(NEARLY_MET), fixed.iter().zip(&totals).map(price).sum::<Cores>()), totals)
    };
    let (mut best, mut totals) = settle(&fixed, relaxed);

    let fraction = |index: usize| {
        variables[index].limits.spread(relaxed[index]).0 + 1.0 - f64::from(rounded(index))
    };
    let mut order: Vec<usize> =
        (0..variables.len()).filter(|&index| has_sizes(&variables[index])).collect();
    order.sort_by(|a, b| fraction(*a).total_cmp(&fraction(*b)));
    let trials = order.into_iter().filter_map(|index| {
        let Limits { min_replicas, max_replicas, max_cpu, .. } = variables[index].limits;
        let is_full = totals[index] >= fixed[index].most;
        let replicas = if is_full { rounded(index) + 1 } else { rounded(index) - 1 };
        let is_possible = (min_replicas..=max_replicas).contains(&replicas);
        (is_possible && variables[index].allows(&Pods::guaranteed(replicas, max_cpu)))
            .then_some((index, replicas))
    });
    for (index, replicas) in trials.take(effort(REPLICA_TRIALS, variables)).collect::<Vec<_>>() {
        let tried = variables[index].within(variables[index].limits.with_replicas(replicas));
        let previous = std::mem::replace(&mut fixed[index], tried);
        match settle(&fixed, &totals) {
            (score, settled) if score < best => (best, totals) = (score, settled),
            _ => fixed[index] = previous,
        }
    }
    // Each pod brings its slots and its room to burst, so more and smaller pods can be cheaper than the fewest.
    let gaining =
        variables.iter().enumerate().filter(|it| it.1.gains_from_pods() && has_sizes(it.1));
    for (index, variable) in gaining {
        let mut is_better = |fixed: &mut [Variable<'v>], replicas: u32| {
            let limits = variable.limits;
            let replicas = replicas.clamp(limits.min_replicas, limits.max_replicas);
            if replicas == fixed[index].limits.min_replicas
                || !variable.allows(&Pods::guaranteed(replicas, limits.max_cpu))
            {
                return false;
            }
            let tried = variable.within(limits.with_replicas(replicas));
            let previous = std::mem::replace(&mut fixed[index], tried);
            let (score, settled) = settle(fixed, &totals);
            let is_better = score < best;
            match is_better {
                true => (best, totals) = (score, settled),
                false => fixed[index] = previous,
            }
            is_better
        };
        // A pod has the least room when its request is near today's limit, and single steps stop there.
        if let Some(replicas) = variable.replicas_under_limit() {
            is_better(&mut fixed, replicas);
        }
        for direction in [1, -1] {
            for _ in 0..effort(SPLIT_TRIALS, variables) {
                let present = fixed[index].limits.min_replicas;
                let step = direction * present.div_ceil(SPLIT_STEP_DIVISOR) as i32;
                if !is_better(&mut fixed, present.saturating_add_signed(step)) {
                    break;
                }
            }
        }
    }
    fixed.iter().zip(totals).map(|(variable, total)| variable.limits.round_up(total)).collect()
}

/// The next larger allocation of a service: the next pod size, or one more pod once pods have their largest
/// size.
fn step_up(limits: &Limits, pods: &Pods) -> Option<Pods> {
    if pods.request < limits.max_cpu {
        return Some(Pods::guaranteed(pods.replicas, limits.size(pods.request + Cores(0.001))));
    }
    (pods.replicas < limits.max_replicas).then(|| Pods::guaranteed(pods.replicas + 1, pods.request))
}

/// The next smaller one.
pub(crate) fn step_down(limits: &Limits, pods: &Pods) -> Option<Pods> {
    if pods.request > limits.min_cpu {
        let below = (pods.request.millicores() - 1) / GRAIN_MILLICORES * GRAIN_MILLICORES;
        return Some(Pods::guaranteed(pods.replicas, limits.size(Cores::from_millicores(below))));
    }
    (pods.replicas > limits.min_replicas).then(|| Pods::guaranteed(pods.replicas - 1, pods.request))
}

fn allowed_step_down(variable: &Variable<'_>, pods: &Pods) -> Option<Pods> {
    step_down(&variable.limits, pods).filter(|pods| variable.allows(pods))
}

/// A greedy search by single steps.
struct GreedySearch<'n, 's, 'a> {
    problem: &'n mut Problem<'s, 'a>,
    variables: &'n [Variable<'n>],
    pods: Vec<Pods>,
}

struct Move {
    index: usize,
    to: Pods,
    price: f64,
    /// The size of the change in the excess for its price, by the slopes.
    effect: f64,
}

impl GreedySearch<'_, '_, '_> {
    fn set(&mut self, index: usize, pods: Pods) {
        self.pods[index] = pods;
        self.problem.set(&self.variables[index], pods.replicas.into(), pods.request);
    }

    fn excess_after(&mut self, step: &Move) -> f64 {
        let before = self.pods[step.index];
        self.set(step.index, step.to);
        let excess = self.problem.excess();
        self.set(step.index, before);
        excess
    }

    /// The present excess, and each service's step from the least effective to the most.
    fn moves(&mut self, step: impl Fn(&Variable<'_>, &Pods) -> Option<Pods>) -> (f64, Vec<Move>) {
        let excess = self.problem.excess();
        self.problem.find_slopes();
        let of_service = |(index, (variable, from)): (usize, (&Variable<'_>, &Pods))| {
            let (to, slope) = (step(variable, from)?, self.problem.slopes[variable.id]);
            let price = (variable.price(&to) - variable.price(from)).0;
            let more_replicas = f64::from(to.replicas) - f64::from(from.replicas);
            let change = slope.replicas * more_replicas + slope.cpu * (to.request - from.request).0;
            Some(Move { index, to, price: price.abs(), effect: -change / price })
        };
        let mut moves: Vec<Move> =
            self.variables.iter().zip(&self.pods).enumerate().filter_map(of_service).collect();
        moves.sort_by(|a, b| a.effect.total_cmp(&b.effect));
        (excess, moves)
    }

    fn downward_moves(&mut self) -> (f64, Vec<Move>) {
        self.moves(allowed_step_down)
    }

    /// Spends less than `budget`, on any service but `except`. False if that is not enough.
    fn grow_until_met(&mut self, except: Option<usize>, budget: Cores) -> bool {
        let mut left = budget.0 - 1e-9;
        for _ in 0..MOST_MOVES {
            let (excess, mut moves) = self.moves(|variable, pods| step_up(&variable.limits, pods));
            moves.retain(|step| Some(step.index) != except && step.price < left);
            let best_gain = moves.last().map_or(0.0, |step| step.effect * left);
            if excess <= 0.0 || best_gain < excess {
                return excess <= 0.0;
            }
            let best = moves.into_iter().rev().take(SHORTLIST);
            let tried = best.map(|it| ((excess - self.excess_after(&it).max(0.0)) / it.price, it));
            match tried.max_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((gain, step)) if gain > 1e-4 => {
                    left -= step.price;
                    self.set(step.index, step.to);
                }
                _ => break,
            }
        }
        false
    }

    /// Takes away steps for as long as the constraints stay met.
    fn trim(&mut self) {
        for _ in 0..effort(MOST_MOVES, self.variables) {
            let (excess, moves) = self.downward_moves();
            if self.trim_many(excess, &moves) {
                continue;
            }
            let may_fit = moves.into_iter().filter(|step| excess + step.effect * step.price <= 0.0);
            match may_fit.take(LARGE).find(|step| self.excess_after(step) <= 0.0) {
                Some(step) => self.set(step.index, step.to),
                None => return,
            }
        }
    }

    /// Takes the first of `moves` together, if there is room for many. Slopes understate what a step
    /// costs, so it halves their number until they fit.
    fn trim_many(&mut self, excess: f64, moves: &[Move]) -> bool {
        let mut slack = -excess * BATCH_SHARE;
        let mut fits = |step: &&Move| {
            slack -= step.effect * step.price;
            slack >= 0.0
        };
        let (mut count, before) = (moves.iter().take_while(&mut fits).count(), self.pods.clone());
        while count >= LEAST_BATCH {
            moves[..count].iter().for_each(|step| self.set(step.index, step.to));
            if self.problem.excess() <= 0.0 {
                return true;
            }
            moves[..count].iter().for_each(|step| self.set(step.index, before[step.index]));
            count /= 2;
        }
        false
    }

    /// Takes a step from one service, and makes up for it more cheaply in the others.
    fn exchange(&mut self) {
        let mut moves = self.downward_moves().1;
        moves.truncate(effort(EXCHANGE_TRIALS, self.variables));
        for index in moves.into_iter().map(|step| step.index) {
            let (variable, before) = (&self.variables[index], self.pods.clone());
            let Some(less) = allowed_step_down(variable, &before[index]) else { continue };
            self.set(index, less);
            let saved = variable.price(&before[index]) - variable.price(&less);
            if self.grow_until_met(Some(index), saved) {
                self.trim();
            } else {
                before.into_iter().enumerate().for_each(|(index, pods)| self.set(index, pods));
            }
        }
    }
}
