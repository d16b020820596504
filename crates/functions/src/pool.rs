//! The nodes, and the functions that share them.

use tailfit_core::{Cores, Mebibytes, PoolConfig};

use crate::{Function, PoolError, Setting};

/// Keeps float noise from making an exact fit fail.
pub(crate) const SLACK: f64 = 1e-9;

/// Identical nodes, and the functions that run on them.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    /// How many nodes there are.
    pub nodes: u32,
    /// The CPU of each node.
    pub node_cpu: Cores,
    /// The memory of each node.
    pub node_memory: Mebibytes,
    /// What each node uses for itself, on average.
    pub system_cpu: Cores,
    /// The functions.
    pub functions: Vec<Function>,
}

impl Pool {
    /// What a node of the test cluster uses beside its functions.
    pub const USUAL_SYSTEM_CPU: Cores = Cores(0.13);

    /// Does not check that the functions fit. Call [`Self::check`] for that.
    pub fn new(config: &PoolConfig) -> Result<Self, PoolError> {
        let &PoolConfig { nodes, node_cpu, node_memory, gateway, .. } = config;
        let functions = config.functions.iter().map(|it| Function::new(it, gateway));
        let (system_cpu, functions) =
            (Self::USUAL_SYSTEM_CPU, functions.collect::<Result<_, _>>()?);
        Ok(Self { nodes, node_cpu, node_memory, system_cpu, functions })
    }

    /// The same nodes, with one of the functions alone.
    pub fn only(&self, function: usize) -> Self {
        Self { functions: vec![self.functions[function].clone()], ..*self }
    }

    /// The CPU of all nodes.
    pub fn cpu(&self) -> Cores {
        self.node_cpu * f64::from(self.nodes)
    }

    /// The memory of all nodes.
    pub fn memory(&self) -> Mebibytes {
        self.node_memory * f64::from(self.nodes)
    }

    /// Checks that the pool can hold every function's minimum at the same time.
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
        if cpu > self.cpu() + Cores(SLACK) {
            Err(PoolError::Cpu { needed: cpu, present: self.cpu() })
        } else if memory > self.memory() {
            Err(PoolError::Memory { needed: memory, present: self.memory() })
        } else {
            Ok(())
        }
    }
}
