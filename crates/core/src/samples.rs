//! Measurements of latency under known loads and allocations.

use crate::{Cores, Millis, Percentile, Pods, Rps};

/// One service's load and pods in one sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ServiceLoad {
    /// The calls that it gets.
    pub rps: Rps,
    /// The number of pods. It may be a fraction, from a scrape's average or from the solver.
    pub replicas: f64,
    /// The CPU that one pod may use.
    pub cpu: Cores,
}

impl ServiceLoad {
    /// `pods` that get `rps` calls together.
    pub fn new(rps: Rps, pods: Pods) -> Self {
        Self { rps, replicas: pods.replicas.into(), cpu: pods.request }
    }
}

/// One measurement.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The end-to-end latency measured.
    pub latency: Millis,
    /// The experiment that it came from. Samples of one run are not independent.
    pub run: Option<String>,
    /// In the order of [`Samples::services`].
    pub services: Vec<ServiceLoad>,
    /// What a call to each of them cost at that time, where that was measured. It may be empty.
    pub cpu_per_call: Vec<Option<Millis>>,
}

/// A table of measurements.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Samples {
    /// The services that have columns.
    pub services: Vec<String>,
    /// The percentile measured, if the file says.
    pub percentile: Option<Percentile>,
    /// The API measured, if it was not all traffic.
    pub api: Option<String>,
    /// Whether `sample --live` took them on a real cluster.
    pub live: bool,
    /// The measurements.
    pub rows: Vec<Sample>,
}
