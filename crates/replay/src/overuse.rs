//! The CPU that pods use beyond their requests, which a replay charges for.

use std::collections::BTreeMap;

use tailfit_core::{Millis, Pods, ServiceId};
use tailfit_twin::{Cluster, PodId, PodStatus};

struct Meter {
    service: ServiceId,
    /// The pod's CPU counter at the last observation.
    used: Millis,
    /// The CPU time that it has used in this scrape, less what it has requested.
    balance: Millis,
    is_present: bool,
}

/// Use is averaged over a scrape, as a cluster's metrics would show it.
#[derive(Default)]
pub(crate) struct Overuse(BTreeMap<PodId, Meter>);

impl Overuse {
    /// Call it once in each `tick`.
    pub fn observe_pods(&mut self, cluster: &Cluster, service: ServiceId, tick: Millis) {
        let can_burst = |pod: &PodStatus| {
            Pods { replicas: 1, request: pod.request, limit: pod.limit }.can_burst()
        };
        for pod in cluster.status(service).into_iter().filter(can_burst) {
            let new =
                Meter { service, used: pod.cpu_used, balance: Millis::ZERO, is_present: true };
            let meter = self.0.entry(pod.id).or_insert(new);
            meter.balance += pod.cpu_used - meter.used - tick * pod.request.0;
            (meter.used, meter.is_present) = (pod.cpu_used, true);
        }
    }

    /// Ends a scrape. Returns each pod's service, and the CPU time that the pod used beyond its request.
    pub fn take(&mut self) -> Vec<(ServiceId, Millis)> {
        self.0.retain(|_, meter| std::mem::take(&mut meter.is_present));
        let take = |it: &mut Meter| (it.service, std::mem::take(&mut it.balance).max(Millis::ZERO));
        self.0.values_mut().map(take).collect()
    }
}
