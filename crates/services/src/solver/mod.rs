//! Finds the cheapest allocation that latency models accept: gradient descent on fractional pods,
//! then a search over whole ones.

mod demand;
mod descent;
mod integer;
mod problem;
mod variable;

use tailfit_core::{Allocation, Cores, Millis, Rps};

use crate::System;
pub use demand::Demand;
pub(crate) use integer::step_down;
pub use problem::Constraint;
use problem::Problem;
pub(crate) use variable::Variable;

/// The cheapest allocation within the system's limits that meets every constraint, or the nearest to it.
///
/// `max_delay` is the most delay that the calls to any awaited service may have on average. Without
/// it, the cheapest way to meet a p95 is to starve whatever fewer than 5% of requests use.
pub fn solve(
    system: &System,
    rate: Rps,
    constraints: &mut [Constraint<'_>],
    max_delay: Millis,
) -> Allocation {
    solve_for(system, &demands(system, rate), constraints, max_delay)
}

/// Every service at one front-door rate, within the system's limits.
pub(crate) fn demands(system: &System, rate: Rps) -> Vec<Option<Demand>> {
    system.limits.iter().map(|it| it.map(|limits| Demand::steady(rate, limits))).collect()
}

/// The same as [`solve`], where each service has a load and limits of its own.
pub(crate) fn solve_for(
    system: &System,
    demands: &[Option<Demand>],
    constraints: &mut [Constraint<'_>],
    max_delay: Millis,
) -> Allocation {
    let variable = |(id, demand): (usize, &Option<Demand>)| {
        demand.map(|it| Variable::new(system, id, it, max_delay))
    };
    let variables: Vec<Variable<'_>> = demands.iter().enumerate().filter_map(variable).collect();
    let mut problem = Problem::new(constraints, system.limits.len());
    let mut totals: Vec<Cores> =
        variables.iter().map(|variable| variable.bounded(variable.load * 1.5)).collect();
    descent::descend(&mut problem, &variables, &mut totals, descent::COLD_START);
    let pods = integer::search(&mut problem, &variables, &totals);

    let mut allocation = Allocation(vec![None; system.limits.len()]);
    variables.iter().zip(pods).for_each(|(variable, pods)| allocation.0[variable.id] = Some(pods));
    allocation
}
