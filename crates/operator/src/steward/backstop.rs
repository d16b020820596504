//! For a workload that is ours to scale and that no model knows: it grows as under an HPA.

use tailfit_core::control::{Reason, ServiceState, Sizing};
use tailfit_core::{Cores, Millis};

/// Pods that use more than the first share of their request are joined by enough for the second.
const SHARES: [f64; 2] = [0.85, 0.7];
/// A younger pod's use may be that of starting up.
const WARM_AFTER: Millis = Millis::from_seconds(60.0);

pub(super) fn size(state: &ServiceState, now: Millis) -> Sizing {
    let request = state
        .pods
        .iter()
        .map(|pod| pod.request)
        .reduce(Cores::max)
        .unwrap_or(state.template.request);
    let warm = state.pods.iter().filter(|pod| pod.is_ready_for(WARM_AFTER, now));
    let used: Vec<Cores> = warm.filter_map(|pod| pod.used.fresh(now).copied()).collect();
    let full_pods = used.iter().copied().sum::<Cores>() / request;
    let needed = if full_pods > SHARES[0] * used.len() as f64 {
        (full_pods / SHARES[1]).ceil() as u32
    } else {
        0
    };
    let sentence = "No model knows it, so it keeps what it has, and grows with its use of CPU.";
    Sizing {
        replicas: needed.max(state.template.replicas),
        request,
        reason: Reason::new("no-model", sentence),
    }
}
