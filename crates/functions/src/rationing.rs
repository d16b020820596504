//! Decides who gives way when the functions would use more CPU than the pool has.
//!
//! A full node slows every container on it, and a scaler then starts more of them, so that all functions are late
//! together. Bounding the containers of one function keeps the overload in that function's queue.

use std::cmp::Reverse;

use tailfit_core::{Cores, Millis};

use crate::control::PerFunction;
use crate::shield::{guaranteed, shield_of};
use crate::{Controller, Function, Observation, Pool, Setting};

/// The weight of the newest rate in a function's moving average.
const RATE_GAIN: f64 = 0.4;
/// Containers may together be able to use this many times the pool, since they seldom all compute at once.
const OVERCOMMIT: f64 = 1.15;
/// A function that is served keeps room for this many standard deviations of its use.
const SPARE_DEVIATIONS: f64 = 0.5;
/// A function that gives way counts as this many times as large. Two of like size would otherwise take turns, and both
/// would always have a queue.
const HYSTERESIS: f64 = 2.0;

#[derive(Clone, Copy, Default)]
struct Demand {
    /// A moving average of the CPU that its requests need. `None` before the first reading.
    cpu: Option<Cores>,
    gives_way: bool,
}

/// Serves functions by priority, and within one priority the smallest first, which keeps the most functions in time.
/// Every function keeps its guaranteed share.
pub struct Rationing {
    /// The pool's nodes. The functions come with each decision.
    nodes: Pool,
    demands: PerFunction<Demand>,
}

impl Rationing {
    /// For this pool's nodes.
    pub fn new(pool: &Pool) -> Self {
        Self { nodes: Pool { functions: Vec::new(), ..*pool }, demands: PerFunction::default() }
    }

    /// Returns the `desired` settings, with a ceiling on each function's containers.
    pub fn apply(
        &mut self,
        observations: &[Observation<'_>],
        mut desired: Vec<Setting>,
    ) -> Vec<Setting> {
        let demands = self.demands.map(observations, |demand, obs| {
            if let Some(needed) = obs.reading.map(|it| obs.function.use_at(it.rate)) {
                let before = demand.cpu.unwrap_or(needed);
                demand.cpu = Some(before + (needed - before) * RATE_GAIN);
            }
            *demand
        });
        let functions = Vec::from_iter(observations.iter().map(|it| it.function));
        let allowances = self.allowances(&functions, &demands);
        let mut each = allowances.iter().copied();
        self.demands.map(observations, |demand, _| demand.gives_way = each.next() < demand.cpu);
        for ((setting, function), allowance) in desired.iter_mut().zip(&functions).zip(allowances) {
            let most = (allowance.0 / (function.capacity() * function.cpu_fraction)).ceil() as u32;
            let most = most.max(function.containers[0]).max(1);
            (setting.containers, setting.ceiling) = (setting.containers.min(most), Some(most));
        }
        // The requests are shared out from nothing, so that the function that came first does not keep all of them.
        let least = Vec::from_iter(functions.iter().map(|it| Setting::least(it)));
        let mut allowed = shield_of(&self.nodes, &functions, &least, &desired);
        for (own, _) in
            allowed.iter_mut().zip(&desired).filter(|it| it.0.containers < it.1.containers)
        {
            own.ceiling = Some(own.containers);
        }
        allowed
    }

    /// The CPU that each function may use: what those before it leave, less the guaranteed share of those after it.
    fn allowances(&self, functions: &[&Function], demands: &[Demand]) -> Vec<Cores> {
        let (needed, least) = (
            |at: usize| demands[at].cpu.unwrap_or_default(),
            guaranteed(&self.nodes, demands.len()),
        );
        let size =
            |at: &usize| needed(*at).0 * if demands[*at].gives_way { HYSTERESIS } else { 1.0 };
        let mut order = Vec::from_iter(0..demands.len());
        order.sort_by(|a, b| size(a).total_cmp(&size(b)));
        order.sort_by_key(|at| Reverse(functions[*at].priority));
        let mut left =
            self.nodes.cpu() * OVERCOMMIT - order.iter().map(|at| needed(*at).min(least)).sum();
        let mut allowances = vec![Cores::ZERO; demands.len()];
        for at in order {
            left += needed(at).min(least);
            allowances[at] = left.max(least);
            let spare = Cores(SPARE_DEVIATIONS * needed(at).0.sqrt());
            left = left - (needed(at) + spare).min(allowances[at]);
        }
        allowances
    }
}

/// A controller under [`Rationing`].
pub struct Rationed<C>(C, Rationing);

impl<C> Rationed<C> {
    /// For this pool's nodes.
    pub fn new(controller: C, pool: &Pool) -> Self {
        Self(controller, Rationing::new(pool))
    }
}

impl<C: Controller> Controller for Rationed<C> {
    fn period(&self) -> Millis {
        self.0.period()
    }

    fn decide(&mut self, observations: &[Observation<'_>]) -> Vec<Setting> {
        self.1.apply(observations, self.0.decide(observations))
    }
}
