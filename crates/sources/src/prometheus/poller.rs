//! Polls the last few seconds of a namespace's metrics, for a controller.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tailfit_core::control::SCRAPE;
use tailfit_core::{Cores, Millis, Route, Rps};

use super::client::{Client, label};
use super::counter_timing::CounterTiming;
use super::metrics_query::{DEFAULT_SCRAPE_SECONDS, MetricsQuery};
use super::queries::RequestQueries;
use super::requests;
use crate::{Endpoint, Result, TimeRange};

/// The window holds two updates of a request counter, even if one is late.
const UPDATES_IN_REQUEST_WINDOW: f64 = 2.2;
const UPDATES_IN_CPU_WINDOW: f64 = 3.0;

/// The CPU that each container uses, by its pod's name and its own.
pub type ContainerUse = BTreeMap<(String, String), Cores>;

/// Holds the queries that suit a namespace, and the shortest windows that its metrics allow.
pub struct Poller {
    namespace: String,
    requests: RequestQueries,
    cpu: String,
    request_window_seconds: f64,
    cpu_window_seconds: f64,
    has_ingress: bool,
    /// Remembered from detection, so that each poll does not start with a refused query.
    refuses_partial_response: bool,
}

impl MetricsQuery<'_> {
    /// Detects the namespace's metrics. If `step` is set, it is the window for requests.
    pub fn poller(&self, endpoint: &Endpoint) -> Result<Poller> {
        let client = self.client(endpoint)?;
        let requests =
            requests::detect(&client, self.queries, self.range)?.with_service_map(self.pairs);
        let of_requests = requests.timing.as_ref().map(|it| it.shortest_window() as f64);
        let recent = TimeRange::ending(self.range.end, 1.0);
        let cpu = CounterTiming::probe(&client, &self.queries.cpu(), recent, false)?;
        let cpu_update = cpu.map_or(DEFAULT_SCRAPE_SECONDS, |it| it.change_interval());
        let of_requests = of_requests.unwrap_or(DEFAULT_SCRAPE_SECONDS * UPDATES_IN_REQUEST_WINDOW);
        let window = |seconds: f64| seconds.ceil().max(SCRAPE.seconds());
        Ok(Poller {
            namespace: self.namespace.into(),
            has_ingress: !requests.ingress(&client, self.range).is_ok_and(|it| it.is_empty()),
            requests,
            cpu: self.queries.cpu_now(),
            request_window_seconds: self.step.unwrap_or(window(of_requests)),
            cpu_window_seconds: window(cpu_update * UPDATES_IN_CPU_WINDOW),
            refuses_partial_response: client.refuses_partial_response.get(),
        })
    }
}

impl Poller {
    fn client<'a>(&'a self, endpoint: &'a Endpoint) -> Client<'a> {
        let refuses_partial_response = self.refuses_partial_response.into();
        Client { refuses_partial_response, ..Client::new(endpoint, &self.namespace) }
    }

    /// The time over which requests are counted.
    pub fn window(&self) -> Millis {
        Millis::from_seconds(self.request_window_seconds)
    }

    /// Each route's rate, errors and latency. A reply with no series is an error, not a load of
    /// zero.
    pub fn routes(&self, endpoint: &Endpoint, now: Timestamp) -> Result<Vec<Route>> {
        let client = self.client(endpoint);
        let routes =
            self.requests.routes(&client, TimeRange::ending(now, self.request_window_seconds))?;
        let query = client.render(&self.requests.calls, self.request_window_seconds as i64);
        // If some series are missing, the rest would understate the load.
        let cause = match client.warnings.take().pop_first() {
            _ if client.invalid_values.get() > 0 => {
                "gave NaN, an infinite or a negative value".into()
            }
            Some(warning) => format!("may have left out series ({warning})"),
            None if routes.is_empty() => "has no series".into(),
            _ => return Ok(routes),
        };
        Err(endpoint.error(format!("{cause} for {query}")))
    }

    /// The mean number of calls that each service held. It is empty unless the metrics are of spans.
    pub fn open_calls(&self, endpoint: &Endpoint, now: Timestamp) -> Result<BTreeMap<String, f64>> {
        let range = TimeRange::ending(now, self.request_window_seconds);
        self.requests.open_calls(&self.client(endpoint), range)
    }

    /// What an ingress measured. It is empty if there was none at detection.
    pub fn ingress(&self, endpoint: &Endpoint, now: Timestamp) -> Result<Vec<Route>> {
        if !self.has_ingress {
            return Ok(Vec::new());
        }
        let range = TimeRange::ending(now, self.request_window_seconds);
        self.requests.ingress(&self.client(endpoint), range)
    }

    /// Each container's CPU use, without the pod's total and the pause container.
    pub fn cpu(&self, endpoint: &Endpoint, now: Timestamp) -> Result<ContainerUse> {
        let client = self.client(endpoint);
        let series = client.instant(&self.cpu, TimeRange::ending(now, self.cpu_window_seconds))?;
        let used = series.iter().filter_map(|(labels, points)| {
            let container =
                Some(label(labels, "container")).filter(|it| !["", "POD"].contains(it))?;
            Some(((label(labels, "pod").into(), container.into()), Cores(*points.values().last()?)))
        });
        Ok(used.collect())
    }

    /// Each service's calls in each minute of `range`, by the time since 1970.
    pub fn history(
        &self,
        endpoint: &Endpoint,
        range: TimeRange,
    ) -> Result<BTreeMap<String, Vec<(Millis, Rps)>>> {
        let client = self.client(endpoint);
        let step = self.request_window_seconds.max(60.0) as i64;
        let middle =
            |(end, rate): (i64, f64)| (Millis::from_seconds((end - step / 2) as f64), Rps(rate));
        let rates = self.requests.rates(&client, range, step)?.into_iter();
        Ok(rates.map(|(name, points)| (name, points.into_iter().map(middle).collect())).collect())
    }
}
