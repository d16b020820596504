//! The pipeline's input. What is fetched is kept as the contents of files, so that a run on the
//! saved files gives the same result.

use tailfit_core::{Deployed, Millis, Nodes, Rps, UsageHistory, Warning};
use tailfit_inputs::{Source, write_usage};
use tailfit_sources::prometheus::FetchedMetrics;
use tailfit_traces::Class;

use crate::error::Result;

/// The files that the pipeline works on. Only `traces` is required.
#[derive(Default)]
pub struct Gathered {
    /// In any format that `tailfit_inputs` reads.
    pub traces: Vec<Source>,
    /// A usage CSV, or the output of `kubectl top pods`.
    pub usage: Option<Source>,
    /// Needed only with `kubectl top`.
    pub usage_rate: UsageRate,
    /// A [`Traffic`](tailfit_core::Traffic) as JSON.
    pub traffic: Option<Source>,
    /// Memory and untraced workloads are sized from this.
    pub history: Option<UsageHistory>,
    /// The workloads in the user's manifests, or in the cluster.
    pub workloads: Option<Vec<Deployed>>,
    /// Manifests that were rebuilt from metrics. They are used if there are no `workloads`.
    pub rebuilt_manifests: Option<Source>,
    /// Which parts of the files to use.
    pub selection: Selection,
    /// The seconds of traffic that the traces hold, if they were fetched with gaps between them.
    pub covered_seconds: Option<f64>,
    /// How far past its quota a pod may run.
    pub overrun: Millis,
    /// What the user says of the nodes.
    pub node_options: NodeOptions,
    /// The warnings from fetching.
    pub warnings: Vec<Warning>,
}

/// Which workloads and traces belong to the application.
#[derive(Default)]
pub struct Selection {
    /// Other namespaces are ignored.
    pub namespace: Option<String>,
    /// Services, each with the workload that runs it.
    pub pairs: Vec<(String, String)>,
    /// The services at which users' requests begin. If it is empty, they are inferred.
    pub entries: Vec<String>,
    /// Parts of root spans' names, each with the class of those spans.
    pub classes: Vec<(String, Class)>,
}

/// What the user says of the nodes.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeOptions {
    /// They take the place of any that the metrics show.
    pub stated: Option<Nodes>,
    /// Whether every pod is sized as if it got only its request.
    pub no_bursting: bool,
}

/// The front door's rate while `kubectl top` ran.
#[derive(Clone, Copy, Default)]
pub struct UsageRate {
    /// As the user gave it.
    pub given: Option<Rps>,
    /// The rate to plan for. It is assumed if none was given, which is not enough for a patch.
    pub planned: Option<Rps>,
}

impl Gathered {
    /// Takes the usage, the traffic and the rebuilt manifests from Prometheus's answer.
    pub fn add_metrics(&mut self, metrics: FetchedMetrics) -> Result<()> {
        let source = |bytes: Vec<u8>| Source::memory("Prometheus", bytes);
        self.usage = Some(source(write_usage(&metrics.usage)?));
        self.traffic =
            Some(source(serde_json::to_vec(&metrics.traffic).map_err(std::io::Error::from)?));
        self.rebuilt_manifests = metrics.manifests.map(String::into_bytes).map(source);
        self.warnings.extend(metrics.warnings);
        Ok(())
    }
}
