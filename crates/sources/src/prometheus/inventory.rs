//! What runs in a namespace now, as far as metrics show it.

use tailfit_core::Cores;

/// The workloads and HorizontalPodAutoscalers of a namespace.
#[derive(Debug)]
pub struct Inventory {
    /// The workloads, in order of kind and name.
    pub workloads: Vec<ObservedWorkload>,
    /// The HorizontalPodAutoscalers.
    pub hpas: Vec<ObservedHpa>,
}

/// A workload whose pods use CPU now.
#[derive(Debug)]
pub struct ObservedWorkload {
    /// Such as `Deployment`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its `spec.replicas` if metrics have that, or else the number of its pods.
    pub replicas: usize,
    /// The containers that most of its pods have, with the busiest first.
    pub containers: Vec<ObservedContainer>,
}

/// One container of a pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObservedContainer {
    /// Its name.
    pub name: String,
    /// Its requests.
    pub requests: ObservedResources,
    /// Its limits.
    pub limits: ObservedResources,
}

/// A container's requests, or its limits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ObservedResources {
    /// CPU.
    pub cpu: Option<Cores>,
    /// Memory.
    pub memory_bytes: Option<f64>,
}

/// A HorizontalPodAutoscaler.
#[derive(Clone, Debug)]
pub struct ObservedHpa {
    /// Its name.
    pub name: String,
    /// The kind of the workload that it scales.
    pub target_kind: String,
    /// The name of that workload.
    pub target_name: String,
    /// Its `minReplicas`.
    pub min_replicas: u64,
    /// Its `maxReplicas`.
    pub max_replicas: u64,
    /// Its target for CPU utilization. `None` if it scales on other metrics.
    pub cpu_percent: Option<u64>,
}
