//! Measured resource use.

use crate::{Cores, Mebibytes, Millis, Rps, WarmUp};

/// Recording a span alone takes about this much CPU, so a lower measurement is probably a mistake.
pub const MIN_PLAUSIBLE_CPU_PER_CALL: Millis = Millis(0.03);

/// What one service was measured to use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// The service's name.
    pub service: String,
    /// CPU time for each call that it serves, without idle CPU.
    pub cpu_per_call: Millis,
    /// The calls that it served while it was measured.
    pub rps: Option<Rps>,
    /// The memory of one pod.
    pub memory: Option<Mebibytes>,
    /// The CPU that one pod uses with no requests.
    pub idle: Option<Cores>,
    /// The most CPU that one pod can use.
    pub max_pod_cpu: Option<Cores>,
    /// How long a new pod takes to become ready.
    pub startup: Option<Millis>,
    /// How many calls one pod holds at once.
    pub slots: Option<u32>,
    /// The share of its calls' CPU that it spends later and in batches.
    pub background_share: Option<f64>,
    /// The CPU time that a new pod uses before it is ready.
    pub start_cpu: Option<Millis>,
    /// How much more a new pod's first calls cost.
    pub warm_up: Option<WarmUp>,
}

/// What one pod, or one of its containers, used at one moment, as `kubectl top` shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct PodUsage {
    /// The pod's namespace, if the output has that column.
    pub namespace: Option<String>,
    /// The pod's name.
    pub pod: String,
    /// The container's name, if the output lists containers.
    pub container: Option<String>,
    /// Its CPU.
    pub cpu: Cores,
    /// Its memory.
    pub memory: Mebibytes,
    /// How many outputs list it. Its CPU and memory are the means of those.
    pub readings: usize,
}
