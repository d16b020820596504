//! Maps the traces' APIs to the routes that metrics count, to read each API's rate and each objective's tail.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tailfit_core::control::{SCRAPE, Tail};
use tailfit_core::naming::best_match;
use tailfit_core::{App, Histogram, Millis, Objective, Percentile, Period, Route, Rps};
use tailfit_pipeline::control::{at_ingress, routes_without_probes};
use tailfit_traces::traced_name;

/// Where each API shows in the metrics.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RouteMapping {
    entry: String,
    apis: Vec<ApiRoute>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct ApiRoute {
    service: String,
    /// With none, all routes of the service that no other API names.
    route: Option<String>,
    /// The API's requests for each that the metrics count.
    factor: f64,
}

pub(crate) fn total(routes: &[&Route]) -> Rps {
    routes.iter().map(|it| it.rps).sum()
}

pub(crate) fn failed_share(routes: &[&Route]) -> f64 {
    routes.iter().map(|it| it.failed_rps).sum::<Rps>() / total(routes).max(Rps(1e-9))
}

/// Whether the metrics have any series for `service`. Having none is not a load of zero.
pub(crate) fn has_series(service: &str, period: &Period) -> bool {
    best_match(service, counted_services(period).iter().copied().enumerate()).is_some()
}

pub(crate) fn counted_services(period: &Period) -> BTreeSet<&str> {
    period.routes.iter().map(|it| it.service.as_str()).collect()
}

impl RouteMapping {
    /// `period` is the time in which the front door of `app` had `rate`.
    pub fn new(app: &App, entry: &str, period: &Period, rate: Rps) -> Self {
        let api_route = |api: &tailfit_core::Api| {
            let root = api.requests.first().map_or(entry, |it| &app.services[it.root.service].name);
            let service = if routes_without_probes(root, period).is_empty() { entry } else { root };
            let route = api.name.strip_prefix(root).map(str::trim);
            let counted = routes_without_probes(service, period);
            let is_counted =
                |route: &&str| counted.iter().any(|it| traced_name(it).as_deref() == Some(route));
            let route = route.filter(is_counted).map(Into::into);
            ApiRoute { service: service.into(), route, factor: 1.0 }
        };
        let mut mapping =
            Self { entry: entry.into(), apis: app.apis.iter().map(api_route).collect() };
        for (at, api) in app.apis.iter().enumerate() {
            let counted = total(&mapping.routes(at, period));
            mapping.apis[at].factor =
                if counted > Rps::ZERO { rate * api.share / counted } else { 0.0 };
        }
        mapping
    }

    pub fn len(&self) -> usize {
        self.apis.len()
    }

    fn routes<'a>(&self, api: usize, period: &'a Period) -> Vec<&'a Route> {
        let ApiRoute { service, route: wanted, .. } = &self.apis[api];
        let is_named = |name: &String| {
            self.apis.iter().any(|it| it.service == *service && it.route.as_ref() == Some(name))
        };
        let mut routes = routes_without_probes(service, period);
        routes.retain(|route| traced_name(route).filter(is_named) == *wanted);
        routes
    }

    pub fn rates(&self, period: &Period) -> Vec<Rps> {
        let apis = self.apis.iter().enumerate();
        apis.map(|(at, it)| total(&self.routes(at, period)) * it.factor).collect()
    }

    pub fn failed_share(&self, period: &Period) -> f64 {
        failed_share(&routes_without_probes(&self.entry, period))
    }

    /// `None` where nothing was timed, or the metrics mix the objective's requests with others.
    pub fn tail(&self, app: &App, objective: &Objective, period: &Period) -> Option<Tail> {
        let routes = match objective.target.api {
            Some(_) => {
                let scope = objective.target.scope(app).ok()?.0;
                let api = scope.iter().position(|it| *it)?;
                let ApiRoute { service, route, .. } = &self.apis[api];
                let mut others = app.apis.iter().zip(&self.apis).zip(&scope);
                // A mesh counts no routes, so all APIs of the service are in one histogram.
                let is_mixed = route.is_none()
                    && others.any(|((api, api_route), is_covered)| {
                        !is_covered && !api.background && api_route.service == *service
                    });
                if is_mixed {
                    return None;
                }
                self.routes(api, period)
            }
            None => return overall_tail(&self.entry, period, objective),
        };
        tail(&routes, objective)
    }
}

