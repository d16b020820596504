//! Sizes a pool for a workload.

use tailfit_core::{Cores, LoadProfile, Mebibytes, Rps};

use crate::{Function, Pool, Setting};

/// A pool is this many times the peak demand.
pub const USUAL_HEADROOM: f64 = 1.2;
const LARGEST_NODE: Cores = Cores(16.0);
const MEMORY_FOR_A_CORE: Mebibytes = Mebibytes(4096.0);

/// The CPU and memory that the busy containers and one spare container need. CPU is the larger of request and use.
fn demand(function: &Function, rate: Rps) -> (Cores, Mebibytes) {
    let (busy, least) = (function.busy_at(rate), Setting::least(function));
    let containers = (busy / function.capacity() + 1.0).max(least.containers.into());
    (function.use_at(rate).max(least.cpu * containers), least.memory * containers)
}

impl Pool {
    /// The most CPU, and the most memory, that the functions need at any one time.
    pub fn peak_demand(&self, workload: &LoadProfile) -> (Cores, Mebibytes) {
        let columns = Vec::from_iter(self.functions.iter().map(|it| it.column(workload)));
        let at = |rates: &[Rps]| {
            let rates = columns.iter().map(|column| column.map_or(Rps::ZERO, |at| rates[at]));
            let each = self.functions.iter().zip(rates).map(|(it, rate)| demand(it, rate));
            each.fold((Cores::ZERO, Mebibytes::ZERO), |sum, it| (sum.0 + it.0, sum.1 + it.1))
        };
        let rows = workload.rows.iter().map(|(_, rates)| at(rates));
        rows.fold(Default::default(), |most, it| (most.0.max(it.0), most.1.max(it.1)))
    }

    /// With the fewest nodes, of whole cores, that hold `headroom` times the peak demand.
    pub fn sized_for(self, workload: &LoadProfile, headroom: f64) -> Self {
        let (cpu, memory) = self.peak_demand(workload);
        let nodes = (cpu * headroom / LARGEST_NODE).ceil().max(1.0);
        let least = self.functions.iter().map(Setting::least);
        let largest = least.fold(Mebibytes::ZERO, |most, it| most.max(it.memory));
        let node_cpu = Cores((cpu.0 * headroom / nodes).ceil().max(1.0));
        // Containers do not pack exactly, so each node has room for one more.
        let needed = Mebibytes((memory.0 * headroom / nodes).ceil()) + largest;
        let node_memory = (MEMORY_FOR_A_CORE * node_cpu.0).max(needed);
        Self { nodes: nodes as u32, node_cpu, node_memory, ..self }
    }
}
