//! A pool of functions as its configuration file states it.

use crate::{Cores, Mebibytes, Millis};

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
    /// The tenants.
    pub functions: Vec<FunctionConfig>,
}

/// One function.
#[derive(Clone, Debug, PartialEq)]
pub struct FunctionConfig {
    /// Also the name of its column in a workload.
    pub name: String,
    /// Rising shares of its warm runs, each with the time within which those end.
    pub durations: Vec<(f64, Millis)>,
    /// The latency that a request should not pass, unless that follows from the durations.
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
}

impl PoolConfig {
    /// One whose nodes are still to be chosen.
    pub fn without_nodes(functions: Vec<FunctionConfig>, gateway: bool) -> Self {
        let (nodes, node_cpu, node_memory) = Default::default();
        Self { nodes, node_cpu, node_memory, gateway, functions }
    }
}

impl FunctionConfig {
    /// With the usual figures for all else. `docs/functions.md` says where they come from.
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
        }
    }
}
