//! Calls and durations, named as OpenTelemetry's span metrics connector names them.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tailfit_core::Millis;

type Labels = [(&'static str, &'static str); 4];

pub struct Metrics {
    registry: Registry,
    calls: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
}

impl Metrics {
    pub fn new() -> Self {
        let calls = Family::default();
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(2.0, 1.5, 22));
        let durations = Family::new_with_constructor(buckets);
        let mut registry = Registry::with_prefix("traces_span_metrics");
        registry.register("calls", "Calls served", calls.clone());
        registry.register("duration_milliseconds", "How long they took", durations.clone());
        Self { registry, calls, durations }
    }

    pub fn count(
        &self,
        service: &'static str,
        operation: &'static str,
        took: Millis,
        failed: bool,
    ) {
        let labels = [
            ("service_name", service),
            ("span_name", operation),
            ("span_kind", "SPAN_KIND_SERVER"),
            ("status_code", if failed { "STATUS_CODE_ERROR" } else { "STATUS_CODE_UNSET" }),
        ];
        self.calls.get_or_create(&labels).inc();
        self.durations.get_or_create(&labels).observe(took.0);
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
