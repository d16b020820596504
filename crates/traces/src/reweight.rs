//! Weights traces so that they agree with metrics, which see every request.

use std::collections::BTreeMap;

use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_core::{Histogram, Millis, Percentile, Period, Route, Rps, Warning, stats};

use crate::routes;

/// A latency range with fewer traces merges with the next, so that no trace gets too much weight.
const LEAST_IN_STRATUM: usize = 5;
/// Latencies this many times apart are in different units, whatever the sampler kept.
const OTHER_UNIT: f64 = 200.0;
const NOTABLE_SHARE: f64 = 0.02;
/// If fewer of a route's calls are roots, its histogram mostly shows calls from other services.
const MOSTLY_ROOTS: f64 = 0.9;

/// A span with which a service begins to serve a call.
pub(crate) struct Entry<'a> {
    pub service: &'a str,
    pub operation: &'a str,
    pub duration: Millis,
    /// The position of its request.
    pub request: usize,
    /// Whether a call came over the network, which is all that a mesh counts.
    pub is_call: bool,
}

/// An entry that metrics count. A request's first is its root, even behind an uncounted gateway.
struct Counted<'a> {
    operation: &'a str,
    duration: Millis,
    request: usize,
    is_root: bool,
}

/// One service's metrics, keyed by the route's name in traces. `None` holds the routes with no such
/// name.
type ByRoute<'a> = BTreeMap<Option<String>, Vec<&'a Route>>;

