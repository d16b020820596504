//! How the simulated cluster behaves.

use tailfit_core::{Millis, ServiceId};

/// Everything about a simulation but its application, allocation and load.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Keys all randomness.
    pub seed: u64,
    /// How a call finds its pod.
    pub balancing: Balancing,
    /// How long an in-place resize takes. `None` is a cluster that refuses them.
    pub resize_delay: Option<Millis>,
    /// The share of requests whose spans are kept.
    pub traced_share: f64,
    /// A service for which the duration of every visit is kept.
    pub watched: Option<ServiceId>,
    /// Whether a request is timed from the start of its server span, as span metrics time it, and
    /// not from its arrival.
    pub times_spans: bool,
}

impl Settings {
    /// The defaults, with a seed.
    pub fn seeded(seed: u64) -> Self {
        Self {
            seed,
            balancing: Balancing::Random,
            resize_delay: Some(Millis::from_seconds(2.0)),
            traced_share: 0.0,
            watched: None,
            times_spans: false,
        }
    }
}

/// How a call finds its pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Balancing {
    /// Any ready pod, as kube-proxy does for short connections.
    Random,
    /// Each calling pod sends all its calls to one pod until that pod is gone, as with gRPC.
    Sticky,
}
