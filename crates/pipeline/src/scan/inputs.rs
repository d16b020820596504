//! What a scan reads, and what it is asked for.

use std::collections::BTreeMap;

use tailfit_inputs::Source;
use tailfit_k8s::manifests::ClusterObjects;
use tailfit_sizing::Margins;
use tailfit_sizing::backtest::Rule;
use tailfit_sources::prometheus::{NamespaceSize, measured_namespaces};
use tailfit_sources::{Endpoint, TimeRange};

use crate::error::{Error, Result};
use crate::plan;

/// What a scan reads.
pub struct Inputs {
    /// From the cluster or from manifests. Without them, the history alone names the workloads.
    pub objects: Option<ClusterObjects>,
    /// The history of CPU and memory.
    pub history: History,
    /// The traces, if there are any.
    pub traces: Traces,
}

/// Where the history comes from.
pub enum History {
    /// A history table.
    File(Source),
    /// Each namespace is read from the first of these that has enough of it.
    Servers(Vec<Server>, TimeRange),
}

/// A Prometheus that has containers' metrics.
pub struct Server {
    /// Its client.
    pub endpoint: Endpoint,
    pub(super) namespaces: BTreeMap<String, NamespaceSize>,
}

impl Server {
    /// Asks which namespaces it has at the end of `range`. It fails if there are none.
    pub fn new(endpoint: Endpoint, range: TimeRange) -> Result<Self> {
        let namespaces = measured_namespaces(&endpoint, range.end)?;
        match namespaces.is_empty() {
            true => Err(Error::NoContainerMetrics { server: endpoint.to_string(), range }),
            false => Ok(Self { endpoint, namespaces }),
        }
    }
}

/// Where traces come from.
#[derive(Default)]
pub struct Traces {
    /// Files of traces.
    pub files: Vec<Source>,
    /// Jaeger or Tempo. Each namespace uses the first that has its traces.
    pub stores: Vec<Endpoint>,
    /// What each service's calls cost, where there is no Prometheus.
    pub usage: Option<Source>,
    /// The measured traffic, likewise.
    pub traffic: Option<Source>,
    /// Whether the user named them, and so expects them to be used.
    pub are_given: bool,
}

/// What a scan is asked for.
pub struct Request<'a> {
    /// Empty is all.
    pub namespaces: &'a [String],
    /// The user's own margins.
    pub margins: Margins,
    /// The rules to score beside today's requests and tailfit's.
    pub rivals: &'a [Rule],
    /// The price of a node for an hour. By default it is that of its CPU and memory.
    pub node_price: Option<f64>,
    /// Whether the workloads are a whole cluster's, whose system's own are not the user's to patch.
    pub is_of_cluster: bool,
    /// How to plan traced applications, and the prices. With no objectives, today's latency is kept.
    pub plan: plan::Request<'a>,
}

impl Request<'_> {
    /// What states no namespace may be in any.
    pub(super) fn covers(&self, namespace: Option<&str>) -> bool {
        self.namespaces.is_empty()
            || namespace.is_none_or(|own| self.namespaces.iter().any(|it| it == own))
    }
}