/// Turns each request's weight into the requests a second that it stands for. False, with nothing
/// changed, if the metrics count none of the requests. A request's `entries` are in order of time.
pub(crate) fn apply(
    weights: &mut [f64],
    entries: &[Entry<'_>],
    measured: &Period,
    warnings: &mut Vec<Warning>,
) -> bool {
    let mut by_service: BTreeMap<&str, (Vec<&Route>, Vec<Counted<'_>>)> = BTreeMap::new();
    let mut has_root = vec![false; weights.len()];
    for &Entry { service, operation, duration, request, is_call } in entries {
        let (routes, counted) =
            by_service.entry(service).or_insert_with(|| (routes_of(service, measured), Vec::new()));
        if routes.iter().any(|route| is_call || route.route.is_some()) {
            let is_root = !std::mem::replace(&mut has_root[request], true);
            counted.push(Counted { operation, duration, request, is_root });
        }
    }
    let mut rates: Vec<Option<f64>> = vec![None; weights.len()];
    let mut untraced = Vec::new();
    for (service, (own, entries)) in by_service {
        let total: Rps = own.iter().map(|route| route.rps).sum();
        let by_route = by_route(own, &entries);
        let mut groups: BTreeMap<Option<String>, Vec<&Counted<'_>>> = BTreeMap::new();
        for entry in &entries {
            let name = Some(entry.operation.to_owned());
            let key = if by_route.contains_key(&name) { name } else { None };
            groups.entry(key).or_default().push(entry);
        }
        for (key, routes) in &by_route {
            match groups.get(key) {
                Some(group) => weigh_group(group, routes, weights, &mut rates, warnings),
                None if entries.iter().any(|entry| entry.is_root) => {
                    let notable = routes.iter().filter(|route| route.rps > total * NOTABLE_SHARE);
                    let names = notable.filter_map(|it| it.route.as_ref());
                    untraced.extend(names.map(|name| format!("{service} {name}")));
                }
                None => {}
            }
        }
    }
    if !untraced.is_empty() {
        let message = format!(
            "The metrics count calls to {}, but no trace has such a call. They count as load on that service, but not on the services that it may call.",
            listed(untraced)
        );
        warnings.push(Warning::new("routes-untraced", message));
    }
    let known =
        || weights.iter().zip(&rates).filter_map(|(weight, rate)| Some((*weight, (*rate)?)));
    let (before, after) = known().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    if after <= 0.0 {
        return false;
    }
    // Requests that no metric counts are taken to have been sampled like the rest.
    for (weight, rate) in weights.iter_mut().zip(rates) {
        *weight = rate.unwrap_or(*weight * after / before);
    }
    true
}

/// The routes of the service that metrics know by this name.
pub fn routes_of<'a>(service: &str, measured: &'a Period) -> Vec<&'a Route> {
    let mut names: Vec<&str> = measured.routes.iter().map(|it| it.service.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    let name = best_match(service, names.iter().copied().enumerate()).map(|at| names[at]);
    let is_own = |it: &&Route| Some(it.service.as_str()) == name && it.rps > Rps::ZERO;
    measured.routes.iter().filter(is_own).collect()
}

/// The name that traces would give a route of the metrics.
pub fn traced_name(route: &Route) -> Option<String> {
    route.route.as_deref().map(routes::template)
}

fn by_route<'a>(own: Vec<&'a Route>, entries: &[Counted<'_>]) -> ByRoute<'a> {
    let traced: std::collections::BTreeSet<&str> = entries.iter().map(|it| it.operation).collect();
    let mut by_route = ByRoute::new();
    for route in own {
        let name = traced_name(route).filter(|name| traced.contains(name.as_str()));
        if name.is_some() || !route.route.as_deref().is_some_and(routes::is_probe) {
            by_route.entry(name).or_default().push(route);
        }
    }
    by_route
}

fn weigh_group(
    group: &[&Counted<'_>],
    routes: &[&Route],
    weights: &[f64],
    rates: &mut [Option<f64>],
    warnings: &mut Vec<Warning>,
) {
    let weigh =
        |entries: &[&Counted<'_>]| entries.iter().map(|it| weights[it.request]).sum::<f64>();
    let mut roots: Vec<&Counted<'_>> = group.iter().copied().filter(|it| it.is_root).collect();
    roots.sort_by(|a, b| a.duration.0.total_cmp(&b.duration.0));
    let root_share = weigh(&roots) / weigh(group);
    let rate = routes.iter().map(|route| route.rps.0).sum::<f64>() * root_share;
    let mut histogram = Histogram::pooled(routes.iter().copied());
    if root_share < MOSTLY_ROOTS {
        histogram.0.clear();
    } else if let Some(warning) = other_unit(&routes[0].service, &roots, &histogram) {
        warnings.extend(Some(warning).filter(|new| warnings.iter().all(|it| it.code != new.code)));
        histogram.0.clear();
    }
    for (stratum, share) in strata(&roots, &histogram) {
        let scale = rate * share / weigh(stratum);
        stratum.iter().for_each(|root| rates[root.request] = Some(weights[root.request] * scale));
    }
}

fn other_unit(service: &str, roots: &[&Counted<'_>], histogram: &Histogram) -> Option<Warning> {
    let mut durations: Vec<f64> = roots.iter().map(|root| root.duration.0).collect();
    let traced = Millis(stats::quantile(&mut durations, Percentile::P95.fraction())?);
    let measured = histogram.percentile(Percentile::P95)?;
    // The first bucket reaches down to zero, so a percentile in it says little.
    let is_far = measured > traced * OTHER_UNIT && measured > histogram.0.first()?.0
        || traced > measured * OTHER_UNIT;
    let message = format!(
        "The p95 of {service} is {measured} in the metrics, but {traced} in the traces. The histogram's unit is probably wrong, so the histogram is not used. Set latency_unit in --queries."
    );
    is_far.then(|| Warning::new("latency-unit", message))
}

/// Runs of `sorted` between bucket bounds, each with the share of all requests that it stands for.
fn strata<'a, 'b>(
    sorted: &'a [&'a Counted<'b>],
    histogram: &Histogram,
) -> Vec<(&'a [&'a Counted<'b>], f64)> {
    let (mut strata, mut from, mut below) = (Vec::new(), 0, 0.0);
    for &(bound, share) in &histogram.0 {
        let to = sorted.partition_point(|root| root.duration <= bound);
        let has_enough = to - from >= LEAST_IN_STRATUM && sorted.len() - to >= LEAST_IN_STRATUM;
        // A range that has traces must not get a share of zero.
        if has_enough && share > below && share < 1.0 {
            strata.push((&sorted[from..to], share - below));
            (from, below) = (to, share);
        }
    }
    strata.push((&sorted[from..], 1.0 - below));
    strata
}
