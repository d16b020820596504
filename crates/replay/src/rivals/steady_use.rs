//! What pods use at a steady load, which the rivals that size pods know from having watched them.

use tailfit_core::{Cores, Rps, ServiceId};
use tailfit_services::Limits;

use crate::Replay;

impl Replay<'_> {
    /// What each of `replicas` pods uses in the simulated world.
    pub(crate) fn pod_use(&self, id: ServiceId, rate: Rps, replicas: u32) -> Cores {
        let (cpu, idle) = self.tuning.env.costs[id];
        rate * cpu / f64::from(replicas.max(1)) + idle
    }

    /// The fewest pods of the largest size that are at most this busy at the peak.
    pub(crate) fn replicas_for_peak(
        &self,
        id: ServiceId,
        limits: &Limits,
        utilization: f64,
    ) -> u32 {
        limits
            .round_up(self.pod_use(id, self.tuning.load.workload.peak(), 1) / utilization)
            .replicas
    }
}
