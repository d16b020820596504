//! Rates, errors and latency, for each service and route.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::{Histogram, Millis, Period, Route, Rps};

use super::client::{Client, Labels, Points, Series, label};
use super::queries::{Queries, Requests};
use crate::{SourceError, TimeRange};

/// The first producer that has calls and their latency, or failing that, calls alone.
pub(super) fn detect(
    client: &Client<'_>,
    queries: &Queries,
    range: TimeRange,
) -> Result<Requests, SourceError> {
    let candidates = queries.candidates();
    let mut without_latency = None;
    for requests in &candidates {
        let calls = client.coarsely(&requests.calls, range)?;
        let is_served = |(labels, points): (&Labels, &Points)| {
            labels.contains_key(&requests.service_label) && points.values().any(|rate| *rate > 0.0)
        };
        if !calls.iter().any(is_served) {
            continue;
        }
        match &requests.latency {
            Some(latency) if !client.coarsely(latency, range)?.is_empty() => {
                return Ok(requests.clone());
            }
            _ => without_latency = without_latency.or(Some(requests.clone())),
        }
    }
    without_latency.ok_or_else(|| {
        let tried = match candidates.as_slice() {
            [only] => format!("{} gave no series with the label {}, which service_label sets", client.filled(&only.calls, 60), only.service_label),
            _ => "it needs the metrics of Istio, Linkerd, span metrics or Tempo's generator, or your own --queries".into(),
        };
        client.endpoint.error(format!("counts no requests in the namespace {} {range}; {tried}", client.namespace))
    })
}

impl Requests {
    fn key(&self, labels: &Labels) -> (String, Option<String>) {
        let name = label(labels, &self.service_label);
        (
            self.service_of.get(name).map_or(name, String::as_str).into(),
            labels.get(&self.route_label).cloned(),
        )
    }

    pub fn paired(mut self, pairs: &[(String, String)]) -> Self {
        let by_workload = |(service, path): &(String, String)| {
            Some((path.rsplit('/').next()?.to_owned(), service.clone()))
        };
        self.service_of
            .extend(pairs.iter().filter_map(by_workload).filter(|_| self.route_label.is_empty()));
        self
    }

    /// Each service's calls at each step.
    pub fn rates(
        &self,
        client: &Client<'_>,
        range: TimeRange,
        step: i64,
    ) -> Result<BTreeMap<String, Points>, SourceError> {
        let mut rates: BTreeMap<String, Points> = BTreeMap::new();
        for (labels, points) in client.over(&self.calls, range, step)? {
            let sum = rates.entry(self.key(&labels).0).or_default();
            points.into_iter().for_each(|(time, rate)| *sum.entry(time).or_default() += rate);
        }
        rates.remove("");
        Ok(rates)
    }

    /// `rates` may reach further back than `range`.
    pub fn period(
        &self,
        client: &Client<'_>,
        range: TimeRange,
        rates: &BTreeMap<String, Points>,
    ) -> Result<Period, SourceError> {
        let within = |points: &Points| {
            points.range(range.start.as_second() + 1..).map(|(_, rate)| Rps(*rate)).collect()
        };
        let mut routes = self.routes(client, range)?;
        routes.retain(|route| route.rps > Rps::ZERO);
        let rates = rates.iter().map(|(service, points)| (service.clone(), within(points)));
        Ok(Period { seconds: range.seconds(), rates: rates.collect(), routes })
    }

    /// Every route that has a series, even an idle one.
    pub fn routes(&self, client: &Client<'_>, range: TimeRange) -> Result<Vec<Route>, SourceError> {
        let optional = |query: &Option<String>| {
            query.as_ref().map_or(Ok(Series::new()), |it| client.coarsely(it, range))
        };
        let (calls, errors, buckets) = (
            client.coarsely(&self.calls, range)?,
            optional(&self.errors)?,
            optional(&self.latency)?,
        );
        // A route with no series is idle, but a time with no series at all is a gap.
        let times = calls.values().flat_map(Points::keys).collect::<BTreeSet<_>>().len() as f64;
        let mean = |points: &Points| Rps(points.values().sum::<f64>() / times);

        let mut routes = BTreeMap::new();
        for (labels, points) in &calls {
            let (service, route) = self.key(labels);
            let empty = Route { service, route, ..Route::default() };
            routes.entry(self.key(labels)).or_insert((empty, Vec::new())).0.rps += mean(points);
        }
        for (labels, points) in &errors {
            routes
                .entry(self.key(labels))
                .and_modify(|(route, _)| route.failed_rps += mean(points));
        }
        for (labels, points) in &buckets {
            let bound = label(labels, "le").parse::<f64>().ok().filter(|bound| *bound > 0.0);
            let bucket = bound.map(|bound| (self.unit.of(bound), mean(points)));
            routes.entry(self.key(labels)).and_modify(|(_, buckets)| buckets.extend(bucket));
        }
        let finished = routes
            .into_values()
            .map(|(route, buckets)| Route { latency: histogram(buckets), ..route });
        Ok(finished.filter(|route| !route.service.is_empty()).collect())
    }
}

/// From cumulative rates. One bound may come twice, as `1` and `1.0`, around an upgrade.
fn histogram(mut buckets: Vec<(Millis, Rps)>) -> Histogram {
    buckets.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
    let same_bound = buckets.chunk_by(|a, b| a.0 == b.0);
    let merged: Vec<(Millis, Rps)> =
        same_bound.map(|run| (run[0].0, run.iter().map(|it| it.1).sum())).collect();
    let Some(((_, all), finite)) =
        merged.split_last().filter(|((bound, all), _)| bound.0.is_infinite() && *all > Rps::ZERO)
    else {
        return Histogram::default();
    };
    // Buckets are scraped and extrapolated one by one, so they may dip a little.
    let rising = |highest: &mut f64, (bound, within): &(Millis, Rps)| {
        *highest = highest.max(*within / *all).min(1.0);
        Some((*bound, *highest))
    };
    Histogram(finite.iter().scan(0.0, rising).collect())
}
