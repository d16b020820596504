//! Groups requests into APIs, by route or else by the shape of their calls.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::{Api, Request, Service, ServiceId, Step, Visit, hash};

use crate::routes;

/// Limits for each root service. Rarer routes and shapes are pooled.
const MAX_ROUTES: usize = 100;
const MAX_SHAPES: usize = 12;

/// A request before it has an API.
pub(crate) struct Recorded {
    pub root: Visit,
    /// How many real requests it stands for.
    pub weight: f64,
    pub background: bool,
    pub self_started: bool,
}

/// The APIs, busiest first, with background load last.
pub(crate) fn group(requests: Vec<Recorded>, services: &[Service]) -> Vec<Api> {
    let front_door: f64 = requests.iter().filter(|r| !r.background).map(|r| r.weight).sum();
    let mut by_root: BTreeMap<(bool, bool, ServiceId), Vec<Recorded>> = BTreeMap::new();
    for request in requests {
        let key = (request.background, request.self_started, request.root.service);
        by_root.entry(key).or_default().push(request);
    }
    let mut apis: Vec<Api> = Vec::new();
    for ((background, self_started, service), requests) in by_root {
        let mut by_label: BTreeMap<String, Vec<Recorded>> = BTreeMap::new();
        for (label, request) in labels(&requests, services).into_iter().zip(requests) {
            by_label.entry(label).or_default().push(request);
        }
        for (label, requests) in by_label {
            let total: f64 = requests.iter().map(|request| request.weight).sum();
            let share_of_api = |r: Recorded| Request { weight: r.weight / total, root: r.root };
            let mut name = format!("{} {label}", services[service].name);
            // One route may serve both users and probes.
            while apis.iter().any(|api| api.name == name) {
                name += " (background)";
            }
            apis.push(Api {
                name,
                self_started,
                share: total / front_door,
                background,
                requests: requests.into_iter().map(share_of_api).collect(),
            });
        }
    }
    apis.sort_by(|a, b| a.background.cmp(&b.background).then(b.share.total_cmp(&a.share)));
    apis
}

/// What follows the service in the name of each request's API.
fn labels(requests: &[Recorded], services: &[Service]) -> Vec<String> {
    let operations = || requests.iter().map(|request| &*request.root.operation);
    let route_of = routes::fold_varied(&counts(operations()));
    let routes: Vec<&str> = operations().map(|name| route_of[name].as_str()).collect();
    if routes.iter().any(|route| *route != routes[0]) {
        let common = commonest(routes.iter().copied(), MAX_ROUTES);
        let label =
            |route: &&str| if common.contains(route) { route } else { "(other)" }.to_owned();
        return routes.iter().map(label).collect();
    }
    let shapes: Vec<Option<u64>> = requests.iter().map(|r| shape(&r.root, services)).collect();
    let common = commonest(shapes.iter().flatten().copied(), MAX_SHAPES);
    let label = |shape: &Option<u64>| match shape.or(common.first().copied()) {
        Some(shape) if !common.contains(&shape) => format!("{}#other", routes[0]),
        Some(shape) if common.len() > 1 => format!("{}#{:06x}", routes[0], shape >> 40),
        _ => routes[0].to_owned(),
    };
    shapes.iter().map(label).collect()
}

/// A hash of the distinct operations that the root calls. It depends on no other request, so a
/// name stays the same from one recording to the next. `None` if a lost span hides the shape.
fn shape(root: &Visit, services: &[Service]) -> Option<u64> {
    let mut calls = BTreeSet::new();
    let mut damaged = false;
    root.own_steps(&mut |step| {
        damaged |= matches!(step, Step::Detached(detached) if detached.orphan);
        calls.extend(step.callee().map(|to| (&services[to.service].name, &*to.operation)));
    });
    let parts = calls.into_iter().flat_map(|(service, operation)| [service.as_str(), operation]);
    (!damaged).then(|| parts.fold(hash::mix(0, 0), |key, part| hash::mix(key, hash::text(part))))
}

fn counts<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn commonest<T: Ord>(items: impl Iterator<Item = T>, most: usize) -> Vec<T> {
    let mut ranked: Vec<(T, usize)> = counts(items).into_iter().collect();
    ranked.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    ranked.into_iter().take(most).map(|(item, _)| item).collect()
}
