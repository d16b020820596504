//! The result of `graph`.

use std::collections::BTreeMap;

use serde::Serialize;
use tailfit_core::{Millis, Rps};

use crate::Latencies;

/// What traces show. The first four keys are as read, and the rest come after repair.
#[derive(Debug, Serialize)]
pub struct Graph {
    /// Distinct trace ids.
    pub traces: u64,
    /// Distinct spans.
    pub spans: u64,
    /// Every service that recorded a span.
    pub services: Vec<Service>,
    /// Parents and children in different services.
    pub edges: Vec<Edge>,
    /// Who really calls whom.
    pub repaired_edges: Vec<Edge>,
    /// The same edges, with their traffic.
    pub calls: Vec<Calls>,
    /// Busiest first.
    pub apis: Vec<Api>,
    /// The root spans, requests first.
    pub roots: Vec<Root>,
    /// The latency of front-door requests, as recorded.
    pub latency_ms: Latencies,
    /// The same with throttling taken out.
    pub unthrottled_latency_ms: Latencies,
    /// The rate of front-door requests, corrected for stated sampling.
    pub rps: Option<Rps>,
}

/// One service.
#[derive(Debug, Serialize)]
pub struct Service {
    /// Its name.
    pub name: String,
    /// Whether it shows the signature of CFS throttling.
    pub throttled: bool,
    /// Its calls for each front-door request; zero for a proxy that was folded away.
    pub visits: f64,
    /// Its share of the critical path in the slowest 5% of requests.
    pub critical_path_share: f64,
    /// The part of that share in which it was throttled.
    pub stalled_share: f64,
}

/// The root spans of one service and route that were given one class.
#[derive(Debug, Serialize)]
pub struct Root {
    /// The service and the route, for `--class`.
    pub name: String,
    /// Such as `request` or `probe`.
    pub class: String,
    /// The reason for the class.
    pub reason: &'static str,
    /// How many there are.
    pub traces: usize,
}

/// A caller and a callee.
#[derive(Debug, Serialize)]
pub struct Edge {
    /// The caller.
    pub from: String,
    /// The callee.
    pub to: String,
}

/// The traffic on one edge.
#[derive(Debug, Serialize)]
pub struct Calls {
    /// The caller.
    pub from: String,
    /// The callee.
    pub to: String,
    /// Calls for each front-door request.
    pub per_request: f64,
    /// Whether the caller waits for them.
    pub awaited: bool,
    /// The mean time that they wait in a message queue.
    pub queued_ms: Millis,
}

/// One kind of request.
#[derive(Debug, Serialize)]
pub struct Api {
    /// Its name, for `--slo`.
    pub name: String,
    /// Its share of all requests.
    pub share: f64,
    /// The mean calls to each service that it uses.
    pub visits: BTreeMap<String, f64>,
    /// Whether no user waits for it.
    pub background: bool,
    /// The operations that its root calls.
    pub operations: Vec<String>,
}
