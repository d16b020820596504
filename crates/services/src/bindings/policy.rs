//! The user's choices about pod sizes and prices.

use tailfit_core::{Cores, Mebibytes};

use crate::Limits;

/// Under a lower limit, many runtimes start too slowly for their probes.
const STARTUP_LIMIT: Cores = Cores(0.2);
/// A twelfth of a year.
pub const HOURS_IN_MONTH: f64 = 730.0;

/// The user's choices about sizes and prices.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The size of a pod that no manifest describes.
    pub pod_cpu: Cores,
    /// Whether only replicas may change.
    pub keep_pod_size: bool,
    /// Whether only an HPA may change replicas.
    pub keep_replicas: bool,
    /// Whether no pod may grow past the CPU limit that it has today.
    pub keep_within_limit: bool,
    /// The smallest pod to plan.
    pub min_pod_cpu: Cores,
    /// A patch never lowers a CPU limit under this.
    pub min_limit: Cores,
    /// The highest share of its request that a pod may use, if the user has chosen one.
    pub max_utilization: Option<f64>,
    /// The price of a core for an hour.
    pub core_hour_price: f64,
    /// The price of a gibibyte for an hour.
    pub gibibyte_hour_price: f64,
}

impl Default for Policy {
    fn default() -> Self {
        let Limits { min_cpu, max_cpu, .. } = Limits::DEFAULT;
        Self {
            pod_cpu: max_cpu,
            keep_pod_size: false,
            keep_replicas: false,
            keep_within_limit: false,
            min_pod_cpu: min_cpu,
            min_limit: STARTUP_LIMIT,
            max_utilization: None,
            core_hour_price: 0.032,
            gibibyte_hour_price: 0.004,
        }
    }
}

impl Policy {
    /// What that much CPU costs for a month.
    pub fn monthly(&self, cpu: Cores) -> f64 {
        cpu.0 * self.core_hour_price * HOURS_IN_MONTH
    }

    /// The CPU that costs as much as `memory`.
    pub fn cpu_priced_as(&self, memory: Mebibytes) -> Cores {
        Cores(memory.0 / 1024.0 * self.gibibyte_hour_price / self.core_hour_price)
    }
}
