//! The last few seconds of a namespace, asked for again and again by a controller.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tailfit_core::control::SCRAPE;
use tailfit_core::{Cores, Millis, Route, Rps, stats};

use super::client::{Client, Points, label};
use super::queries::Requests;
use super::{Survey, USUAL_SCRAPE, requests};
use crate::{Endpoint, SourceError, TimeRange};

/// A window holds two updates of a request counter even if one is late, and three of cAdvisor's.
const UPDATES_IN_WINDOW: [f64; 2] = [2.2, 3.0];

/// The CPU that each container uses, by its pod's name and its own.
pub type ContainerUse = BTreeMap<(String, String), Cores>;

/// Knows whose metrics a namespace has, and how short a window they allow.
pub struct Lookout {
    namespace: String,
    requests: Requests,
    cpu: String,
    /// In seconds, for requests and for CPU.
    windows: [f64; 2],
}

impl Survey<'_> {
    /// Its `step`, if it has one, is the window for requests.
    pub fn lookout(&self, endpoint: &Endpoint) -> Result<Lookout, SourceError> {
        let client = self.client(endpoint)?;
        let requests = requests::detect(&client, self.queries, self.range)?.paired(self.pairs);
        let window = |query: &str, updates: f64| -> Result<f64, SourceError> {
            let interval = update_interval(&client, query, self.range)?;
            Ok((interval.unwrap_or(USUAL_SCRAPE) * updates).ceil().max(SCRAPE.seconds()))
        };
        let windows = [
            self.step.map_or_else(|| window(&requests.calls, UPDATES_IN_WINDOW[0]), Ok)?,
            window(&self.queries.cpu(), UPDATES_IN_WINDOW[1])?,
        ];
        Ok(Lookout {
            namespace: self.namespace.into(),
            requests,
            cpu: self.queries.cpu_now(),
            windows,
        })
    }
}

impl Lookout {
    /// The time over which requests are counted.
    pub fn window(&self) -> Millis {
        Millis::from_seconds(self.windows[0])
    }

    /// Each route's rate, errors and latency. No series is an error, and never a load of zero.
    pub fn routes(&self, endpoint: &Endpoint, now: Timestamp) -> Result<Vec<Route>, SourceError> {
        let client = Client::new(endpoint, &self.namespace);
        let routes = self.requests.routes(&client, TimeRange::ending(now, self.windows[0]))?;
        let query = client.filled(&self.requests.calls, self.windows[0] as i64);
        // The routes that are left would pass for less load.
        let cause = match client.cautions.take().pop_first() {
            _ if client.unusable.get() > 0 => "gave NaN, an infinite or a negative value".into(),
            Some(caution) if routes.is_empty() => format!("has no series ({caution})"),
            None if routes.is_empty() => "has no series".into(),
            _ => return Ok(routes),
        };
        Err(endpoint.error(format!("{cause} for {query}")))
    }

    /// Without the pod's total and the pause container.
    pub fn cpu(&self, endpoint: &Endpoint, now: Timestamp) -> Result<ContainerUse, SourceError> {
        let client = Client::new(endpoint, &self.namespace);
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
        let client = Client::new(endpoint, &self.namespace);
        let step = self.windows[0].max(60.0) as i64;
        let middle =
            |(end, rate): (i64, f64)| (Millis::from_seconds((end - step / 2) as f64), Rps(rate));
        let rates = self.requests.rates(&client, range, step)?.into_iter();
        Ok(rates
            .map(|(service, points)| (service, points.into_iter().map(middle).collect()))
            .collect())
    }
}

/// The seconds between two changes of the busiest counter in `query`. That is longer than a scrape
/// where a collector flushes its span metrics only now and then.
fn update_interval(
    client: &Client<'_>,
    query: &str,
    range: TimeRange,
) -> Result<Option<f64>, SourceError> {
    let counter = query.split_once("[$window]").and_then(|(before, _)| before.rsplit_once("rate("));
    let Some((_, selector)) = counter else { return Ok(None) };
    let busiest = client.samples(selector, range)?.values().map(changes).max_by_key(Vec::len);
    let times = busiest.unwrap_or_default();
    let mut gaps: Vec<f64> = times.windows(2).map(|pair| (pair[1] - pair[0]) as f64).collect();
    Ok(stats::quantile(&mut gaps, 0.75))
}

fn changes(points: &Points) -> Vec<i64> {
    let pairs = points.values().zip(points.iter().skip(1));
    pairs.filter(|(before, (_, value))| before != value).map(|(_, (time, _))| *time).collect()
}
