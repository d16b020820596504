//! Gradient descent along the edge of the feasible region.
//!
//! At the cheapest point, money buys the same fall in latency in every service. Each step moves
//! spare CPU towards the services where it buys more, and scales it all by one Newton step towards
//! the aim. That needs no penalty weight, and tens of steps where Adam on a penalty needs thousands.

use tailfit_core::Cores;

use super::Variable;
use super::constraints::Surface;

/// The number of steps, and the size of the first and of the last.
#[derive(Clone, Copy)]
pub(super) struct Pace(usize, f64, f64);

pub(super) const FROM_AFAR: Pace = Pace(40, 0.6, 0.08);
pub(super) const FROM_NEARBY: Pace = Pace(14, 0.4, 0.08);
/// Spare CPU changes by a factor of `e` to this at most in a step.
const LONGEST_STEP: f64 = 0.7;

/// A service at the current point.
struct Margin {
    spare: f64,
    /// The fall in the excess for each core more.
    gain: f64,
    /// The price of each core more.
    price: f64,
    at_least: bool,
    at_most: bool,
}

impl Margin {
    /// From -1 to 1: how much more than `usual` money buys here.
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
    surface: &mut Surface<'_, '_>,
    variables: &[Variable<'_>],
    totals: &mut [Cores],
    pace: Pace,
) -> f64 {
    let Pace(steps, first, last) = pace;
    for step in 0..steps {
        let excess = evaluate(surface, variables, totals);
        surface.find_slopes();
        let margin = |(variable, total): (&Variable<'_>, &Cores)| margin(surface, variable, *total);
        let margins: Vec<Margin> = variables.iter().zip(totals.iter()).map(margin).collect();
        let size = first * (last / first).powf(step as f64 / (steps - 1) as f64);
        let moves = moves(&margins, excess, size);
        for (index, variable) in variables.iter().enumerate() {
            totals[index] =
                variable.bounded(variable.load + Cores(margins[index].spare * moves[index].exp()));
        }
    }
    evaluate(surface, variables, totals)
}

fn evaluate(surface: &mut Surface<'_, '_>, variables: &[Variable<'_>], totals: &[Cores]) -> f64 {
    for (variable, total) in variables.iter().zip(totals) {
        let (replicas, cpu) = variable.limits.spread(*total);
        surface.set(variable, replicas, cpu);
    }
    surface.excess()
}

fn margin(surface: &Surface<'_, '_>, variable: &Variable<'_>, total: Cores) -> Margin {
    let (limits, slope) = (&variable.limits, surface.slopes[variable.id]);
    let (replicas, cpu) = limits.spread(total);
    let grows_by_replicas =
        limits.min_replicas < limits.max_replicas && cpu.0 >= limits.max_cpu.0 * (1.0 - 1e-9);
    let (gain, price) = match grows_by_replicas {
        true => (-slope.replicas / cpu.0, 1.0 + limits.overhead / cpu),
        false => (-slope.cpu / replicas, 1.0),
    };
    let spare = (total - variable.load).0.max(1e-4);
    let (at_least, at_most) = (total <= variable.least, total >= variable.most);
    Margin { spare, gain, price, at_least, at_most }
}

/// The change in the logarithm of each service's spare CPU.
fn moves(margins: &[Margin], excess: f64, size: f64) -> Vec<f64> {
    let usual_among = |include: &dyn Fn(&Margin) -> bool| {
        let included = || margins.iter().filter(|margin| include(margin));
        let gain: f64 = included().map(|margin| margin.gain.max(0.0) * margin.spare).sum();
        (gain / included().map(|margin| margin.price * margin.spare).sum::<f64>()).max(1e-12)
    };
    let rough = usual_among(&|_| true);
    let usual = usual_among(&|margin| margin.is_free(margin.advantage(rough)));
    let shift = |margin: &Margin| {
        Some(size * margin.advantage(usual)).filter(|shift| margin.is_free(*shift))
    };

    let expected =
        excess - margins.iter().map(|m| m.gain * m.spare * shift(m).unwrap_or(0.0)).sum::<f64>();
    // A service that is pressed against a bound stays there, unless nothing else can move.
    let others_can = margins.iter().any(|m| shift(m).is_some() && m.is_free(expected));
    let scales = |m: &Margin| m.is_free(expected) && (shift(m).is_some() || !others_can);
    let leverage: f64 =
        margins.iter().filter(|m| scales(m)).map(|m| m.gain.max(0.0) * m.spare).sum();
    let common = (expected / leverage.max(1e-9)).clamp(-LONGEST_STEP, LONGEST_STEP);
    margins.iter().map(|m| shift(m).unwrap_or(0.0) + if scales(m) { common } else { 0.0 }).collect()
}
