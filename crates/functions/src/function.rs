//! A serverless function: its durations, its objective and its bounds.

use tailfit_core::{Cores, FunctionConfig, Language, LoadProfile, Mebibytes, Millis, Rps, Runtime};

use crate::{Durations, PoolError};

/// A function with no stated objective gets this many times its warm p99.
const OBJECTIVE_MULTIPLE: f64 = 2.0;
/// The minimum for an objective that is derived from durations, since input tables round short runs to zero.
const TIGHTEST_OBJECTIVE: Millis = Millis(10.0);
/// The step by which a memory limit changes.
pub const MEMORY_STEP: Mebibytes = Mebibytes(64.0);

/// A function.
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    /// Also the name of its column in a workload.
    pub name: String,
    /// Its durations in a warm container, with no contention for CPU.
    pub durations: Durations,
    /// The share of a run that uses CPU. The rest is waiting.
    pub cpu_fraction: f64,
    /// The latency that a request should not pass.
    pub objective: Millis,
    /// The memory that one container uses.
    pub memory: Mebibytes,
    /// How long a new container takes to be ready.
    pub cold_start: Millis,
    /// The fewest and the most containers.
    pub containers: [u32; 2],
    /// The smallest and the largest CPU request of a container. A full node divides its CPU in proportion to requests.
    pub cpu: [Cores; 2],
    /// A gateway holds each request until a container is free, and can start one for it. Without
    /// one, as behind a Kubernetes Service, a request waits at a container picked at random.
    pub behind_gateway: bool,
    /// When the pool is short, functions with a higher priority are served first.
    pub priority: i32,
    /// How a container runs requests, starts and warms up.
    pub runtime: Runtime,
}

/// Adds what the language implies to what is stated.
fn completed(stated: Runtime, cold_start: Millis) -> Runtime {
    let language = stated.language;
    Runtime {
        cores: stated.cores.or(language.filter(|it| !it.is_parallel()).map(|_| 1)),
        start_cpu: stated.start_cpu.or(language.map(|it| it.start_cpu().min(cold_start))),
        warm_up: stated.warm_up.or(language.map(Language::warm_up)),
        ..stated
    }
}

impl Function {
    /// Without a gateway, the function keeps at least one container.
    pub fn new(config: &FunctionConfig, behind_gateway: bool) -> Result<Self, PoolError> {
        let durations = Durations::through(&config.durations)
            .ok_or_else(|| PoolError::Durations(config.name.clone()))?;
        let usual = (durations.quantile(0.99) * OBJECTIVE_MULTIPLE).max(TIGHTEST_OBJECTIVE);
        let [fewest, most] = config.containers;
        Ok(Self {
            name: config.name.clone(),
            objective: config.objective.unwrap_or(Millis(usual.0.round())),
            durations,
            cpu_fraction: config.cpu_fraction,
            memory: config.memory,
            cold_start: config.cold_start,
            containers: [fewest.max((!behind_gateway).into()), most],
            cpu: config.cpu,
            behind_gateway,
            priority: config.priority,
            runtime: completed(config.runtime, config.cold_start),
        })
    }

    /// How many requests one container holds at once.
    pub fn slots(&self) -> u32 {
        self.runtime.slots.unwrap_or(1).max(1)
    }

    /// How many cores one container can use at once.
    pub(crate) fn cores(&self) -> u32 {
        self.runtime.cores.unwrap_or(u32::MAX).clamp(1, self.slots())
    }

    /// How many requests one container can run at their full speed, on average.
    pub fn capacity(&self) -> f64 {
        (f64::from(self.cores()) / self.cpu_fraction).min(self.slots().into())
    }

    /// The CPU that a rate uses.
    pub fn use_at(&self, rate: Rps) -> Cores {
        Cores(self.busy_at(rate) * self.cpu_fraction)
    }

    /// How many requests a rate keeps running, if nothing slows them.
    pub fn busy_at(&self, rate: Rps) -> f64 {
        rate.0 * self.durations.mean().seconds()
    }

    /// The mean CPU use of one container, if the `containers` run `load` requests at a time.
    pub(crate) fn use_of_one(&self, load: f64, containers: u32) -> Cores {
        let exact = Cores(load * self.cpu_fraction / f64::from(containers.max(1)));
        Cores::from_millicores(exact.millicores())
    }

    pub(crate) fn column(&self, workload: &LoadProfile) -> Option<usize> {
        workload.columns.iter().position(|it| *it == self.name)
    }
}
