//! Rates, errors and latency, for each service and route.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::{Histogram, Millis, Period, Route, Rps, stats};

use super::client::{Client, Labels, Points, Series, coarse_window, label};
use super::counter_timing::CounterTiming;
use super::queries::{Queries, RequestQueries, Unit};
use super::{namespace_scope, native_histogram};
use crate::{Result, TimeRange};

/// A shorter time may hold only one sample of a counter that is pushed once a minute.
const MIN_DETECTION_SECONDS: f64 = 300.0;
/// A histogram in milliseconds has a finite bound above this, and one in seconds seldom does.
const MAX_BOUND_IN_SECONDS: f64 = 99.0;

/// Finds the queries that return the requests of the client's namespace.
pub(super) fn detect(
    client: &Client<'_>,
    queries: &Queries,
    range: TimeRange,
) -> Result<RequestQueries> {
    let range = TimeRange::ending(range.end, range.seconds().max(MIN_DETECTION_SECONDS));
    let requests = namespace_scope::scope(client, producer(client, queries, range)?, range)?;
    let timing = CounterTiming::probe(client, &requests.calls, range, !requests.counts_at_once)?;
    Ok(RequestQueries { timing, ..requests })
}

/// The first producer that has calls and their latency, or failing that, calls alone.
fn producer(client: &Client<'_>, queries: &Queries, range: TimeRange) -> Result<RequestQueries> {
    let candidates = queries.candidates();
    let mut without_latency = None;
    for requests in &candidates {
        let calls = client.coarse_range(&requests.calls, range)?;
        let is_served = |(labels, points): (&Labels, &Points)| {
            !requests.service(labels).is_empty() && points.values().any(|rate| *rate > 0.0)
        };
        if !calls.iter().any(is_served) {
            continue;
        }
        for query in requests.latency.iter().chain(&requests.native_latency) {
            let buckets = client.coarse_range(query, range)?;
            if let Some(labels) = buckets.keys().next() {
                let unit = requests.unit.or_else(|| Some(likely_unit(&buckets)));
                let (latency, is_native) =
                    (Some(query.clone()), labels.contains_key(native_histogram::MARK));
                return Ok(RequestQueries { unit, latency, is_native, ..requests.clone() });
            }
        }
        without_latency = without_latency.or(Some(requests.clone()));
    }
    without_latency.ok_or_else(|| {
        let tried = match candidates.as_slice() {
            [only] => format!("{} gave no series with the label {} (service_label chooses that label)", client.render(&only.calls, 60), only.service_label),
            _ => "tailfit needs the metrics of Istio, Linkerd, span metrics or Tempo's generator, or your own --queries".into(),
        };
        client.endpoint.error(format!("has no request metrics for the namespace {} {range}; {tried}", client.namespace))
    })
}

fn bound(labels: &Labels) -> Option<f64> {
    label(labels, "le").parse().ok().filter(|bound| *bound > 0.0)
}

fn likely_unit(buckets: &Series) -> Unit {
    let is_high = |bound: f64| bound.is_finite() && bound > MAX_BOUND_IN_SECONDS;
    if buckets.keys().filter_map(bound).any(is_high) { Unit::Milliseconds } else { Unit::Seconds }
}

impl RequestQueries {
    /// The service that a series belongs to. Empty if its labels name none.
    pub fn service(&self, labels: &Labels) -> String {
        let owner = |kind: &&str| {
            let name = labels.get(*kind)?;
            // Linkerd names a Rollout's pods by their ReplicaSet, which ends in a template's hash.
            let unhashed = name.rsplit_once('-').filter(|_| *kind == "replicaset");
            Some(unhashed.map_or(name.as_str(), |(stem, _)| stem))
        };
        let stated = labels.get(&self.service_label).map(String::as_str);
        let name = stated.or_else(|| self.owner_labels.iter().find_map(owner)).unwrap_or_default();
        self.service_of.get(name).map_or(name, String::as_str).into()
    }

    fn key(&self, labels: &Labels) -> (String, Option<String>) {
        (self.service(labels), labels.get(&self.route_label).cloned())
    }

    /// The query of calls without their routes, whose reply is far smaller.
    pub fn calls_by_service(&self) -> String {
        let labels = [&[self.service_label.as_str()], self.owner_labels].concat();
        // The user's own query may end in a comment.
        format!("sum by ({}) ({}\n)", labels.join(", "), self.calls)
    }

    pub fn by_service(&self, series: Series) -> BTreeMap<String, Points> {
        let mut rates: BTreeMap<String, Points> = BTreeMap::new();
        for (labels, points) in series {
            let sum = rates.entry(self.service(&labels)).or_default();
            points.into_iter().for_each(|(time, rate)| *sum.entry(time).or_default() += rate);
        }
        rates.remove("");
        rates
    }

