//! The queries for each producer of metrics, and the user's own.

use std::collections::BTreeMap;

use serde::Deserialize;
use tailfit_core::{Millis, version};
use tailfit_inputs::Source;

use crate::SourceError;

const VERSION: u32 = 1;
/// The pod's total and the pause container would count everything twice.
pub(super) const CONTAINERS: &str = r#"{namespace="$namespace",container!="",container!="POD"}"#;

/// The unit of a histogram's bounds.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub(super) enum Unit {
    #[serde(rename = "ms")]
    Milliseconds,
    #[serde(rename = "s")]
    Seconds,
}

impl Unit {
    pub fn of(self, amount: f64) -> Millis {
        if self == Self::Seconds { Millis::from_seconds(amount) } else { Millis(amount) }
    }
}

/// How to ask one producer about requests.
#[derive(Clone, Debug)]
pub(super) struct Requests {
    pub producer: &'static str,
    pub service_label: String,
    pub route_label: String,
    pub calls: String,
    pub errors: Option<String>,
    pub latency: Option<String>,
    pub unit: Unit,
    /// A mesh knows workloads, so these are the services of those that the user has paired.
    pub service_of: BTreeMap<String, String>,
}

/// The names of the ready queries, in the order that they are tried. A mesh comes first since it
/// counts every request, while span metrics may count only those that were sampled.
pub const PRODUCERS: [&str; 4] = ["istio", "linkerd", "span-metrics", "tempo"];

/// What the user has chosen or written.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Queries {
    #[serde(rename = "version")]
    _version: Option<u32>,
    /// One of [`PRODUCERS`]. Without it, the first that has data.
    #[serde(skip)]
    pub producer: Option<String>,
    calls: Option<String>,
    errors: Option<String>,
    latency: Option<String>,
    latency_unit: Option<Unit>,
    service_label: Option<String>,
    route_label: Option<String>,
    cpu: Option<String>,
    periods: Option<String>,
    throttled_periods: Option<String>,
}

impl Queries {
    /// Reads a YAML file.
    pub fn read(source: &Source) -> Result<Self, SourceError> {
        let text = source.whole_text().map_err(|error| SourceError::new("--queries", error))?;
        let options = || serde_saphyr::options! { with_snippet: false };
        let outline: Result<serde_json::Value, _> =
            serde_saphyr::from_str_with_options(&text, options());
        version::check(outline.ok().and_then(|it| it["version"].as_u64()), VERSION)
            .map_err(|newer| SourceError::new(source, newer))?;
        let queries: Self = serde_saphyr::from_str_with_options(&text, options())
            .map_err(|error| SourceError::new(source, error))?;
        if queries.calls.is_some() && queries.latency.is_some() && queries.latency_unit.is_none() {
            return Err(SourceError::new(
                source,
                "needs latency_unit, ms or s, beside its own latency",
            ));
        }
        Ok(queries)
    }

    /// The ways to ask about requests, in the order to try them.
    pub(super) fn candidates(&self) -> Vec<Requests> {
        let own = self.calls.clone().map(|calls| Requests {
            producer: "your queries",
            service_label: "service".into(),
            route_label: "route".into(),
            calls,
            errors: None,
            latency: None,
            unit: Unit::Milliseconds,
            service_of: BTreeMap::new(),
        });
        let is_chosen =
            |it: &Requests| self.producer.as_ref().is_none_or(|chosen| chosen == it.producer);
        let amended = |it: Requests| Requests {
            service_label: self.service_label.clone().unwrap_or(it.service_label),
            route_label: self.route_label.clone().unwrap_or(it.route_label),
            errors: self.errors.clone().or(it.errors),
            latency: self.latency.clone().or(it.latency),
            unit: self.latency_unit.unwrap_or(it.unit),
            ..it
        };
        let all =
            own.map_or_else(|| ready().into_iter().filter(is_chosen).collect(), |own| vec![own]);
        all.into_iter().map(amended).collect()
    }

    pub(super) fn cpu(&self) -> String {
        by_container(&self.cpu, "container_cpu_usage_seconds_total")
    }

    /// The same over a few samples. `rate` is low then, since cAdvisor's last sample is often too
    /// old for it to extrapolate.
    pub(super) fn cpu_now(&self) -> String {
        self.cpu.clone().unwrap_or_else(|| self.cpu().replace("(rate(", "(deriv("))
    }

    /// All CFS periods, and those that were throttled.
    pub(super) fn periods(&self) -> [String; 2] {
        [
            by_container(&self.periods, "container_cpu_cfs_periods_total"),
            by_container(&self.throttled_periods, "container_cpu_cfs_throttled_periods_total"),
        ]
    }
}

/// A restart leaves two series for a while, so they are not summed.
fn by_container(own: &Option<String>, counter: &str) -> String {
    own.clone().unwrap_or_else(|| {
        format!("max by (pod, container) (rate({counter}{CONTAINERS}[$window]))")
    })
}

fn ready() -> Vec<Requests> {
    let of = |producer,
              [service, route]: [&str; 2],
              filter: &str,
              [calls, failed, buckets]: [&str; 3],
              unit| {
        let by = if route.is_empty() { service.to_owned() } else { format!("{service}, {route}") };
        let sum = |by: &str, series: &str, more: &str| {
            format!("sum by ({by}) (rate({series}{{{filter}{more}}}[$window]))")
        };
        Requests {
            producer,
            service_label: service.into(),
            route_label: route.into(),
            calls: sum(&by, calls, ""),
            errors: Some(sum(&by, calls, &format!(",{failed}"))),
            latency: Some(sum(&format!("{by}, le"), buckets, "")),
            unit,
            service_of: BTreeMap::new(),
        }
    };
    // Span metrics name the namespace only if the Collector was told to, so its absence matches too.
    let served =
        r#"span_kind=~"SPAN_KIND_SERVER|SPAN_KIND_CONSUMER",k8s_namespace_name=~"$namespace|""#;
    let span_failed = r#"status_code="STATUS_CODE_ERROR""#;
    let spans = |prefix: &str, unit_name: &str, unit| {
        let (calls, buckets) =
            (format!("{prefix}calls_total"), format!("{prefix}duration_{unit_name}_bucket"));
        of(
            "span-metrics",
            ["service_name", "span_name"],
            served,
            [&calls, span_failed, &buckets],
            unit,
        )
    };
    vec![
        of(
            "istio",
            ["destination_workload", ""],
            r#"reporter="destination",destination_workload_namespace="$namespace""#,
            [
                "istio_requests_total",
                r#"response_code=~"5..|0""#,
                "istio_request_duration_milliseconds_bucket",
            ],
            Unit::Milliseconds,
        ),
        of(
            "linkerd",
            ["deployment", ""],
            // The proxy's admin port takes probes and scrapes, which are not the service's calls.
            r#"direction="inbound",namespace="$namespace",target_port!="4191""#,
            ["response_total", r#"classification="failure""#, "response_latency_ms_bucket"],
            Unit::Milliseconds,
        ),
        spans("traces_span_metrics_", "milliseconds", Unit::Milliseconds),
        spans("traces_span_metrics_", "seconds", Unit::Seconds),
        spans("", "milliseconds", Unit::Milliseconds),
        of(
            "tempo",
            ["service", "span_name"],
            served,
            ["traces_spanmetrics_calls_total", span_failed, "traces_spanmetrics_latency_bucket"],
            Unit::Seconds,
        ),
    ]
}
