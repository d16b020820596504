//! GRAF's search-space reduction: the range of CPU in which each service is worth sampling.

use tailfit_core::{
    Allocation, Api, App, Cores, Millis, Objective, Pods, Request, Rps, ServiceId, ServiceLoad,
    stats,
};
use tailfit_twin::{CompiledApp, Settings, Twin};

use crate::model::PodDelay;
use crate::system::{least_enough, time_for};
use crate::{Limits, System};

const SEARCH_STEPS: usize = 7;
/// Each service takes tens of simulations, so a larger graph's bounds come from the closed form.
const MOST_SIMULATED: usize = 30;
const TAIL_OVER_MEAN: f64 = 4.0;
/// Enough calls for a rough percentile.
const CALLS: f64 = 2500.0;
const LEAST_TIME: Millis = Millis::from_seconds(10.0);
/// A service's own latency has started to rise once it is up by this share of itself, plus the next.
const RISE_OF_OWN: f64 = 0.1;
/// A share of the objective. It keeps a 1 ms service from asking for cores to save 0.1 ms.
const RISE_OF_OBJECTIVE: f64 = 0.01;

/// The least and the most CPU in all for one service, with every other service's CPU ample.
pub(super) fn find(
    system: &System,
    service: ServiceId,
    limits: &Limits,
    objective: &Objective,
    rate: Rps,
    seed: u64,
) -> [Cores; 2] {
    let own_latency: Box<dyn Fn(Cores) -> Millis> = match system.limits.len() > MOST_SIMULATED {
        true => Box::new(|total| estimated(system, service, limits.round_up(total), rate)),
        false => Box::new(simulated(system, service, limits, objective, rate, seed)),
    };
    let load = system.load(service, rate);
    let ample = system.ample_cpu(service, rate, limits);
    let keeps_up = |total: Cores| {
        system.used(service, rate, limits.spread(total).0) <= total * limits.max_utilization
    };
    let stable = least_enough(load, [limits.least().max(load), ample], 20, keeps_up);
    let at_best = own_latency(ample);
    let risen = at_best * (1.0 + RISE_OF_OWN) + objective.limit * RISE_OF_OBJECTIVE;
    let upper =
        least_enough(load, [stable, ample], SEARCH_STEPS, |total| own_latency(total) <= risen);
    // A consumer, or a service of another API, may be slower than the objective at its best.
    let too_slow = objective.limit.max(at_best * 1.5);
    let is_fast_enough = |total| own_latency(total) <= too_slow;
    [least_enough(load, [stable, upper], SEARCH_STEPS, is_fast_enough), upper]
}

/// A percentile of the service's own latency on the twin, given its CPU in all.
fn simulated(
    system: &System,
    service: ServiceId,
    limits: &Limits,
    objective: &Objective,
    rate: Rps,
    seed: u64,
) -> impl Fn(Cores) -> Millis {
    let compiled_app = CompiledApp::new(&requests_through(&system.app, service));
    let duration = time_for(CALLS, system.calls(service, rate)).max(LEAST_TIME);
    move |total: Cores| {
        let mut allocation = Allocation(vec![None; system.limits.len()]);
        allocation.0[service] = Some(limits.round_up(total));
        let settings = Settings { watched: Some(service), ..Settings::seeded(seed) };
        let mut twin = Twin::new(&compiled_app, &system.with_ceilings(&allocation), settings);
        twin.set_load(rate);
        twin.advance_to(duration.nanos());
        twin.drain();
        let mut visits: Vec<f64> = twin.take_watched_visits().iter().map(|time| time.0).collect();
        Millis(stats::quantile(&mut visits, objective.target.percentile.fraction()).unwrap_or(0.0))
    }
}

/// Like [`simulated`], but from the closed form.
fn estimated(system: &System, service: ServiceId, pods: Pods, rate: Rps) -> Millis {
    let profile = &system.profile.services[service];
    let load = ServiceLoad::new(system.calls(service, rate), pods);
    profile.burst + PodDelay::of_call(profile, &load) * TAIL_OVER_MEAN
}

/// The application without the requests that never reach `service`.
fn requests_through(app: &App, service: ServiceId) -> App {
    let reaches = |request: &&Request| {
        let mut found = false;
        request.root.walk(&mut |visit| found |= visit.service == service);
        found
    };
    let narrowed = |api: &Api| {
        let requests: Vec<Request> = api.requests.iter().filter(reaches).cloned().collect();
        let kept: f64 = requests.iter().map(|request| request.weight).sum();
        let (name, share) = (api.name.clone(), api.share * kept);
        (kept > 0.0).then_some(Api { name, share, requests, ..*api })
    };
    let apis = app.apis.iter().filter_map(narrowed).collect();
    App { services: app.services.clone(), apis, nodes: app.nodes }
}
