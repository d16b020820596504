//! The part of a spec that a model depends on. When it changes, a new model is trained.

use std::collections::BTreeMap;

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};
use tailfit_core::{Millis, Objective};
use tailfit_inputs::Source;
use tailfit_k8s::WorkloadName;
use tailfit_sources::prometheus::{PRODUCERS, Queries};

use crate::clock::minutes;
use crate::crd::Sources;

const DEFAULT_HISTORY: Millis = minutes(60.0);
const SHORTEST_HISTORY: Millis = minutes(1.0);
const LONGEST_HISTORY: Millis = minutes(30.0 * 1440.0);

/// What to model, and where its data is. Each error of its methods names the field of the spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelKey {
    /// Where the services run.
    pub namespace: String,
    /// The service at which requests enter. A pool of functions has none.
    pub entry: String,
    /// In the form that `--slo` takes.
    pub objectives: Vec<String>,
    /// Where metrics and traces come from.
    pub sources: Sources,
    /// The workloads that the spec names, by service.
    pub workloads: BTreeMap<String, WorkloadName>,
}

impl ModelKey {
    pub(crate) fn objectives(&self) -> Result<Vec<Objective>, String> {
        let read = |(at, text): (usize, &String)| {
            text.parse().map_err(|error| format!("spec.objectives[{at}]: {error}"))
        };
        match self.objectives.is_empty() {
            true => Err("spec.objectives: needs one, such as p95=300ms".into()),
            false => self.objectives.iter().enumerate().map(read).collect(),
        }
    }

    pub(crate) fn queries(&self) -> Result<Queries, String> {
        let read = |text: &str| Queries::read(&Source::memory("spec.sources.queries", text));
        let own = self.sources.queries.as_deref().map(read).transpose();
        let mut queries = own.map_err(|error| error.to_string())?.unwrap_or_default();
        queries.producer.clone_from(&self.sources.metrics);
        let known = PRODUCERS.join(", ");
        match queries.producer.as_deref().filter(|it| !PRODUCERS.contains(it)) {
            Some(other) => Err(format!("spec.sources.metrics: {other:?} is not one of {known}")),
            None => Ok(queries),
        }
    }

    pub(crate) fn history(&self) -> Result<Millis, String> {
        let Some(text) = &self.sources.history else { return Ok(DEFAULT_HISTORY) };
        let time =
            text.parse::<Span>().and_then(|it| it.to_duration(SpanRelativeTo::days_are_24_hours()));
        let time = time.ok().map(|it| Millis::from_seconds(it.as_secs_f64()));
        time.filter(|it| (SHORTEST_HISTORY..=LONGEST_HISTORY).contains(it))
            .ok_or_else(|| format!("spec.sources.history: {text:?} is not a time from 1m to 30d"))
    }

    /// Services, each with the name of its workload.
    pub(crate) fn pairs(&self) -> Vec<(String, String)> {
        self.workloads.iter().map(|(service, it)| (service.clone(), it.name.clone())).collect()
    }
}
