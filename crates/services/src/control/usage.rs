//! Estimates a service's load from the CPU use of its pods.

use tailfit_core::control::{PodState, SCRAPE, ServiceState};
use tailfit_core::{Cores, Millis, Rps, ServiceId, stats};

use crate::System;

/// The CPU use of a younger pod may come from starting up, whatever its runtime.
const WARM_AFTER: Millis = Millis::from_seconds(75.0);
/// A pod is saturated at this share of the CPU that it can use. Its use then no longer shows the demand.
const SATURATED: f64 = 0.96;
/// A pod is bursting if it uses this many times its [`usable_cpu`].
const BURST: f64 = 1.05;
/// Load is uneven if the busiest pod uses this many times the mean, plus this many standard deviations.
const UNEVEN_RATIO: f64 = 1.25;
const UNEVEN_DEVIATIONS: f64 = 4.0;
/// A pod is idle under this share of the busiest one's use.
const IDLE: f64 = 0.1;
/// With less CPU than this for a request, use says nothing of load.
const LEAST_CPU: Millis = Millis(1e-4);

/// Each load here is the front-door rate that would use as much CPU, if the application were as recorded.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PodUsage {
    /// A lower bound on the load that the pods served. Pods that may be warming up are left out.
    pub served: Rps,
    /// Whether `served` is the whole load, because the same pods took calls throughout the scrape.
    pub is_whole: bool,
    /// The sampling variance of `served`, as a share of its square.
    pub noise: f64,
    /// What the pods served with warm-up counted in, if they had no CPU left.
    pub saturated: Option<Rps>,
    /// Whether any pod has finished warming up.
    pub is_warm: bool,
    /// The busiest pod's use divided by the mean, if chance does not explain it.
    pub skew: Option<f64>,
    /// Whether some pod got next to no calls.
    pub has_idle_pod: bool,
}

impl PodUsage {
    /// `ready_before` is the number of ready pods in the previous scrape. `has_burst` says that a pod has
    /// recently used more than its [`usable_cpu`].
    pub fn of(
        system: &System,
        id: ServiceId,
        state: &ServiceState,
        ready_before: usize,
        has_burst: bool,
        now: Millis,
    ) -> Option<Self> {
        let profile = &system.profile.services[id];
        let per_request = Some(profile.cpu * profile.visits).filter(|cpu| *cpu >= LEAST_CPU)?;
        let load = |cpu: Cores| Rps(cpu.0 / per_request.seconds());
        let measured: Vec<(&PodState, Cores)> =
            state.ready().filter_map(|pod| Some((pod, *pod.used.fresh(now)?))).collect();
        let working = |age: Millis| -> Vec<f64> {
            let old_enough = measured.iter().filter(|(pod, _)| pod.is_ready_for(age, now));
            old_enough.map(|(_, used)| (*used - profile.idle).0.max(0.0)).collect()
        };
        let [warm, settled, all] = [warm_after(system, id), SCRAPE, Millis::ZERO].map(working);
        let ready = state.ready().count();
        let is_whole = ready == ready_before && settled.len() == ready && !warm.is_empty();
        let warm_total = Cores(warm.iter().sum());
        let noise =
            |cpu: Cores| (profile.burst + profile.echo) / (SCRAPE * cpu.0).max(profile.burst);

        let (busiest, mean) =
            (warm.iter().copied().fold(0.0, f64::max), stats::mean(settled.iter().copied()));
        let threshold = UNEVEN_RATIO + UNEVEN_DEVIATIONS * (noise(Cores(mean)) / 2.0).sqrt();
        let skew = (mean > 0.0).then(|| busiest / mean).filter(|skew| *skew > threshold);
        let fullness = measured.iter().map(|(pod, used)| match profile.max_pod_cpu {
            None if has_burst || is_bursting(pod, now) => pod.limit.map_or(0.0, |it| *used / it),
            most => *used / usable_cpu(pod, most),
        });
        let fullness =
            if skew.is_some() { fullness.fold(0.0, f64::max) } else { stats::mean(fullness) };
        let scaled_up = is_whole && skew.is_none();
        let scale = if scaled_up { ready as f64 / warm.len() as f64 } else { 1.0 };
        (!all.is_empty()).then(|| Self {
            served: load(warm_total * scale),
            is_whole,
            noise: noise(warm_total),
            saturated: (fullness >= SATURATED).then(|| load(Cores(all.iter().sum()))),
            is_warm: !warm.is_empty(),
            skew,
            has_idle_pod: settled.iter().any(|used| *used < IDLE * busiest),
        })
    }
}

/// The most CPU that a pod is sure to be able to use. Many runtimes serve on one thread, so this is one core,
/// unless the request or `most` says more.
pub(super) fn usable_cpu(pod: &PodState, most: Option<Cores>) -> Cores {
    let threads = most.unwrap_or(pod.request.max(Cores(1.0)));
    pod.limit.map_or(threads, |limit| limit.min(threads))
}

/// Whether the pod's limit lets it use more than its [`usable_cpu`].
pub(super) fn may_burst(pod: &PodState, most: Option<Cores>) -> bool {
    most.is_none() && pod.limit.is_none_or(|limit| limit > usable_cpu(pod, None))
}

/// Whether the pod does use more than its [`usable_cpu`].
pub(super) fn is_bursting(pod: &PodState, now: Millis) -> bool {
    may_burst(pod, None)
        && pod.used.fresh(now).is_some_and(|it| *it > usable_cpu(pod, None) * BURST)
}

/// Whether any warm pod is bursting. A pod that is warming up may compile on threads that never serve calls.
pub(super) fn shows_burst(
    system: &System,
    id: ServiceId,
    state: &ServiceState,
    now: Millis,
) -> bool {
    let age = warm_after(system, id);
    state.pods.iter().any(|pod| pod.is_ready_for(age, now) && is_bursting(pod, now))
}

fn warm_after(system: &System, id: ServiceId) -> Millis {
    system.warm_up(id).max(WARM_AFTER)
}
