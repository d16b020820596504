//! Gradient descent along the edge of the feasible region.
//!
//! At the cheapest point, money buys the same fall in latency in every service. Each step moves
//! spare CPU towards the services where it buys more, and scales it all by one Newton step towards
//! the constraint. That needs no penalty weight, and tens of steps where Adam on a penalty needs thousands.

use tailfit_core::Cores;

use super::Variable;
use super::problem::Problem;

/// The number of steps, and the size of the first and of the last.
#[derive(Clone, Copy)]
pub(super) struct StepSchedule {
    steps: usize,
    first: f64,
    last: f64,
}

pub(super) const COLD_START: StepSchedule = StepSchedule { steps: 40, first: 0.6, last: 0.08 };
pub(super) const WARM_START: StepSchedule = StepSchedule { steps: 14, first: 0.4, last: 0.08 };
/// Spare CPU changes by a factor of `e` to this at most in a step.
const LONGEST_STEP: f64 = 0.7;

/// The marginal gain and price of CPU for one service, at the current point.
struct Marginal {
    spare: f64,
    /// The fall in the excess for each core more.
    gain: f64,
    /// The price of each core more.
    price: f64,
    at_least: bool,
    at_most: bool,
}

impl Marginal {
    /// From -1 to 1: how much more latency the same money saves in this service than the `usual` amount.
    fn advantage(&self, usual: f64) -> f64 {
        let own = self.gain / self.price;
        (own - usual) / (own.abs() + usual)
    }

    fn is_free(&self, direction: f64) -> bool {
        !(self.at_least && direction < 0.0 || self.at_most && direction > 0.0)
    }
}

/// Moves `totals` towards the cheapest point, and returns the excess there.
pub(super) fn descend(
    problem: &mut Problem<'_, '_>,
    variables: &[Variable<'_>],
    totals: &mut [Cores],
    StepSchedule { steps, first, last }: StepSchedule,
) -> f64 {
    for step in 0..steps {
        let excess = evaluate(problem, variables, totals);
        problem.find_slopes();
        let marginal =
            |(variable, total): (&Variable<'_>, &Cores)| marginal(problem, variable, *total);
        let marginals: Vec<Marginal> = variables.iter().zip(totals.iter()).map(marginal).collect();
        let size = first * (last / first).powf(step as f64 / (steps - 1) as f64);
        let moves = moves(&marginals, excess, size);
        for (index, variable) in variables.iter().enumerate() {
            totals[index] = variable
                .bounded(variable.load + Cores(marginals[index].spare * moves[index].exp()));
        }
    }
    evaluate(problem, variables, totals)
}

fn evaluate(problem: &mut Problem<'_, '_>, variables: &[Variable<'_>], totals: &[Cores]) -> f64 {
    for (variable, total) in variables.iter().zip(totals) {
        let (replicas, cpu) = variable.limits.spread(*total);
        problem.set(variable, replicas, cpu);
    }
    problem.excess()
}

fn marginal(problem: &Problem<'_, '_>, variable: &Variable<'_>, total: Cores) -> Marginal {
    let (limits, slope) = (&variable.limits, problem.slopes[variable.id]);
    let (replicas, cpu) = limits.spread(total);
    let grows_by_replicas =
        limits.min_replicas < limits.max_replicas && cpu.0 >= limits.max_cpu.0 * (1.0 - 1e-9);
    let (gain, price) = match grows_by_replicas {
        true => (-slope.replicas / cpu.0, 1.0 + limits.overhead / cpu),
        false => (-slope.cpu / replicas, 1.0),
    };
    let spare = (total - variable.load).0.max(1e-4);
    let (at_least, at_most) = (total <= variable.least, total >= variable.most);
    Marginal { spare, gain, price, at_least, at_most }
}

/// The change in the logarithm of each service's spare CPU.
fn moves(marginals: &[Marginal], excess: f64, size: f64) -> Vec<f64> {
    let usual_among = |include: &dyn Fn(&Marginal) -> bool| {
        let included = || marginals.iter().filter(|marginal| include(marginal));
        let gain: f64 = included().map(|marginal| marginal.gain.max(0.0) * marginal.spare).sum();
        (gain / included().map(|marginal| marginal.price * marginal.spare).sum::<f64>()).max(1e-12)
    };
    let rough = usual_among(&|_| true);
    let usual = usual_among(&|marginal| marginal.is_free(marginal.advantage(rough)));
    let shift = |marginal: &Marginal| {
        Some(size * marginal.advantage(usual)).filter(|shift| marginal.is_free(*shift))
    };

    let expected =
        excess - marginals.iter().map(|m| m.gain * m.spare * shift(m).unwrap_or(0.0)).sum::<f64>();
    // A service that is pressed against a bound stays there, unless nothing else can move.
    let others_can = marginals.iter().any(|m| shift(m).is_some() && m.is_free(expected));
    let scales = |m: &Marginal| m.is_free(expected) && (shift(m).is_some() || !others_can);
    let leverage: f64 =
        marginals.iter().filter(|m| scales(m)).map(|m| m.gain.max(0.0) * m.spare).sum();
    let common = (expected / leverage.max(1e-9)).clamp(-LONGEST_STEP, LONGEST_STEP);
    let step = |m: &Marginal| shift(m).unwrap_or(0.0) + if scales(m) { common } else { 0.0 };
    marginals.iter().map(step).collect()
}
