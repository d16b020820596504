//! The nodes, and the functions that share them.

use tailfit_core::{Cores, FunctionConfig, LoadProfile, Mebibytes, Millis, PoolConfig, Rps};

use crate::{Durations, OBJECTIVE_MULTIPLE, Setting};

/// No objective that follows from durations is tighter, since tables round short runs to nothing.
const TIGHTEST_OBJECTIVE: Millis = Millis(10.0);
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
    /// A gateway holds each request until a container is free, and can start one for it. Without
    /// one, as behind a Kubernetes Service, a request waits at a container picked at random.
    pub behind_gateway: bool,
}

impl Function {
    /// With no gateway, it keeps at least one container.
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
        })
    }

    /// How many containers a rate keeps busy, if nothing slows them.
    pub fn busy_at(&self, rate: Rps) -> f64 {
        rate.0 * self.durations.mean().seconds()
    }

    /// What each of these containers uses, if `load` of them are busy.
    pub(crate) fn use_of_one(&self, load: f64, containers: u32) -> Cores {
        Cores::from_millicores(
            Cores(load * self.cpu_fraction / f64::from(containers.max(1))).millicores(),
        )
    }

    pub(crate) fn column(&self, workload: &LoadProfile) -> Option<usize> {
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
pub enum PoolError {
    /// Its percentiles are no distribution.
    #[error("the durations of {0} do not rise with their percentiles")]
    Durations(String),
    /// There is nothing to learn from.
    #[error("no function has a column in the workload")]
    Idle,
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
    /// It has not been checked.
    pub fn new(config: &PoolConfig) -> Result<Self, PoolError> {
        let &PoolConfig { nodes, node_cpu, node_memory, gateway, .. } = config;
        let functions = config.functions.iter().map(|it| Function::new(it, gateway));
        Ok(Self { nodes, node_cpu, node_memory, functions: functions.collect::<Result<_, _>>()? })
    }

    /// The same nodes, with one of the functions alone.
    pub fn only(&self, function: usize) -> Self {
        Self { functions: vec![self.functions[function].clone()], ..*self }
    }

    /// Of all nodes.
    pub fn cpu(&self) -> Cores {
        self.node_cpu * f64::from(self.nodes)
    }

    /// Of all nodes.
    pub fn memory(&self) -> Mebibytes {
        self.node_memory * f64::from(self.nodes)
    }

    /// Whether every function can have its least at once.
    pub fn check(&self) -> Result<(), PoolError> {
        for function @ Function { name, containers, cpu, .. } in &self.functions {
            if containers[0].max(1) > containers[1] || cpu[0] <= Cores::ZERO || cpu[0] > cpu[1] {
                return Err(PoolError::Bounds(name.clone()));
            }
            if cpu[0] > self.node_cpu || Setting::least(function).memory > self.node_memory {
                return Err(PoolError::Container(name.clone()));
            }
        }
        let least = || self.functions.iter().map(Setting::least);
        let (cpu, memory): (Cores, Mebibytes) =
            (least().map(|it| it.claimed_cpu()).sum(), least().map(|it| it.claimed_memory()).sum());
        if cpu > self.cpu() + Cores(crate::shield::SLACK) {
            Err(PoolError::Cpu { needed: cpu, present: self.cpu() })
        } else if memory > self.memory() {
            Err(PoolError::Memory { needed: memory, present: self.memory() })
        } else {
            Ok(())
        }
    }
}
