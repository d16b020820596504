//! What `/metrics` serves. Dashboards and alerts depend on these names and labels.

use std::collections::BTreeMap;

/// A name and its help. Counters are those that end in `_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric(pub &'static str, &'static str);

pub(crate) const LEADER: Metric = Metric("tailfit_leader", "1 on the instance that leads.");
pub(crate) const READY: Metric = Metric("tailfit_ready", "1 unless /readyz names a fault.");
pub(crate) const CONDITION: Metric =
    Metric("tailfit_condition", "1 if the condition is True, and 0 if it is False.");
pub(crate) const LIMIT: Metric =
    Metric("tailfit_objective_seconds", "The latency that the objective allows.");
pub(crate) const MEASURED: Metric =
    Metric("tailfit_measured_latency_seconds", "The latency that was measured.");
pub(crate) const PREDICTED: Metric = Metric(
    "tailfit_predicted_latency_seconds",
    "The latency that the model expects of the present pods.",
);
pub(crate) const PREDICTED_IF_RECOMMENDED: Metric = Metric(
    "tailfit_recommended_latency_seconds",
    "The latency that the model expects of the recommended pods.",
);
pub(crate) const RATE: Metric =
    Metric("tailfit_requests_per_second", "The load at the front door.");
pub(crate) const REQUESTED_CPU: Metric =
    Metric("tailfit_requested_cpu_cores", "What the workload's pods request together.");
pub(crate) const RECOMMENDED_CPU: Metric =
    Metric("tailfit_recommended_cpu_cores", "What they should request together.");
pub(crate) const USED_CPU: Metric = Metric("tailfit_used_cpu_cores", "What they use together.");
pub(crate) const REPLICAS: Metric = Metric("tailfit_replicas", "The workload's pods.");
pub(crate) const RECOMMENDED_REPLICAS: Metric =
    Metric("tailfit_recommended_replicas", "The pods that it should have.");
pub(crate) const ACTING: Metric = Metric(
    "tailfit_acting",
    "1 if tailfit acts on the workload, and 0 if its mode asks for that in vain.",
);
pub(crate) const CHANGES: Metric = Metric("tailfit_changes_total", "Changes to the workload.");
pub(crate) const FUNCTION_REPLICAS: Metric =
    Metric("tailfit_function_replicas", "The function's pods.");
pub(crate) const FUNCTION_RECOMMENDED_REPLICAS: Metric =
    Metric("tailfit_function_recommended_replicas", "The pods that it should have.");
pub(crate) const FUNCTION_CPU: Metric =
    Metric("tailfit_function_requested_cpu_cores", "What the function's pods request together.");
pub(crate) const FUNCTION_RECOMMENDED_CPU: Metric =
    Metric("tailfit_function_recommended_cpu_cores", "What they should request together.");
pub(crate) const FUNCTION_ATTAINMENT: Metric = Metric(
    "tailfit_function_attainment_ratio",
    "The share of its last requests that met the objective.",
);
pub(crate) const FAILURE_PROBABILITY: Metric =
    Metric("tailfit_failure_probability", "That the container soon ends for this reason.");
pub(crate) const FAILURE_WARNING: Metric =
    Metric("tailfit_failure_warning", "1 while tailfit warns that it will.");
pub(crate) const SCORED_CONTAINERS: Metric =
    Metric("tailfit_scored_containers", "The containers that are watched for failures.");
pub(crate) const API_CALLS: Metric = Metric(
    "tailfit_api_calls_total",
    "Calls to the API server, with each start of a watch as two.",
);

/// One value.
#[derive(Clone, Debug)]
pub struct Sample {
    /// What it is of.
    pub metric: Metric,
    /// Names and values.
    pub labels: Vec<(&'static str, String)>,
    /// What is unknown has no sample.
    pub value: f64,
}

impl Metric {
    pub(crate) fn at(self, labels: &[(&'static str, &str)], value: f64) -> Sample {
        Sample {
            metric: self,
            labels: labels.iter().map(|(name, value)| (*name, (*value).into())).collect(),
            value,
        }
    }
}

/// In Prometheus' text format.
pub fn exposition<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> String {
    let label = |(name, value): &(&str, String)| {
        format!(
            "{name}=\"{}\"",
            value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
        )
    };
    let mut families: BTreeMap<Metric, String> = BTreeMap::new();
    for Sample { metric, labels, value } in samples.into_iter().filter(|it| it.value.is_finite()) {
        let labels: Vec<String> = labels.iter().map(label).collect();
        *families.entry(*metric).or_default() +=
            &format!("{}{{{}}} {value}\n", metric.0, labels.join(","));
    }
    let family = |(Metric(name, help), lines): (Metric, String)| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{lines}")
    };
    families.into_iter().map(family).collect()
}
