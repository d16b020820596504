//! The results of commands. These structs are the JSON that scripts depend on: add keys freely,
//! and rename none. CPU is in cores, and shares and errors are fractions.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod accuracy;
pub mod doctor;
pub mod failures;
pub mod figures;
pub mod functions;
pub mod graph;
pub mod html;
pub mod model;
pub mod operator;
pub mod plan;
pub mod replay;
pub mod scan;
pub mod sizes;

use serde::Serialize;
use tailfit_core::{Cores, Millis, Percentile, Rps, Warning};

/// Any result, with what the user should know about it.
#[derive(Serialize)]
pub struct Warned<'a, T> {
    /// The result's own keys.
    #[serde(flatten)]
    pub result: &'a T,
    /// The warnings.
    pub warnings: &'a [Warning],
}

/// The usual percentiles.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latencies {
    /// The median.
    pub p50: Millis,
    /// The 95th percentile.
    pub p95: Millis,
    /// The 99th percentile.
    pub p99: Millis,
}

impl Latencies {
    /// Calls `latency` for each percentile.
    pub fn from_fn(latency: impl Fn(Percentile) -> Millis) -> Self {
        let [p50, p95, p99] = [Percentile::P50, Percentile::P95, Percentile::P99].map(latency);
        Self { p50, p95, p99 }
    }
}

/// One API's latency on the twin.
#[derive(Debug, Serialize)]
pub struct ApiLatency {
    /// The API.
    pub name: String,
    /// Its share of front-door requests.
    pub share: f64,
    /// The latency of its served requests; `None` if none was served.
    pub latency_ms: Option<Latencies>,
}

/// One service's pods under a load.
#[derive(Debug, Serialize)]
pub struct ServicePods {
    /// The service.
    pub name: String,
    /// Its pods.
    pub replicas: u32,
    /// The request of one pod.
    pub cpu: Cores,
    /// The calls that it gets.
    pub rps: Rps,
    /// Its use as a share of its request.
    pub utilization: f64,
}

/// The result of `simulate`.
#[derive(Debug, Serialize)]
pub struct Simulation {
    /// The latency of the served requests.
    pub latency_ms: Latencies,
    /// The share of requests that a full queue turned away.
    pub dropped_share: f64,
    /// The load.
    pub rps: Rps,
    /// The time simulated.
    pub simulated_s: f64,
    /// Each front-door API.
    pub apis: Vec<ApiLatency>,
    /// Each service that has pods.
    pub services: Vec<ServicePods>,
    /// What the result rests on.
    pub assumptions: Vec<String>,
}
