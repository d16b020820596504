//! The summary of an application that the queueing estimate needs. It is stored with a model.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tailfit_core::{Api, App, Cores, Millis, Nodes, Pods, ServiceId, Step, Visit, Work};
use tailfit_traces::{Edge, edges};
use tailfit_twin::TIME_SLICE;

/// Where an API's requests are cut into strata by latency: finer towards the tail.
const CUTS: [f64; 10] = [0.3, 0.5, 0.7, 0.83, 0.91, 0.955, 0.98, 0.992, 0.997, 1.0];
/// Keeps the ratios of a service that uses no CPU finite.
const LEAST_CPU: Millis = Millis(1e-6);

/// Services, edges and kinds of request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub services: Vec<ServiceProfile>,
    /// A caller, a callee, and the caller's share of the callee's calls.
    pub edges: Vec<(ServiceId, ServiceId, f32)>,
    pub apis: Vec<ApiProfile>,
}

/// How a service's CPU demand arrives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ServiceProfile {
    pub name: String,
    /// Calls for each front-door request.
    pub visits: f64,
    /// The mean CPU time of a call.
    pub cpu: Millis,
    /// The mean CPU time of a call, with each call weighted by its CPU time.
    pub burst: Millis,
    /// The CPU time of the same request's other calls, which come at about the same time.
    pub echo: Millis,
    /// `burst`, for time slices rather than calls.
    pub slice: Millis,
    /// How often a call must get its turn on the CPU.
    pub turns: f64,
    pub idle: Cores,
    pub max_pod_cpu: Option<Cores>,
    /// `None` if a pod holds any number of calls, and in every file of the first release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slots: Option<SlotProfile>,
    /// Today's pods, if their sizes count on bursting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burstable: Option<Pods>,
    /// The cores up to which a burst is counted, if that is more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burst_cores: Option<Cores>,
    /// `None` if its nodes always have a free core.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contention: Option<Contention>,
}

/// How the neighbours on a pod's node hold up its calls.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Contention {
    /// The chance that a call finds no free core, and the mean time until there is one.
    pub chance: f64,
    pub length: Millis,
    /// The node's CPU, and what the neighbours request of it.
    pub node: Cores,
    pub taken: Cores,
}

impl Contention {
    fn of(nodes: Nodes) -> Self {
        let (chance, length) = (nodes.all_busy(), nodes.busy_time());
        Self { chance, length, node: nodes.size(), taken: nodes.taken() }
    }
}

/// How a service's calls hold its pods' slots.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SlotProfile {
    /// The slots of one pod.
    pub count: u32,
    /// The mean time for which a call holds one, with ample CPU.
    pub held: Millis,
    /// The mean square of that time, divided by the square of its mean.
    pub spread: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ApiProfile {
    pub name: String,
    pub background: bool,
    pub strata: Vec<Stratum>,
}

/// Requests of one API that take about equally long with ample CPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stratum {
    /// Arrivals for each front-door request.
    pub weight: f64,
    pub latency: Millis,
    pub deviation: Millis,
    pub exposures: Vec<Exposure>,
}

/// How many turns on one service's CPU a request waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Exposure {
    pub service: ServiceId,
    /// With parallel lanes averaged, since their usual delays overlap.
    pub serial: f64,
    /// With every lane counted, since a long delay in any holds up the rest.
    pub any: f64,
}

impl Profile {
    pub fn new(app: &App) -> Self {
        let visits = app.visits();
        let edge = |it: Edge| (it.from, it.to, (it.calls / visits[it.to]) as f32);
        Self {
            services: service_profiles(app),
            edges: edges(app).into_iter().map(edge).collect(),
            apis: app.apis.iter().map(api_profile).collect(),
        }
    }

    /// Whether every service that it refers to exists. In a damaged file, one may not.
    pub fn is_consistent(&self) -> bool {
        let exposures = self.apis.iter().flat_map(|api| &api.strata).flat_map(|s| &s.exposures);
        let ends = self.edges.iter().flat_map(|(from, to, _)| [*from, *to]);
        exposures.map(|exposure| exposure.service).chain(ends).all(|id| id < self.services.len())
    }

    /// Whether any user ever waits for the service.
    pub fn is_awaited(&self, service: ServiceId) -> bool {
        let strata = self.apis.iter().filter(|api| !api.background).flat_map(|api| &api.strata);
        strata.flat_map(|stratum| &stratum.exposures).any(|exposure| exposure.service == service)
    }
}

fn turns(work: &Work) -> f64 {
    if work.total_cpu() > Millis::ZERO { (work.cpu / TIME_SLICE).ceil().max(1.0) } else { 0.0 }
}

