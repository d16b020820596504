//! Reads the last seconds: requests and CPU from Prometheus, and each service's own time from traces.

use std::collections::BTreeMap;

use anyhow::{Error, Result, ensure};
use tailfit_core::control::SCRAPE;
use tailfit_core::prose::listed;
use tailfit_core::{App, Millis, Period, Service};
use tailfit_inputs::{Source, scan_traces};
use tailfit_k8s::time::timestamp;
use tailfit_sources::TimeRange;
use tailfit_sources::prometheus::{ContainerUse, FastPoller, MetricsQuery, Poller};
use tailfit_sources::stores::Store;

use super::RecentTraces;
use super::clients::{SourceClients, Timeout};
use crate::ModelKey;
use crate::clock::minutes;
use crate::route_mapping::{counted_services, has_series};

/// How often it finds out again which producer's metrics there are, and how often they are scraped.
pub(super) const DETECTION_INTERVAL: Millis = minutes(10.0);
const MAX_TRACES: usize = 200;
/// Exporters send spans in batches, so traces that are newer than this are not whole.
const SPAN_DELAY: Millis = Millis::from_seconds(6.0);

/// The sources of one objective or pool. Its methods block.
pub(super) struct SourcePoller {
    key: ModelKey,
    /// With the time at which it was made.
    prometheus: Option<(Poller, Millis)>,
}

/// What `detect` makes of the last minutes of the metrics.
fn detected<T>(
    key: &ModelKey,
    now: Millis,
    detect: impl FnOnce(MetricsQuery<'_>) -> Result<T>,
) -> Result<T> {
    detect(MetricsQuery {
        namespace: &key.namespace,
        range: TimeRange::ending(timestamp(now), DETECTION_INTERVAL.seconds()),
        step: None,
        queries: &key.queries().map_err(Error::msg)?,
        workloads: None,
        pairs: &key.pairs(),
    })
}

/// `None` if no ingress is scraped every few seconds.
pub(super) fn fast_poller(
    key: &ModelKey,
    clients: &SourceClients,
    now: Millis,
) -> Result<Option<FastPoller>> {
    let endpoint = clients.prometheus(&key.sources, Timeout::Short)?;
    detected(key, now, |query| Ok(query.fast_poller(&endpoint)?))
}

impl SourcePoller {
    pub fn new(key: ModelKey) -> Self {
        Self { key, prometheus: None }
    }

    pub fn requests(&mut self, clients: &SourceClients, now: Millis) -> Result<Period> {
        let (key, endpoint) = (&self.key, clients.prometheus(&self.key.sources, Timeout::Short)?);
        let detect = || detected(key, now, |query| Ok((query.poller(&endpoint)?, now)));
        let current = match &mut self.prometheus {
            Some(current) => current,
            none => none.insert(detect()?),
        };
        let routes = current.0.routes(&endpoint, timestamp(now));
        // Without it, the service's own histogram still shows most of the latency.
        let ingress = routes
            .iter()
            .flat_map(|_| current.0.ingress(&endpoint, timestamp(now)))
            .flatten()
            .collect();
        let seconds = current.0.window().seconds();
        if now - current.1 >= DETECTION_INTERVAL
            && let Ok(newer) = detect()
        {
            *current = newer;
        }
        let period = Period { seconds, routes: routes?, ingress, ..Period::default() };
        let entry = &key.entry;
        ensure!(
            entry.is_empty() || has_series(entry, &period),
            "{endpoint}: has no series for the entry {entry:?}, only for {}",
            listed(counted_services(&period))
        );
        Ok(period)
    }

    /// It is empty if Prometheus does not have it.
    pub fn open_calls(&self, clients: &SourceClients, now: Millis) -> BTreeMap<String, f64> {
        let read = || {
            let endpoint = clients.prometheus(&self.key.sources, Timeout::Short).ok()?;
            self.prometheus.as_ref()?.0.open_calls(&endpoint, timestamp(now)).ok()
        };
        read().unwrap_or_default()
    }

    /// `None` if Prometheus does not have it.
    pub fn cpu(&self, clients: &SourceClients, now: Millis) -> Option<ContainerUse> {
        let endpoint = clients.prometheus(&self.key.sources, Timeout::Short).ok()?;
        self.prometheus.as_ref()?.0.cpu(&endpoint, timestamp(now)).ok().filter(|it| !it.is_empty())
    }

    /// A few of the newest traces, with the own times of `services`.
    pub fn traces(
        &self,
        clients: &SourceClients,
        services: &[String],
        now: Millis,
    ) -> Result<RecentTraces> {
        let endpoint = clients.traces(&self.key.sources, Timeout::Short)?;
        let range = TimeRange::ending(timestamp(now - SPAN_DELAY), SCRAPE.seconds());
        let lines =
            Store::detect(&endpoint, range)?.recent_traces(&self.key.entry, range, MAX_TRACES)?;
        let app = App::new(services.iter().map(Service::named).collect(), Vec::new());
        let mut times = tailfit_traces::OwnTimes::unordered(&app);
        if !lines.trim_ascii().is_empty() {
            scan_traces(&Source::memory(endpoint.to_string(), lines), &mut times)?;
        }
        let traces = times.take_unordered();
        let named = services.iter().zip(traces.own_times);
        let own_times = named.filter_map(|(name, time)| Some((name.clone(), time?))).collect();
        Ok(RecentTraces { own_times, arrivals: traces.arrivals })
    }
}
