//! Polls the histogram of an ingress that is scraped every few seconds, so that a surge shows at once.
//!
//! No other producer serves. Span metrics grow by whole batches of spans, and Envoy's histograms every 5 s.

use jiff::{SignedDuration, Timestamp};
use tailfit_core::control::FastScrape;
use tailfit_core::{Millis, Route};

use super::client::Client;
use super::metrics_query::MetricsQuery;
use super::promql;
use super::requests::ingress_routes;
use crate::{Endpoint, Result, TimeRange};

const PROBE_SECONDS: f64 = 60.0;
/// The window holds two samples even if one is late.
const SCRAPES_IN_WINDOW: f64 = 3.0;

/// The query of one such histogram.
pub struct FastPoller {
    /// The time between its scrapes.
    pub interval: Millis,
    namespace: String,
    query: String,
    refuses_partial_response: bool,
}

impl MetricsQuery<'_> {
    /// `None` if no ingress is scraped often enough.
    pub fn fast_poller(&self, endpoint: &Endpoint) -> Result<Option<FastPoller>> {
        let (client, query) = (self.client(endpoint)?, self.queries.ingress());
        let interval = shortest_interval(&client, &query, self.range.end)?;
        Ok((interval <= FastScrape::LONGEST_INTERVAL).then(|| FastPoller {
            interval,
            namespace: self.namespace.into(),
            query: promql::with_rates(&query, |it| format!("irate({it}[$window])")),
            refuses_partial_response: client.refuses_partial_response.get(),
        }))
    }
}

/// The scrape interval of the series of `query` that is scraped most often, in whole seconds. It is
/// infinite if there is none.
fn shortest_interval(client: &Client<'_>, query: &str, now: Timestamp) -> Result<Millis> {
    let mut samples: f64 = 0.0;
    for counter in promql::counters(query) {
        let count = format!("max(count_over_time({counter}[$window]))");
        let found = client.instant(&count, TimeRange::ending(now, PROBE_SECONDS))?;
        samples = found.values().flat_map(|it| it.values()).copied().fold(samples, f64::max);
    }
    Ok(Millis::from_seconds((PROBE_SECONDS / samples).round().max(1.0)))
}

impl FastPoller {
    /// Each service's requests between the last two scrapes.
    pub fn services(&self, endpoint: &Endpoint, now: Timestamp) -> Result<Vec<Route>> {
        let refuses_partial_response = self.refuses_partial_response.into();
        let client = Client { refuses_partial_response, ..Client::new(endpoint, &self.namespace) };
        // A query's time is cut to whole seconds, which would hide the newest sample.
        let end = now.checked_add(SignedDuration::from_secs(1)).unwrap_or(now);
        let range = TimeRange::ending(end, SCRAPES_IN_WINDOW * self.interval.seconds() + 1.0);
        Ok(ingress_routes(&client.instant(&self.query, range)?))
    }
}
