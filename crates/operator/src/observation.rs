//! Turns a workload's pods and a reading into what the controller and the guard observe.

use std::collections::BTreeMap;

use tailfit_core::control::{Measure, Measurement, PodState, Resize, ServiceState};
use tailfit_core::naming::by_name;
use tailfit_core::{Cores, Millis, Pods};
use tailfit_k8s::Workload;
use tailfit_k8s::pod::{PendingResize, WorkloadPod};
use tailfit_pipeline::control::routes_without_probes;

use crate::route_mapping::total;
use crate::scalable::Scalable;
use crate::workers::Reading;

/// A kubelet that has not objected gets this much longer to report a resize.
const KUBELET_DELAY: Millis = Millis::from_seconds(15.0);
/// A resize this old is past every deadline of the controller and the guard.
pub(crate) const OVERDUE: Millis = Millis::from_seconds(30.0);
/// A refused resize is reported as overdue for this long, so that the controller and the guard see it.
const REFUSAL_SHOWN_FOR: Millis = Millis::from_seconds(45.0);

/// The resizes that are not in force, by pod.
#[derive(Default)]
pub(crate) struct Resizes {
    first_seen: BTreeMap<u64, Millis>,
    refused: BTreeMap<u64, (Cores, Millis)>,
}

/// A value that is as old as the reading that it is `from`.
pub(crate) fn measurement<T: Measure>(value: Option<T>, from: Option<&Reading>) -> Measurement<T> {
    value.zip(from).map(|(value, from)| Measurement::new(value, from.taken)).unwrap_or_default()
}

impl Resizes {
    pub fn refuse(&mut self, pod: &WorkloadPod, request: Cores, now: Millis) {
        self.refused.insert(pod.id(), (request, now));
    }

    /// Call this with all workloads before `service_state`.
    pub fn update<'a>(&mut self, workloads: impl Iterator<Item = &'a Workload>, now: Millis) {
        let before = std::mem::take(&mut self.first_seen);
        for pod in workloads.flat_map(|it| &it.pods) {
            let Some(pending) = pod.pending_resize() else { continue };
            self.first_seen.insert(pod.id(), before.get(&pod.id()).copied().unwrap_or(now));
            // The guard withdraws these at once, and the controller must still learn of them.
            if pending == PendingResize::Infeasible {
                self.refuse(pod, pod.desired_request.unwrap_or_default(), now);
            }
        }
        self.refused.retain(|_, (_, time)| now - *time < REFUSAL_SHOWN_FOR);
    }

    fn of(&self, pod: &WorkloadPod, now: Millis) -> Option<Resize> {
        if let Some(&(request, time)) = self.refused.get(&pod.id()) {
            return Some(Resize { request, since: time - OVERDUE });
        }
        let seen = *self.first_seen.get(&pod.id())?;
        let since = match pod.pending_resize()? {
            PendingResize::InProgress => (seen + KUBELET_DELAY).min(now),
            PendingResize::Deferred | PendingResize::Infeasible => seen,
        };
        Some(Resize { request: pod.desired_request?, since })
    }

    pub fn service_state(
        &self,
        target: Scalable<'_>,
        reading: Option<&Reading>,
        now: Millis,
    ) -> ServiceState {
        let Scalable { name: service, workload, .. } = target;
        let template = Pods { replicas: target.replica_field().value, ..workload.template() };
        let pod = |pod: &WorkloadPod| PodState {
            id: pod.id(),
            created: pod.created().unwrap_or(now),
            ready_since: pod.ready_since,
            request: pod.request.unwrap_or(template.request),
            limit: pod.limit,
            resize: self.of(pod, now),
            used: measurement(reading.and_then(|it| it.cpu_of(pod, &pod.container)), reading),
            throttled: Measurement::default(),
        };
        let period = reading.and_then(|it| it.requests.as_ref().ok());
        let routes =
            period.map(|it| routes_without_probes(service, it)).filter(|it| !it.is_empty());
        let own_time = reading.and_then(|it| it.traces()?.own_times.get(service));
        let open_calls = reading.and_then(|it| by_name(&it.open_calls, service));
        ServiceState {
            template,
            pods: workload.pods.iter().map(pod).collect(),
            rolling_out: workload.is_rolling_out,
            calls: measurement(routes.map(|it| total(&it)), reading),
            open_calls: measurement(open_calls.copied(), reading),
            own_time: measurement(own_time.copied(), reading),
        }
    }
}
