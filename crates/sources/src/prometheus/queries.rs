//! The queries for each producer of metrics, and the user's own.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use tailfit_core::{Millis, version};
use tailfit_inputs::Source;

use super::counter_timing::CounterTiming;
use crate::{Result, SourceError};

const VERSION: u32 = 1;
/// The pod's total and the pause container would count everything twice.
pub(super) const CONTAINERS: &str = r#"{namespace="$namespace",container!="",container!="POD"}"#;
/// Span metrics name the namespace only if the Collector was told to, so its absence matches too.
pub(super) const ANY_NAMESPACE: &str = r#"k8s_namespace_name=~"$namespace|""#;
/// The statuses that OpenTelemetry's conventions count as a fault of the server, like HTTP's 5xx.
const GRPC_FAULTS: &str = "2|4|12|13|14|15";

/// The services whose series do not surely name a namespace. Each comes with the namespaces that
/// the query is known to exclude.
pub(super) type Unscoped = BTreeMap<String, BTreeSet<String>>;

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

/// The queries for one producer's request metrics.
#[derive(Clone, Debug, Default)]
pub(super) struct RequestQueries {
    pub producer: &'static str,
    pub service_label: String,
    /// Where a series lacks `service_label`, the first of these that it has names its workload.
    pub owner_labels: &'static [&'static str],
    pub route_label: String,
    pub calls: String,
    pub errors: Option<String>,
    pub latency: Option<String>,
    /// The query to try if `latency` has no series, in case the histogram is a native one.
    pub native_latency: Option<String>,
    /// Whether `latency` gives native histograms.
    pub is_native: bool,
    /// The time that each service's spans take in a second, in `unit`. Only span metrics have it.
    pub span_time: Option<String>,
    /// The histogram of an ingress, in seconds, by `service` and `le`.
    pub ingress: String,
    /// `None` if the metric's name does not say.
    pub unit: Option<Unit>,
    /// Whether each call is counted as it ends, as by a mesh's proxy, and not in flushes.
    pub counts_at_once: bool,
    /// A mesh labels calls by workload. This maps each workload that the user has paired to its
    /// service.
    pub service_of: BTreeMap<String, String>,
    /// `None` if the samples behind `calls` cannot be read.
    pub timing: Option<CounterTiming>,
    pub unscoped: Unscoped,
}

/// The producers that have built-in queries, in the order that they are tried. A mesh comes first
/// because it counts every request, while span metrics may count only sampled ones.
pub const PRODUCERS: [&str; 4] = ["istio", "linkerd", "span-metrics", "tempo"];

/// The producer that the user has chosen, or the queries that they have written.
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
    ingress_latency: Option<String>,
    service_label: Option<String>,
    route_label: Option<String>,
    cpu: Option<String>,
    periods: Option<String>,
    throttled_periods: Option<String>,
}

impl Queries {
    /// Reads a YAML file.
    pub fn read(source: &Source) -> Result<Self> {
        let text = source.whole_text().map_err(|error| SourceError::new("--queries", error))?;
        let options = || serde_saphyr::options! { with_snippet: false };
        let untyped: Result<serde_json::Value, _> =
            serde_saphyr::from_str_with_options(&text, options());
        version::check(untyped.ok().and_then(|it| it["version"].as_u64()), VERSION)
            .map_err(|newer| SourceError::new(source, newer))?;
        let queries: Self = serde_saphyr::from_str_with_options(&text, options())
            .map_err(|error| SourceError::new(source, error))?;
        if queries.calls.is_some() && queries.latency.is_some() && queries.latency_unit.is_none() {
            let cause = "has its own latency query, so it also needs latency_unit: ms or s";
            return Err(SourceError::new(source, cause));
        }
        Ok(queries)
    }

    /// The ways to ask about requests, in the order to try them.
    pub(super) fn candidates(&self) -> Vec<RequestQueries> {
        let own = self.calls.clone().map(|calls| RequestQueries {
            producer: "your queries",
            service_label: "service".into(),
            route_label: "route".into(),
            calls,
            unit: Some(Unit::Milliseconds),
            ..RequestQueries::default()
        });
        let is_chosen =
            |it: &RequestQueries| self.producer.as_ref().is_none_or(|chosen| chosen == it.producer);
        let amended = |it: RequestQueries| RequestQueries {
            service_label: self.service_label.clone().unwrap_or(it.service_label),
            route_label: self.route_label.clone().unwrap_or(it.route_label),
            errors: self.errors.clone().or(it.errors),
            latency: self.latency.clone().or(it.latency),
            native_latency: it.native_latency.filter(|_| self.latency.is_none()),
            span_time: it.span_time.filter(|_| self.latency.is_none()),
            ingress: self.ingress(),
            unit: self.latency_unit.or(it.unit),
            ..it
        };
        let all =
            own.map_or_else(|| built_in().into_iter().filter(is_chosen).collect(), |own| vec![own]);
        all.into_iter().map(amended).collect()
    }

    pub(super) fn ingress(&self) -> String {
        self.ingress_latency.clone().unwrap_or_else(ingress_nginx)
    }

    pub(super) fn cpu(&self) -> String {
        by_container(&self.cpu, "container_cpu_usage_seconds_total")
    }

