//! Asks a server about one namespace, as `plan` and the operator do.

use jiff::Timestamp;
use tailfit_core::{Route, Usage};
use tailfit_sources::prometheus::{FetchedMetrics, MetricsQuery, Poller, Queries};
use tailfit_sources::{SourceError, TimeRange};

use super::backfill::endpoint;
use super::trace_stores::EPOCH;

pub fn moment(second: u32) -> Timestamp {
    Timestamp::from_second(EPOCH as i64 + i64::from(second)).unwrap()
}

fn ask<T>(namespace: &str, [start, end]: [u32; 2], ask: impl Fn(MetricsQuery<'_>) -> T) -> T {
    let (range, queries) =
        (TimeRange { start: moment(start), end: moment(end) }, Queries::default());
    ask(MetricsQuery {
        namespace,
        range,
        step: None,
        queries: &queries,
        workloads: None,
        pairs: &[],
    })
}

pub fn metrics_of(
    url: &str,
    namespace: &str,
    seconds: [u32; 2],
) -> Result<FetchedMetrics, SourceError> {
    ask(namespace, seconds, |it| tailfit_k8s::manifests::fetch_metrics(&it, &endpoint(url)))
}

/// As the operator sets it up, from the ten minutes before `second`.
pub fn poller(url: &str, namespace: &str, second: u32) -> Poller {
    ask(namespace, [second - 600, second], |it| it.poller(&endpoint(url))).unwrap()
}

pub fn usage_of<'a>(fetched: &'a FetchedMetrics, service: &str) -> &'a Usage {
    fetched.usage.iter().find(|it| it.service == service).unwrap()
}

/// All the calls to a service, and those that failed.
pub fn calls_to(routes: &[Route], service: &str) -> [f64; 2] {
    let own = || routes.iter().filter(|it| it.service == service);
    [own().map(|it| it.rps.0).sum(), own().map(|it| it.failed_rps.0).sum()]
}

#[track_caller]
pub fn assert_within(share: f64, found: f64, expected: f64, what: &str) {
    assert!((found - expected).abs() <= share * expected, "{what}: {found} is not near {expected}");
}
