//! Measured resource use.

use crate::{Cores, Mebibytes, Millis, Rps};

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
}

/// What one pod used at one moment, as `kubectl top` shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct PodUsage {
    /// If the output says.
    pub namespace: Option<String>,
    /// Its name.
    pub pod: String,
    /// Without a mesh's proxy, if the output tells containers apart.
    pub cpu: Cores,
    /// The same.
    pub memory: Mebibytes,
}
