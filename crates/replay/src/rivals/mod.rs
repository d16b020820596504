//! The other autoscalers, each as its authors describe it.

mod autothrottle;
mod firm;
mod foresight;
mod graf;
mod hpa;
mod hpa_pace;
mod hpa_settings;
mod steady_use;
mod usage_target;
mod vpa;

pub(crate) use firm::Firm;
pub(crate) use foresight::Foresight;
pub(crate) use graf::{Graf, GrafModels, GrafTuning};
pub(crate) use usage_target::VARIANTS;

use tailfit_core::control::{Decision, Reason, Sizing};
use tailfit_core::{Allocation, Pods};

/// No rival's reasons are shown.
fn sizing(pods: Pods) -> Sizing {
    let reason = Reason::new("load", "It follows the load.");
    Sizing { replicas: pods.replicas, request: pods.request, reason }
}

fn decision(allocation: Allocation) -> Decision {
    Decision(allocation.0.into_iter().map(|pods| pods.map(sizing)).collect())
}

#[cfg(test)]
mod fixtures {
    use tailfit_core::control::{Measurement, Observation, PodState, ServiceState};
    use tailfit_core::{Cores, Millis, Pods};

    /// One service of old pods of one core, which use these shares of it.
    pub fn using(seconds: f64, shares: &[f64]) -> Observation {
        let time = Millis::from_seconds(seconds);
        let pod = |share: &f64| PodState {
            created: Millis(-1e6),
            ready_since: Some(Millis(-1e6)),
            request: Cores(1.0),
            used: Measurement::new(Cores(*share), time),
            ..PodState::default()
        };
        let template = Pods::guaranteed(shares.len() as u32, Cores(1.0));
        let service = ServiceState::new(template, shares.iter().map(pod).collect());
        Observation { time, services: vec![Some(service)], ..Observation::default() }
    }
}
