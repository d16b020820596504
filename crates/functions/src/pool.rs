//! The nodes, and the functions that share them.

use tailfit_core::{Cores, Mebibytes, Millis, Rps, Workload};

use crate::{Durations, Setting};

/// 128 shares of the 1024 that make a core.
pub const CPU_STEP: Cores = Cores(0.125);
/// The step by which a memory limit changes.
pub const MEMORY_STEP: Mebibytes = Mebibytes(64.0);

/// A function. Each of its containers serves one request at a time.
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    /// Also the name of its column in a workload.
    pub name: String,
    /// When it is warm and alone.
    pub durations: Durations,
    /// The share of such a run that is CPU. The rest is waiting.
    pub cpu_fraction: f64,
    /// The latency that a request should not pass.
    pub objective: Millis,
    /// What one container uses.
    pub memory: Mebibytes,
    /// How long a new container takes to be ready.
    pub cold_start: Millis,
    /// The fewest and the most containers.
    pub containers: [u32; 2],
    /// The smallest and the largest request of a container, by which a full node divides its CPU.
    pub cpu: [Cores; 2],
}

impl Function {
    /// How many containers a rate keeps busy, if nothing slows them.
    pub fn busy_at(&self, rate: Rps) -> f64 {
        rate.0 * self.durations.mean().seconds()
    }

    pub(crate) fn column(&self, workload: &Workload) -> Option<usize> {
        workload.columns.iter().position(|it| *it == self.name)
    }
}

/// Equal nodes, and their tenants.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    /// How many nodes there are.
    pub nodes: u32,
    /// The CPU of each.
    pub node_cpu: Cores,
    /// The memory of each.
    pub node_memory: Mebibytes,
    /// The tenants.
    pub functions: Vec<Function>,
}

/// Why a pool cannot hold its functions.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Misfit {
    /// A lower bound is above its upper one, or allows nothing.
    #[error("the bounds of {0} allow no container")]
    Bounds(String),
    /// No node can hold one container.
    #[error("one container of {0} is larger than a node")]
    Container(String),
    /// The least that the functions may have is too much CPU.
    #[error("the functions need at least {needed} CPU, and the pool has {present}")]
    Cpu {
        /// With one container each, or their minimum.
        needed: Cores,
        /// On all nodes.
        present: Cores,
    },
    /// Or too much memory.
    #[error("the functions need at least {:.0} MiB, and the pool has {:.0}", needed.0, present.0)]
    Memory {
        /// With one container each, or their minimum.
        needed: Mebibytes,
        /// On all nodes.
        present: Mebibytes,
    },
}

impl Pool {
    /// Of all nodes.
    pub fn cpu(&self) -> Cores {
        self.node_cpu * f64::from(self.nodes)
    }

    /// Of all nodes.
    pub fn memory(&self) -> Mebibytes {
        self.node_memory * f64::from(self.nodes)
    }

    /// Whether every function can have its least at once.
    pub fn check(&self) -> Result<(), Misfit> {
        for function @ Function { name, containers, cpu, .. } in &self.functions {
            if containers[0].max(1) > containers[1] || cpu[0] <= Cores::ZERO || cpu[0] > cpu[1] {
                return Err(Misfit::Bounds(name.clone()));
            }
            if cpu[0] > self.node_cpu || Setting::least(function).memory > self.node_memory {
                return Err(Misfit::Container(name.clone()));
            }
        }
        let least = || self.functions.iter().map(Setting::least);
        let (cpu, memory): (Cores, Mebibytes) =
            (least().map(|it| it.claimed_cpu()).sum(), least().map(|it| it.claimed_memory()).sum());
        if cpu > self.cpu() {
            Err(Misfit::Cpu { needed: cpu, present: self.cpu() })
        } else if memory > self.memory() {
            Err(Misfit::Memory { needed: memory, present: self.memory() })
        } else {
            Ok(())
        }
    }
}
