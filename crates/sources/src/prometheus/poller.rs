//! The last few seconds of a namespace, asked for again and again by a controller.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tailfit_core::control::SCRAPE;
use tailfit_core::{Cores, Millis, Route, Rps};

use super::cadence::Cadence;
use super::client::{Client, label};
use super::metrics_query::{MetricsQuery, USUAL_SCRAPE};
use super::queries::Requests;
use super::requests;
use crate::{Endpoint, SourceError, TimeRange};

/// A window holds two updates of a request counter even if one is late, and three of cAdvisor's.
const UPDATES_IN_WINDOW: [f64; 2] = [2.2, 3.0];

/// The CPU that each container uses, by its pod's name and its own.
pub type ContainerUse = BTreeMap<(String, String), Cores>;

/// Knows whose metrics a namespace has, and how short a window they allow.
pub struct Poller {
    namespace: String,
    requests: Requests,
    cpu: String,
    /// In seconds, for requests and for CPU.
    windows: [f64; 2],
    /// What the survey found out, which spares each look a refused query.
    refuses_parameter: bool,
}

impl MetricsQuery<'_> {
    /// Its `step`, if it has one, is the window for requests.
    pub fn poller(&self, endpoint: &Endpoint) -> Result<Poller, SourceError> {
        let client = self.client(endpoint)?;
        let requests = requests::detect(&client, self.queries, self.range)?.paired(self.pairs);
        let of_requests = requests.cadence.as_ref().map(|it| it.shortest_window() as f64);
        let lately = TimeRange::ending(self.range.end, 1.0);
        let cpu = Cadence::probe(&client, &self.queries.cpu(), lately, false)?;
        let cpu_update = cpu.map_or(USUAL_SCRAPE, |it| it.usual_change());
        let [of_requests, of_cpu] = [
            of_requests.unwrap_or(USUAL_SCRAPE * UPDATES_IN_WINDOW[0]),
            cpu_update * UPDATES_IN_WINDOW[1],
        ]
        .map(|seconds| seconds.ceil().max(SCRAPE.seconds()));
        Ok(Poller {
            namespace: self.namespace.into(),
            requests,
            cpu: self.queries.cpu_now(),
            windows: [self.step.unwrap_or(of_requests), of_cpu],
            refuses_parameter: client.refuses_parameter.get(),
        })
    }
}

impl Poller {
    fn client<'a>(&'a self, endpoint: &'a Endpoint) -> Client<'a> {
        let refuses_parameter = self.refuses_parameter.into();
        Client { refuses_parameter, ..Client::new(endpoint, &self.namespace) }
    }

    /// The time over which requests are counted.
    pub fn window(&self) -> Millis {
        Millis::from_seconds(self.windows[0])
    }

    /// Each route's rate, errors and latency. No series is an error, and never a load of zero.
    pub fn routes(&self, endpoint: &Endpoint, now: Timestamp) -> Result<Vec<Route>, SourceError> {
        let client = self.client(endpoint);
        let routes = self.requests.routes(&client, TimeRange::ending(now, self.windows[0]))?;
        let query = client.filled(&self.requests.calls, self.windows[0] as i64);
        // The routes that are left would pass for less load.
        let cause = match client.cautions.take().pop_first() {
            _ if client.unusable.get() > 0 => "gave NaN, an infinite or a negative value".into(),
            Some(caution) => format!("may have left out series ({caution})"),
            None if routes.is_empty() => "has no series".into(),
            _ => return Ok(routes),
        };
        Err(endpoint.error(format!("{cause} for {query}")))
    }

    /// Without the pod's total and the pause container.
    pub fn cpu(&self, endpoint: &Endpoint, now: Timestamp) -> Result<ContainerUse, SourceError> {
        let client = self.client(endpoint);
        let series = client.instant(&self.cpu, TimeRange::ending(now, self.windows[1]))?;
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
    ) -> Result<BTreeMap<String, Vec<(Millis, Rps)>>, SourceError> {
        let client = self.client(endpoint);
        let step = self.windows[0].max(60.0) as i64;
        let middle =
            |(end, rate): (i64, f64)| (Millis::from_seconds((end - step / 2) as f64), Rps(rate));
        let rates = self.requests.rates(&client, range, step)?.into_iter();
        Ok(rates
            .map(|(service, points)| (service, points.into_iter().map(middle).collect()))
            .collect())
    }
}