/// The tail of all requests to `entry`. An ingress also sees the wait before a span starts, so its
/// histogram counts if it shows more slow requests.
pub(crate) fn overall_tail(entry: &str, period: &Period, objective: &Objective) -> Option<Tail> {
    let routes = routes_without_probes(entry, period);
    let own = tail(&routes, objective)?;
    let of_ingress = at_ingress(&[entry], period, total(&routes)).filter(|it| {
        // Its buckets are wide, so only a miss that their bounds show is believed.
        Histogram::pooled(it.iter().copied()).bucket_of(objective.target.percentile).0
            >= objective.limit
    });
    let of_ingress = of_ingress.and_then(|it| tail(&it, objective));
    Some(of_ingress.filter(|it| it.too_slow > own.too_slow).unwrap_or(own))
}

/// Nothing says how long the failed requests took, so they are assumed to be among the fast ones.
fn tail(routes: &[&Route], objective: &Objective) -> Option<Tail> {
    let histogram = Histogram::pooled(routes.iter().copied());
    let (longest, _) = *histogram.0.last()?;
    let failed = routes.iter().map(|it| it.failed_rps).sum::<Rps>() / total(routes);
    let slow = (1.0 - histogram.share_within(objective.limit) + failed).clamp(0.0, 1.0);
    let rank = Percentile::try_from(100.0 * (objective.target.percentile.fraction() + failed)).ok();
    let latency =
        rank.map_or(Millis(f64::INFINITY), |rank| histogram.percentile(rank).unwrap_or(longest));
    // The windows of two readings overlap, so only the time since the last reading is counted.
    let requests = total(routes).0 * SCRAPE.seconds();
    Some(Tail { requests, too_slow: requests * slow, latency })
}

#[cfg(test)]
mod tests {
    use tailfit_core::{Api, Service, Visit};

    use super::*;

    /// The latency that `objective` is judged on, with these APIs and these routes of the metrics.
    fn judged(objective: &str, apis: &[&str], routes: &[(Option<&str>, f64)]) -> Option<Millis> {
        let api = |name: &&str| {
            let root = Visit { service: 0, operation: (*name).into(), steps: Vec::new() };
            Api::uniform(format!("web {name}"), 1.0 / apis.len() as f64, vec![root])
        };
        let app = App::new(vec![Service::named("web")], apis.iter().map(api).collect());
        let route = |(route, latency): &(Option<&str>, f64)| Route {
            service: "web".into(),
            route: route.map(Into::into),
            rps: Rps(50.0),
            failed_rps: Rps::ZERO,
            latency: Histogram(vec![(Millis(*latency), 0.95), (Millis(2.0 * latency), 1.0)]),
        };
        let period = Period { routes: routes.iter().map(route).collect(), ..Period::default() };
        let mapping = RouteMapping::new(&app, "web", &period, Rps(100.0));
        let tail = mapping.tail(&app, &objective.parse().unwrap(), &period);
        tail.map(|it| Millis(it.latency.0.round()))
    }

    #[test]
    fn an_objective_for_one_api_is_judged_on_that_api_alone() {
        let (both, mesh) = (["/browse", "/checkout"], [(None, 40.0)]);
        let by_route = [(Some("/browse"), 40.0), (Some("/checkout"), 900.0)];
        assert_eq!(judged("/checkout:p95=1s", &both, &by_route), Some(Millis(900.0)));
        assert_eq!(judged("/checkout:p95=1s", &both, &mesh), None);
        assert_eq!(judged("p95=1s", &both, &mesh), Some(Millis(40.0)));
        assert_eq!(judged("/checkout:p95=1s", &["/checkout"], &mesh), Some(Millis(40.0)));
    }
}