    /// The CPU query for a window of a few samples. `rate` is too low there, because cAdvisor's
    /// last sample is often too old to extrapolate from.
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

/// The Unix second at which each container last started.
pub(super) fn starts() -> String {
    format!(
        "max by (pod, container) (max_over_time(container_start_time_seconds{CONTAINERS}[$window]))"
    )
}

/// The Unix second at which each pod last became ready.
pub(super) const READY_TIMES: &str =
    r#"max by (pod) (kube_pod_status_ready_time{namespace="$namespace"})"#;

/// Takes the maximum and not the sum, because a restart leaves two series for a while.
fn by_container(own: &Option<String>, counter: &str) -> String {
    own.clone().unwrap_or_else(|| {
        format!("max by (pod, container) (rate({counter}{CONTAINERS}[$window]))")
    })
}

fn built_in() -> Vec<RequestQueries> {
    // Old releases of the Collector have no prefix, and Mimir's OTLP endpoint adds no suffix.
    let names = [
        ("calls_total", "duration_milliseconds", Some(Unit::Milliseconds)),
        ("calls_total", "duration_seconds", Some(Unit::Seconds)),
        ("calls", "duration", None),
    ];
    let connector = ["traces_span_metrics_", ""].into_iter().flat_map(|prefix| {
        names.map(|(calls, latency, unit)| {
            let metrics = [calls, latency].map(|name| format!("{prefix}{name}"));
            spans("span-metrics", "service_name", metrics, unit)
        })
    });
    let generator = ["calls_total", "latency"].map(|name| format!("traces_spanmetrics_{name}"));
    let tempo = spans("tempo", "service", generator, Some(Unit::Seconds));
    [istio(), linkerd()].into_iter().chain(connector).chain([tempo]).collect()
}

fn rate(metric: &str, filter: &str) -> String {
    format!("rate({metric}{{{filter}}}[$window])")
}

fn summed_rate(by: &str, metric: &str, filter: &str) -> String {
    format!("sum by ({by}) ({})", rate(metric, filter))
}

/// The time that the upstream took, which leaves out a slow client's own. The status 101 opens a
/// WebSocket.
fn ingress_nginx() -> String {
    let metric = "nginx_ingress_controller_response_duration_seconds_bucket";
    // A ServiceMonitor renames the labels that the scraped pod has too.
    let renamed = rate(metric, r#"exported_namespace="$namespace",status!="101""#);
    let own = rate(metric, r#"namespace="$namespace",exported_namespace="",status!="101""#);
    format!(
        r#"sum by (service, le) (label_replace({renamed}, "service", "$1", "exported_service", "(.*)") or {own})"#
    )
}

fn istio() -> RequestQueries {
    let served = r#"reporter=~"destination|waypoint",destination_workload_namespace="$namespace""#;
    // A call that passes both a waypoint and a sidecar is reported by each, so they are not summed.
    let once =
        |by: &str, rates: String| format!("max by ({by}) (sum by ({by}, reporter) ({rates}))");
    let calls = |more: &str| rate("istio_requests_total", &format!("{served}{more}"));
    // A gRPC call that fails has HTTP's status 200.
    let grpc_failed = calls(&format!(r#",grpc_response_status=~"{GRPC_FAULTS}""#));
    let failed = format!("{} or {grpc_failed}", calls(r#",response_code=~"5..|0""#));
    let buckets = rate("istio_request_duration_milliseconds_bucket", served);
    RequestQueries {
        producer: "istio",
        service_label: "destination_workload".into(),
        calls: once("destination_workload", calls("")),
        errors: Some(once("destination_workload", failed)),
        latency: Some(once("destination_workload, le", buckets)),
        unit: Some(Unit::Milliseconds),
        counts_at_once: true,
        ..RequestQueries::default()
    }
}

fn linkerd() -> RequestQueries {
    // The proxy's admin port takes probes and scrapes, which are not the service's calls.
    let served = r#"direction="inbound",namespace="$namespace",target_port!="4191""#;
    let owner_labels = &["statefulset", "daemonset", "replicationcontroller", "replicaset"];
    let by = format!("deployment, {}", owner_labels.join(", "));
    let failed = format!(r#"{served},classification="failure""#);
    RequestQueries {
        producer: "linkerd",
        service_label: "deployment".into(),
        owner_labels,
        calls: summed_rate(&by, "response_total", served),
        errors: Some(summed_rate(&by, "response_total", &failed)),
        latency: Some(summed_rate(&format!("{by}, le"), "response_latency_ms_bucket", served)),
        unit: Some(Unit::Milliseconds),
        counts_at_once: true,
        ..RequestQueries::default()
    }
}

fn spans(
    producer: &'static str,
    service: &str,
    [calls, latency]: [String; 2],
    unit: Option<Unit>,
) -> RequestQueries {
    let served = format!(r#"span_kind=~"SPAN_KIND_SERVER|SPAN_KIND_CONSUMER",{ANY_NAMESPACE}"#);
    let failed = format!(r#"{served},status_code="STATUS_CODE_ERROR""#);
    let (by, buckets) = (format!("{service}, span_name"), format!("{latency}_bucket"));
    RequestQueries {
        producer,
        service_label: service.into(),
        route_label: "span_name".into(),
        calls: summed_rate(&by, &calls, &served),
        errors: Some(summed_rate(&by, &calls, &failed)),
        latency: Some(summed_rate(&format!("{by}, le"), &buckets, &served)),
        span_time: Some(summed_rate(service, &format!("{latency}_sum"), &served)),
        native_latency: Some(summed_rate(&by, &latency, &served)),
        unit,
        ..RequestQueries::default()
    }
}