fn service_profiles(app: &App) -> Vec<ServiceProfile> {
    let (visits, cpu) = (app.visits(), app.cpu_per_request());
    let call_squares = app.per_request(|visit| visit.cpu().0.powi(2));
    let all_turns = app.per_request(|visit| visit.sum_work(turns));
    let slice_square = |work: &Work| work.total_cpu().0.powi(2) / turns(work).max(1.0);
    let slice_squares = app.per_request(|visit| visit.sum_work(slice_square));
    let has_slots = |visit: &Visit| app.services[visit.service].runtime.slots.is_some();
    let hold = |visit: &Visit| if has_slots(visit) { visit.latency().0 } else { 0.0 };
    let (holds, hold_squares) = (app.per_request(hold), app.per_request(|it| hold(it).powi(2)));
    let mut request_squares = vec![0.0; app.services.len()];
    for (weight, root) in app.trees() {
        let mut totals: BTreeMap<ServiceId, f64> = BTreeMap::new();
        root.walk(&mut |visit| *totals.entry(visit.service).or_default() += visit.cpu().0);
        totals
            .into_iter()
            .for_each(|(service, total)| request_squares[service] += weight * total * total);
    }
    let profile = |(id, service): (usize, &tailfit_core::Service)| {
        let per_cpu = |squares: f64| Millis(squares / cpu[id].max(LEAST_CPU).0).max(LEAST_CPU);
        ServiceProfile {
            name: service.name.clone(),
            visits: visits[id],
            cpu: (cpu[id] / visits[id]).max(LEAST_CPU),
            burst: per_cpu(call_squares[id]),
            echo: per_cpu(request_squares[id] - call_squares[id]),
            slice: per_cpu(slice_squares[id]),
            turns: (all_turns[id] / visits[id]).max(1.0),
            idle: service.idle,
            burstable: service.burstable,
            burst_cores: service.burst_cores,
            contention: app.nodes.map(Contention::of),
            max_pod_cpu: service.usable_cores(),
            slots: service.runtime.slots.map(|count| {
                let held = Millis(holds[id] / visits[id]).max(LEAST_CPU);
                SlotProfile { count, held, spread: hold_squares[id] / visits[id] / held.0.powi(2) }
            }),
        }
    };
    app.services.iter().enumerate().map(profile).collect()
}

fn api_profile(api: &Api) -> ApiProfile {
    let mut requests: Vec<_> =
        api.requests.iter().map(|r| (r.root.latency(), r.weight, &r.root)).collect();
    requests.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
    let mut groups = vec![Vec::new(); CUTS.len()];
    let mut faster = 0.0;
    for request in requests {
        let middle = faster + request.1 / 2.0;
        groups[CUTS.partition_point(|cut| *cut < middle).min(CUTS.len() - 1)].push(request);
        faster += request.1;
    }
    let strata =
        groups.iter().filter(|group| !group.is_empty()).map(|group| stratum(group, api.share));
    ApiProfile { name: api.name.clone(), background: api.background, strata: strata.collect() }
}

fn stratum(requests: &[(Millis, f64, &Visit)], api_share: f64) -> Stratum {
    let total: f64 = requests.iter().map(|(_, weight, _)| weight).sum();
    let mean = |measure: &dyn Fn(Millis) -> f64| -> f64 {
        requests.iter().map(|(latency, weight, _)| measure(*latency) * weight / total).sum()
    };
    let latency = mean(&|latency| latency.0);
    let mut exposures = BTreeMap::new();
    for (_, weight, root) in requests {
        expose(root.service, &root.steps, [weight / total; 2], &mut exposures);
    }
    Stratum {
        weight: total * api_share,
        latency: Millis(latency),
        deviation: Millis(mean(&|other| (other.0 - latency).powi(2)).sqrt()),
        exposures: exposures.into_values().filter(|exposure| exposure.any > 0.0).collect(),
    }
}

fn expose(
    service: ServiceId,
    steps: &[Step],
    [serial, any]: [f64; 2],
    sums: &mut BTreeMap<ServiceId, Exposure>,
) {
    for step in steps {
        match step {
            Step::Work(work) => {
                let sum =
                    sums.entry(service).or_insert(Exposure { service, ..Exposure::default() });
                sum.serial += serial * turns(work);
                sum.any += any * turns(work);
            }
            Step::Call(call) => expose(call.visit.service, &call.visit.steps, [serial, any], sums),
            Step::Parallel(lanes) => {
                let total: Millis = lanes.iter().map(|lane| Step::latency(lane)).sum();
                for lane in lanes {
                    let share = Step::latency(lane) / total.max(LEAST_CPU);
                    expose(service, lane, [serial * share, any], sums);
                }
            }
            Step::Detached(_) => {}
        }
    }
}
