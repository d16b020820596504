//! The latency that metrics measured where users' requests begin.

use std::collections::BTreeMap;

use tailfit_core::naming::is_match;
use tailfit_core::{App, Histogram, Period, Route, Rps, Scope};
use tailfit_traces::{routes_of, traced_name};

/// An ingress that counts this many times more or fewer requests is timing other ones, such as
/// static files or a part of the routes.
const OTHER_REQUESTS: f64 = 1.3;

/// The metrics of the routes at which users' requests begin, each at the rate of those requests.
/// Behind a gateway that metrics do not count, they begin at the first service that is counted.
pub fn as_served(app: &App, period: &Period, rate: Rps, scope: &Scope) -> Vec<Route> {
    let counted: Vec<Vec<&Route>> =
        app.services.iter().map(|it| routes_of(&it.name, period)).collect();
    let mut shares: BTreeMap<(usize, &str), f64> = BTreeMap::new();
    for (weight, root) in app.trees_in(scope) {
        let mut first = None;
        root.walk(&mut |it| first = first.or((!counted[it.service].is_empty()).then_some(it)));
        if let Some(first) = first {
            *shares.entry((first.service, &first.operation)).or_default() += weight;
        }
    }
    let route = |((service, operation), share): ((usize, &str), f64)| {
        let all = counted[service].iter().copied();
        let named: Vec<&Route> =
            all.clone().filter(|it| traced_name(it).as_deref() == Some(operation)).collect();
        let route = (!named.is_empty()).then(|| operation.to_owned());
        let latency =
            if named.is_empty() { Histogram::pooled(all) } else { Histogram::pooled(named) };
        Route { route, rps: rate * share, latency, ..Route::default() }
    };
    shares.into_iter().map(route).collect()
}

/// What an ingress measured of the calls to `entries`, if those are the `rate` of requests that
/// the services themselves counted.
pub fn at_ingress<'a>(entries: &[&str], period: &'a Period, rate: Rps) -> Option<Vec<&'a Route>> {
    let is_entry = |it: &&Route| entries.iter().any(|name| is_match(name, it.service.as_str()));
    let routes: Vec<&Route> = period.ingress.iter().filter(is_entry).collect();
    let counted: Rps = routes.iter().map(|it| it.rps).sum();
    (counted > Rps::ZERO && counted.max(rate) <= counted.min(rate) * OTHER_REQUESTS)
        .then_some(routes)
}