    pub fn with_service_map(mut self, pairs: &[(String, String)]) -> Self {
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
    ) -> Result<BTreeMap<String, Points>> {
        let series = match &self.timing {
            None => client.range(&self.calls, range, step),
            Some(timing) => {
                // The server evaluates a subquery at every scrape, and holds all of that at once.
                let resolution = if timing.flush.is_some() { timing.scrape } else { step };
                client.range_with_subquery(&timing.step(&self.calls, step), range, step, resolution)
            }
        };
        Ok(self.by_service(series?))
    }

    /// `rates` may reach further back than `range`.
    pub fn period(
        &self,
        client: &Client<'_>,
        range: TimeRange,
        rates: &BTreeMap<String, Points>,
    ) -> Result<Period> {
        let mut routes = self.routes(client, range)?;
        routes.retain(|route| route.rps > Rps::ZERO);
        let ingress = self.ingress(client, range)?;
        Ok(Period { seconds: range.seconds(), rates: within(rates, range), routes, ingress })
    }

    /// What an ingress measured of each service that it calls.
    pub fn ingress(&self, client: &Client<'_>, range: TimeRange) -> Result<Vec<Route>> {
        Ok(ingress_routes(&client.coarse_range(&self.ingress, range)?))
    }

    /// The mean number of calls that each service held, by Little's law.
    pub fn open_calls(
        &self,
        client: &Client<'_>,
        range: TimeRange,
    ) -> Result<BTreeMap<String, f64>> {
        let Some((query, unit)) = self.span_time.as_ref().zip(self.unit) else {
            return Ok(BTreeMap::new());
        };
        let of_service = |(service, points): (String, Points)| {
            (service, unit.of(stats::mean(points.into_values())).seconds())
        };
        Ok(self.by_service(self.means(client, query, range)?).into_iter().map(of_service).collect())
    }

    fn means(&self, client: &Client<'_>, query: &str, range: TimeRange) -> Result<Series> {
        match &self.timing {
            Some(timing) => client.coarse_range(&timing.mean(query, coarse_window(range)), range),
            None => client.coarse_range(query, range),
        }
    }

    /// Every route that has a series, even an idle one.
    pub fn routes(&self, client: &Client<'_>, range: TimeRange) -> Result<Vec<Route>> {
        let ask = |query: &String| self.means(client, query, range);
        let optional = |query: &Option<String>| query.as_ref().map_or(Ok(Series::new()), ask);
        let (calls, errors) = (ask(&self.calls)?, optional(&self.errors)?);
        // The correction for flushes does not work on native histograms, and only their shares matter.
        let buckets = match &self.latency {
            Some(query) if self.is_native => client.coarse_range(query, range)?,
            query => optional(query)?,
        };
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
            let key = self.key(labels);
            routes.entry(key).and_modify(|(route, _)| route.failed_rps += mean(points));
        }
        let unit = self.unit.unwrap_or_else(|| likely_unit(&buckets));
        for (labels, points) in &buckets {
            let bucket = bound(labels).map(|bound| (unit.of(bound), mean(points)));
            routes.entry(self.key(labels)).and_modify(|(_, buckets)| buckets.extend(bucket));
        }
        routes.retain(|(service, _), _| !service.is_empty());
        let finish = |(route, buckets)| Route { latency: histogram(buckets), ..route };
        Ok(routes.into_values().map(finish).collect())
    }
}

/// One route for each service, from the rates of an ingress's buckets.
pub(super) fn ingress_routes(series: &Series) -> Vec<Route> {
    let times = series.values().flat_map(Points::keys).collect::<BTreeSet<_>>().len() as f64;
    let mut services: BTreeMap<&str, Vec<(Millis, Rps)>> = BTreeMap::new();
    for (labels, points) in series {
        let rate = Rps(points.values().sum::<f64>() / times);
        let bucket = bound(labels).map(|bound| (Unit::Seconds.of(bound), rate));
        services.entry(label(labels, "service")).or_default().extend(bucket);
    }
    let route = |(service, buckets): (&str, Vec<(Millis, Rps)>)| Route {
        service: service.into(),
        rps: buckets.iter().map(|it| it.1).fold(Rps::ZERO, Rps::max),
        latency: histogram(buckets),
        ..Route::default()
    };
    services.into_iter().map(route).filter(|it| !it.latency.0.is_empty()).collect()
}

/// Each service's rates from the start of `range`.
pub(super) fn within(
    rates: &BTreeMap<String, Points>,
    range: TimeRange,
) -> BTreeMap<String, Vec<Rps>> {
    let of_service = |(service, points): (&String, &Points)| {
        let points = points.range(range.start.as_second() + 1..);
        (service.clone(), points.map(|(_, rate)| Rps(*rate)).collect())
    };
    rates.iter().map(of_service).collect()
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
