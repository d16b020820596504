//! What `/metrics` serves. Dashboards and alerts depend on these names and labels.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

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
    Metric("tailfit_recommended_cpu_cores", "The CPU that those pods should request together.");
pub(crate) const USED_CPU: Metric =
    Metric("tailfit_used_cpu_cores", "The CPU that the workload's pods use together.");
pub(crate) const REPLICAS: Metric = Metric("tailfit_replicas", "The workload's pods.");
pub(crate) const RECOMMENDED_REPLICAS: Metric =
    Metric("tailfit_recommended_replicas", "The pods that it should have.");
pub(crate) const ACTING: Metric = Metric(
    "tailfit_acting",
    "1 if tailfit acts on the workload, and 0 if its mode asks for that but it cannot.",
);
pub(crate) const CHANGES: Metric = Metric("tailfit_changes_total", "Changes to the workload.");
pub(crate) const FUNCTION_REPLICAS: Metric =
    Metric("tailfit_function_replicas", "The function's pods.");
pub(crate) const FUNCTION_RECOMMENDED_REPLICAS: Metric =
    Metric("tailfit_function_recommended_replicas", "The pods that it should have.");
pub(crate) const FUNCTION_CPU: Metric =
    Metric("tailfit_function_requested_cpu_cores", "What the function's pods request together.");
pub(crate) const FUNCTION_RECOMMENDED_CPU: Metric = Metric(
    "tailfit_function_recommended_cpu_cores",
    "The CPU that those pods should request together.",
);
pub(crate) const FUNCTION_ATTAINMENT: Metric = Metric(
    "tailfit_function_attainment_ratio",
    "The share of its last requests that met the objective.",
);
pub(crate) const FAILURE_PROBABILITY: Metric = Metric(
    "tailfit_failure_probability",
    "The probability that the container soon ends for this reason.",
);
pub(crate) const FAILURE_WARNING: Metric = Metric(
    "tailfit_failure_warning",
    "1 while tailfit warns that the container will end for this reason.",
);
pub(crate) const FAILURE_SECONDS_LEFT: Metric = Metric(
    "tailfit_failure_seconds_left",
    "The time until the container runs out of memory: the earliest, the expected and the latest.",
);
pub(crate) const CRASH_LOOP: Metric = Metric(
    "tailfit_crash_loop",
    "1 while the container's restarts will keep failing for this cause.",
);
pub(crate) const SCORED_CONTAINERS: Metric =
    Metric("tailfit_scored_containers", "The containers that are watched for failures.");
pub(crate) const API_CALLS: Metric = Metric("tailfit_api_calls_total", "Calls to the API server.");

/// One value.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Its metric.
    pub metric: Metric,
    /// Names and values.
    pub labels: Vec<(&'static str, String)>,
    /// Its value. An unknown value has no sample.
    pub value: f64,
}

impl Metric {
    pub(crate) fn at(self, labels: &[(&'static str, &str)], value: f64) -> Sample {
        let labels = labels.iter().map(|(name, value)| (*name, (*value).into())).collect();
        Sample { metric: self, labels, value }
    }
}

/// A sample with these labels for each value that is known.
pub(crate) fn known(
    labels: &[(&'static str, &str)],
    values: impl IntoIterator<Item = (Metric, Option<f64>)>,
) -> Vec<Sample> {
    values.into_iter().filter_map(|(metric, value)| Some(metric.at(labels, value?))).collect()
}

/// The samples of one scrape. They come and go with their objectives, so no registry keeps them.
#[derive(Debug)]
struct Scrape(Vec<Sample>);

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for family in self.0.chunk_by(|a, b| a.metric == b.metric) {
            let Metric(name, help) = family[0].metric;
            let kind =
                if name.ends_with("_total") { MetricType::Counter } else { MetricType::Gauge };
            let mut series = encoder.encode_descriptor(name, help, None, kind)?;
            for Sample { labels, value, .. } in family {
                // The library writes a label's value as it is, and users choose these values.
                let escaped =
                    |it: &str| it.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
                let labels =
                    Vec::from_iter(labels.iter().map(|(name, value)| (*name, escaped(value))));
                // A counter's name already ends in `_total`, which `encode_counter` would add again.
                match value.fract() {
                    0.0 => series.encode_family(&labels)?.encode_gauge(&(*value as i64))?,
                    _ => series.encode_family(&labels)?.encode_gauge(value)?,
                }
            }
        }
        Ok(())
    }
}

/// The samples in Prometheus' text format.
pub fn exposition(mut samples: Vec<Sample>) -> String {
    samples.retain(|it| it.value.is_finite());
    samples.sort_by_key(|it| it.metric);
    let (mut registry, mut output) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Scrape(samples)));
    text::encode_registry(&mut output, &registry).map(|()| output).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_name_stays_text_and_a_counter_keeps_its_name() {
        let samples = vec![CHANGES.at(&[("workload", "a\"b\\c\nd")], 3.0), RATE.at(&[], f64::NAN)];
        let expected = r#"# HELP tailfit_changes_total Changes to the workload.
# TYPE tailfit_changes_total counter
tailfit_changes_total{workload="a\"b\\c\nd"} 3
"#;
        assert_eq!(exposition(samples), expected);
    }
}
