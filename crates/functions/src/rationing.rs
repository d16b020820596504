//! Decides who gives way when the functions would use more CPU than the pool has.
//!
//! A full node slows every container on it, and a scaler then starts more of them, so that all functions are late
//! together. Bounding the containers of one function, and raising the requests of the others, keeps the overload to
//! that one.

use std::cmp::Reverse;

use tailfit_core::{Cores, Millis};

use crate::control::PerFunction;
use crate::shield::{guaranteed, shield_of};
use crate::{CPU_STEP, Controller, Function, Observation, Pool, Setting};

/// The weight of the newest rate in a function's moving average.
const RATE_GAIN: f64 = 0.4;
/// The pool is short once the functions need this share of it, since queues grow long before all of it is used.
const SHORT_FROM: f64 = 0.9;
/// A function's containers may be able to use this many times what is left for it. They slow each other a little, and
/// leave no core idle. They slow the others too, so this does not hold for one that gives way to a higher priority.
const OVERCOMMIT: f64 = 2.0;
/// While the pool is short, the functions that are served request this many times their least CPU. A full node divides
/// its CPU by requests, so they are then hardly slowed.
const BOOST: f64 = 2.0;
/// A function that gives way counts as this many times as large. Two of like size would otherwise take turns, and both
/// would always have a queue.
const HYSTERESIS: f64 = 2.0;

#[derive(Clone, Copy, Default)]
struct Demand {
    /// A moving average of the CPU that its requests need. `None` before the first reading.
    cpu: Option<Cores>,
    gives_way: bool,
}

#[derive(Clone, Copy)]
struct Allowance {
    /// What the functions before it leave, less the guaranteed share of those after it.
    cpu: Cores,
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

    /// Returns the `desired` settings, with ceilings on containers while the pool is short.
    pub fn apply(
        &mut self,
        observations: &[Observation<'_>],
        mut desired: Vec<Setting>,
    ) -> Vec<Setting> {
        let demands = self.demands.map(observations, |demand, obs| {
            if let Some(needed) = obs.reading.map(|it| obs.function.use_at(it.rate)) {
                // Its own bound may keep it from using what it needs.
                let needed = needed.min(most_use(obs.function) * obs.function.containers[1].into());
                let before = demand.cpu.unwrap_or(needed);
                demand.cpu = Some(before + (needed - before) * RATE_GAIN);
            }
            *demand
        });
        let functions = Vec::from_iter(observations.iter().map(|it| it.function));
        let allowances = self.allowances(&functions, &demands);
        let mut each = allowances.iter();
        self.demands.map(observations, |demand, _| {
            demand.gives_way = each.next().is_some_and(|it| it.is_some_and(|it| it.gives_way))
        });
        desired.iter_mut().for_each(|it| it.ceiling = None);
        enforce(&functions, &demands, &allowances, &mut desired);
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

    /// `None` for a function that needs no more than its guaranteed share.
    fn allowances(&self, functions: &[&Function], demands: &[Demand]) -> Vec<Option<Allowance>> {
        let (needed, least) = (
            |at: usize| demands[at].cpu.unwrap_or_default(),
            guaranteed(&self.nodes, demands.len()),
        );
        let size =
            |at: &usize| needed(*at).0 * if demands[*at].gives_way { HYSTERESIS } else { 1.0 };
        let mut order = Vec::from_iter(0..demands.len());
        order.sort_by(|a, b| size(a).total_cmp(&size(b)));
        order.sort_by_key(|at| Reverse(functions[*at].priority));
        let mut left = self.nodes.cpu() - order.iter().map(|at| needed(*at).min(least)).sum();
        let (mut allowances, spare) =
            (vec![None; demands.len()], self.nodes.cpu() * (1.0 - SHORT_FROM));
        order.retain(|at| needed(*at) > least);
        for &at in &order {
            let own = (left + least).max(least);
            // Only the last must leave room, since it is the first to give way.
            let spare = if order.last() == Some(&at) { spare } else { Cores::ZERO };
            allowances[at] = Some(Allowance { cpu: own, gives_way: needed(at) + spare > own });
            left = own - needed(at).min(own);
        }
        allowances
    }
}

/// The CPU that one container uses when it is full.
fn most_use(function: &Function) -> Cores {
    Cores(function.capacity() * function.cpu_fraction)
}

/// If any function gives way, bounds containers by their allowances, and sets requests so that the others are served.
fn enforce(
    functions: &[&Function],
    demands: &[Demand],
    allowances: &[Option<Allowance>],
    settings: &mut [Setting],
) {
    let priorities = |is_wanted: fn(&Allowance) -> bool| {
        let all = functions.iter().zip(allowances);
        all.filter(move |(_, it)| it.as_ref().is_some_and(is_wanted)).map(|(it, _)| it.priority)
    };
    let Some(lowest) = priorities(|it| it.gives_way).min() else { return };
    let highest = priorities(|_| true).fold(lowest, i32::max);
    for (at, (setting, function)) in settings.iter_mut().zip(functions).enumerate() {
        let gives_way = allowances[at].is_some_and(|it| it.gives_way);
        let mut granted = demands[at].cpu.unwrap_or_default();
        if let Some(Allowance { cpu, .. }) = allowances[at] {
            let overcommit =
                if gives_way && function.priority < highest { 1.0 } else { OVERCOMMIT };
            let most = (cpu * overcommit / most_use(function)).round() as u32;
            let most = most.max(function.containers[0]).max(1);
            (setting.containers, setting.ceiling) = (setting.containers.min(most), Some(most));
            granted = granted.min(cpu);
        }
        let boosted = setting.cpu.max(function.cpu[0] * BOOST);
        // A higher priority requests what it was granted, so that a full node gives it that.
        let exact = CPU_STEP * (granted / f64::from(setting.containers.max(1)) / CPU_STEP).floor();
        setting.cpu = match gives_way {
            _ if function.priority > lowest => boosted.max(exact),
            false => boosted,
            true => function.cpu[0],
        };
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
