//! A pool of functions as its configuration file states it.

use crate::{Cores, Mebibytes, Millis, Runtime};

/// 128 shares of the 1024 that make a core.
pub const CPU_STEP: Cores = Cores(0.125);

/// Equal nodes, and the functions that share them.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolConfig {
    /// How many nodes there are.
    pub nodes: u32,
    /// The CPU of each.
    pub node_cpu: Cores,
    /// The memory of each.
    pub node_memory: Mebibytes,
    /// Whether requests wait at a gateway for a free container, or go straight to a random one.
    pub gateway: bool,
    /// The functions that share the nodes.
    pub functions: Vec<FunctionConfig>,
}

/// One function.
#[derive(Clone, Debug, PartialEq)]
pub struct FunctionConfig {
    /// Also the name of its column in a workload.
    pub name: String,
    /// Percentiles of a warm run's duration, as pairs of a share and a time, in rising order.
    pub durations: Vec<(f64, Millis)>,
    /// The latency that a request should not exceed. `None` derives it from the durations.
    pub objective: Option<Millis>,
    /// The share of a run that is CPU.
    pub cpu_fraction: f64,
    /// What one container uses.
    pub memory: Mebibytes,
    /// How long a new container takes to be ready.
    pub cold_start: Millis,
    /// The fewest and the most containers.
    pub containers: [u32; 2],
    /// The smallest and the largest request of a container.
    pub cpu: [Cores; 2],
    /// When the pool is short, functions with a higher priority are served first.
    pub priority: i32,
    /// As far as it is stated. With no `slots`, a container serves one request at a time.
    pub runtime: Runtime,
}

impl PoolConfig {
    /// A pool whose nodes are still to be chosen.
    pub fn without_nodes(functions: Vec<FunctionConfig>, gateway: bool) -> Self {
        let (nodes, node_cpu, node_memory) = Default::default();
        Self { nodes, node_cpu, node_memory, gateway, functions }
    }
}

impl FunctionConfig {
    /// A function with defaults for everything else. `docs/functions.md` says where they come from.
    pub fn new(name: String, durations: Vec<(f64, Millis)>) -> Self {
        Self {
            name,
            durations,
            objective: None,
            cpu_fraction: 0.84,
            memory: Mebibytes(128.0),
            cold_start: Millis(630.0),
            containers: [0, 1000],
            cpu: [CPU_STEP, Cores(1.0)],
            priority: 0,
            runtime: Runtime::default(),
        }
    }
}
