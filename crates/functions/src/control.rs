//! What a controller sees of each function, and what it sets.

use std::collections::BTreeMap;

use tailfit_core::{Cores, Mebibytes, Millis, Rps};

use crate::{Function, MEMORY_STEP};

const USUAL_KEEP_ALIVE: Millis = Millis::from_seconds(60.0);
/// The keep-alive of controllers that keep the expected load's containers warm, and start others only for peaks.
pub(crate) const BRIEF_KEEP_ALIVE: Millis = Millis::from_seconds(10.0);

/// What a function is given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Setting {
    /// The containers that are kept warm.
    pub containers: u32,
    /// Whether a request starts another container when all are busy. If there is no container, a request always starts
    /// one.
    pub on_demand: bool,
    /// The most containers, with those started on demand. `None` leaves that to the function's bounds.
    pub ceiling: Option<u32>,
    /// How long a container beyond `containers` may stay idle.
    pub keep_alive: Millis,
    /// Each container's CPU request.
    pub cpu: Cores,
    /// Each container's memory limit.
    pub memory: Mebibytes,
}

impl Setting {
    /// The smallest setting that the function's bounds allow.
    pub fn least(function: &Function) -> Self {
        Self {
            containers: function.containers[0],
            on_demand: false,
            ceiling: None,
            keep_alive: USUAL_KEEP_ALIVE,
            cpu: function.cpu[0],
            memory: MEMORY_STEP * (function.memory / MEMORY_STEP).ceil().max(1.0),
        }
    }

    /// A function with no container keeps room for one, so that it can always start.
    pub(crate) fn claimed_cpu(&self) -> Cores {
        self.cpu * f64::from(self.containers.max(1))
    }

    pub(crate) fn claimed_memory(&self) -> Mebibytes {
        self.memory * f64::from(self.containers.max(1))
    }
}

/// A function's metrics since the last decision.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// The rate at which requests arrived.
    pub rate: Rps,
    /// The p99 of the requests that ended, or the age of one that still waits if that is more.
    pub latency: Option<Millis>,
    /// The requests that were served.
    pub served: u32,
    /// Their mean time in a container.
    pub runtime: Option<Millis>,
    /// The number of containers that served at least one request.
    pub served_by: u32,
    /// The mean number of requests that waited or ran.
    pub concurrency: f64,
    /// The CPU that all its containers used.
    pub used: Cores,
}

/// One function, as a controller sees it.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    /// The function.
    pub function: &'a Function,
    /// What the shield last allowed.
    pub setting: Setting,
    /// Its containers, starting ones included.
    pub containers: u32,
    /// Those that can serve.
    pub ready: u32,
    /// `None` while its metrics are missing.
    pub reading: Option<Reading>,
}

/// Decides each function's setting. A controller tracks functions by name, so they may come and go between decisions.
pub trait Controller {
    /// The time between its decisions.
    fn period(&self) -> Millis;

    /// Returns the desired setting for each observation, in the same order.
    fn decide(&mut self, observations: &[Observation<'_>]) -> Vec<Setting>;
}

/// A controller's state for each function. The state of a function that is no longer observed is dropped.
#[derive(Clone, Default)]
pub(crate) struct PerFunction<T>(BTreeMap<String, T>);

impl<T: Default> PerFunction<T> {
    pub fn map<R>(
        &mut self,
        observations: &[Observation<'_>],
        mut each: impl FnMut(&mut T, &Observation<'_>) -> R,
    ) -> Vec<R> {
        let mut earlier = std::mem::take(&mut self.0);
        let one = |obs: &Observation<'_>| {
            let name = &obs.function.name;
            let (name, mut state) =
                earlier.remove_entry(name).unwrap_or_else(|| (name.clone(), T::default()));
            let result = each(&mut state, obs);
            self.0.insert(name, state);
            result
        };
        observations.iter().map(one).collect()
    }
}
