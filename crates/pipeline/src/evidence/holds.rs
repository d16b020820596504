//! How far the evidence lets each service be cut.

use tailfit_core::{Cores, ServiceId, Usage};
use tailfit_services::Limits;
use tailfit_services::proposal::Hold;

use super::gaps::{Evidence, Gap};

/// Loads within this factor are the same, but for rounding and the mix of requests.
const SAME_LOAD: f64 = 1.05;
/// How busy one thread may be before its queue grows long.
const ONE_THREAD_BUSY: f64 = 0.8;

impl Evidence<'_> {
    pub fn holds(&self, gaps: &[Gap]) -> Vec<Hold> {
        let served = self.system.app.served_calls();
        let hold = |(id, usage): (ServiceId, &Option<Usage>)| {
            let is_higher = |it: &&Usage| {
                it.idle.is_none() && it.rps > Some(self.load.rate * served[id] * SAME_LOAD)
            };
            let consuming = self.system.calls(id, self.load.rate).0
                * self.calibrated.recording.service_summaries[id].consumer_time.seconds();
            Hold {
                keeps_today: gaps.iter().any(|it| it.covers(id)),
                cpu: usage.as_ref().filter(is_higher).and_then(measured_cpu).unwrap_or_default(),
                // A consumer may handle one message at a time, however little CPU that takes.
                replicas: (consuming / ONE_THREAD_BUSY).max(self.pods_of_one_thread(id)).ceil()
                    as u32,
            }
        };
        self.calibrated.calibration.usage.iter().enumerate().map(hold).collect()
    }

    /// The pods needed if each serves on one thread, as many runtimes do. A pod may use more only
    /// if it was seen to, or if the usage file or its runtime says so.
    fn pods_of_one_thread(&self, id: ServiceId) -> f64 {
        let (Some(binding), Some(usage)) =
            (&self.bindings.services[id], &self.calibrated.calibration.usage[id])
        else {
            return 0.0;
        };
        let knows_cores = self.system.app.services[id].usable_cores().is_some();
        if knows_cores || binding.limits.max_cpu <= Limits::DEFAULT.max_cpu {
            return 0.0;
        }
        let shown =
            measured_cpu(usage).unwrap_or_default() / f64::from(binding.today.replicas.max(1));
        self.system.load(id, self.load.rate) / shown.max(Cores(ONE_THREAD_BUSY)) - 1e-9
    }
}

/// What all of a service's pods used for calls, if the usage says.
fn measured_cpu(usage: &Usage) -> Option<Cores> {
    Some(usage.rps? * usage.cpu_per_call)
}
