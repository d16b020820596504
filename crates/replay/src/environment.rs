//! The simulated cluster's true costs, and the faults that a scenario injects.

use tailfit_core::{Api, App, Cores, Millis, Nodes, Rps, ServiceId, hash};
use tailfit_services::System;
use tailfit_twin::{Balancing, Cluster, CompiledApp, Fault, Settings};

use crate::{Load, ReplayError, Scenario, Stretch, mismatch};

const RELEASE_COST: f64 = 1.5;
const NEIGHBOUR: Cores = Cores(0.5);
const UNREADY: Millis = Millis::from_seconds(30.0);
const OUTAGE_SHARE: f64 = 0.2;
/// The costliest API's rate is multiplied by this. All rates are then scaled so that the total stays the
/// same.
const MIX_FACTOR: f64 = 4.0;
/// In each cycle, calls cost more for this many seconds at its end, by a factor in this range.
const SWING_CYCLE_SECONDS: i64 = 300;
const SWING_SECONDS: i64 = 75;
const SWING_FACTORS: [f64; 2] = [1.3, 1.9];
const LONGEST_FAULT: Millis = Millis::from_seconds(480.0);

pub(crate) struct Environment {
    pub compiled_app: CompiledApp,
    scenario: Option<Scenario>,
    is_bursty: bool,
    /// Each service's true CPU for a front-door request, and its idle CPU.
    pub costs: Vec<(Millis, Cores)>,
    /// The service that uses the most CPU. Faults are injected into it.
    faulty_service: ServiceId,
    wait: Millis,
    costliest_api: usize,
}

/// When a stretch's fault begins and ends.
pub(crate) type FaultTime = std::ops::Range<Millis>;

impl Environment {
    /// `mismatch` is the seed of the mismatch, if there is one. `limit` is the first objective's latency.
    pub fn new(
        system: &System,
        scenario: Option<Scenario>,
        mismatch: Option<u64>,
        limit: Millis,
    ) -> Result<Self, ReplayError> {
        let mut app = mismatch
            .map_or_else(|| system.app.clone(), |seed| mismatch::distort(&system.app, seed));
        if scenario == Some(Scenario::NodeWait) {
            app.services.iter_mut().for_each(|service| service.startup += Nodes::WAIT);
        }
        let cpu = app.cpu_per_request();
        let controlled = (0..cpu.len()).filter(|id| system.limits[*id].is_some());
        let busiest = controlled.max_by(|a, b| cpu[*a].0.total_cmp(&cpu[*b].0));
        let faulty_service = busiest.ok_or(ReplayError::NothingToScale)?;
        let costliest_api = costliest_api(&app);
        if scenario == Some(Scenario::ApiMix) && costliest_api.is_none() {
            return Err(ReplayError::OneApi);
        }
        Ok(Self {
            compiled_app: CompiledApp::new(&app),
            scenario,
            is_bursty: mismatch.is_some(),
            costs: cpu.into_iter().zip(&app.services).map(|(cpu, it)| (cpu, it.idle)).collect(),
            faulty_service,
            wait: limit / app.visits()[faulty_service].max(1.0),
            costliest_api: costliest_api.unwrap_or(0),
        })
    }

    pub fn settings(&self, seed: u64) -> Settings {
        let is_sticky = self.scenario == Some(Scenario::Sticky);
        let balancing = if is_sticky { Balancing::Sticky } else { Balancing::Random };
        Settings { balancing, ..Settings::seeded(seed) }
    }

    /// Whether the environment does not change over time.
    pub fn is_steady(&self) -> bool {
        use Scenario::{NodeWait, Sticky, Surge};
        matches!(self.scenario, None | Some(Surge | Sticky | NodeWait))
    }

    pub fn grants_growth(&self) -> bool {
        self.scenario != Some(Scenario::NodeWait)
    }

    pub fn fault_time(&self, load: &Load, stretch: &Stretch) -> FaultTime {
        let at = |share: f64| {
            stretch.start + Millis::from_seconds((stretch.length * share).seconds().round())
        };
        let start = match self.scenario {
            Some(Scenario::Rollout) => {
                let times = (10..90).rev().map(|percent| at(f64::from(percent) / 100.0));
                let rate = |time: &Millis| load.total_at(*time).0;
                times.max_by(|a, b| rate(a).total_cmp(&rate(b))).unwrap_or_default()
            }
            _ => at(1.0 / 3.0),
        };
        start..start + (at(1.0 / 3.0) - stretch.start).min(LONGEST_FAULT)
    }

    pub fn hides_requests(&self, fault_time: &FaultTime, now: Millis) -> bool {
        self.scenario == Some(Scenario::MetricsGap) && fault_time.contains(&now)
    }

    /// Each API's rate in the second that starts at `now`.
    pub fn arrivals(
        &self,
        mut rates: Vec<Rps>,
        fault_time: &FaultTime,
        now: Millis,
        seed: u64,
    ) -> Vec<Rps> {
        let mut factor =
            if self.is_bursty { mismatch::burst(seed, now.seconds() as i64) } else { 1.0 };
        match self.scenario {
            Some(Scenario::Outage) if fault_time.contains(&now) => factor *= OUTAGE_SHARE,
            Some(Scenario::ApiMix) if now >= fault_time.start => {
                let total: Rps = rates.iter().copied().sum();
                let more = rates[self.costliest_api] * (MIX_FACTOR - 1.0);
                rates[self.costliest_api] += more;
                factor *= total / (total + more).max(Rps(f64::MIN_POSITIVE));
            }
            _ => {}
        }
        rates.into_iter().map(|rate| rate * factor).collect()
    }

    /// Injects the faults that are due in the second that starts at `now`. A service without pods is skipped.
    pub fn apply_faults(&self, cluster: &mut Cluster, fault_time: &FaultTime, now: Millis) {
        let is_due = |time: Millis| (now..now + Millis::from_seconds(1.0)).contains(&time);
        let (service, none) = (self.faulty_service, Fault::default());
        if self.scenario == Some(Scenario::CostSwings) {
            (0..self.costs.len()).for_each(|id| cluster.scale_cost(id, swing(now)));
        }
        if is_due(fault_time.end) {
            cluster.fault(service, none);
        }
        let Some(scenario) = self.scenario.filter(|_| is_due(fault_time.start)) else { return };
        let oldest = cluster.status(service).first().map(|pod| pod.id);
        match (scenario, oldest) {
            (Scenario::Release, _) => drop(cluster.roll_out(service, RELEASE_COST)),
            (Scenario::Rollout, _) => {
                (0..self.costs.len()).for_each(|id| drop(cluster.roll_out(id, 1.0)))
            }
            (Scenario::NoisyNeighbour, _) => {
                cluster.fault(service, Fault { neighbour: NEIGHBOUR, ..none })
            }
            (Scenario::SlowDependency, _) => {
                cluster.fault(service, Fault { wait: self.wait, ..none })
            }
            (Scenario::LostPod, Some(pod)) => drop(cluster.lose_pod(pod)),
            (Scenario::UnreadyPod, Some(pod)) => drop(cluster.lose_readiness(pod, UNREADY)),
            _ => {}
        }
    }

    /// The scenario in a sentence.
    pub fn describe(&self, app: &App, fault_time: &FaultTime) -> Option<String> {
        let name = &app.services[self.faulty_service].name;
        let [from, to] = [fault_time.start, fault_time.end]
            .map(|time| format!("minute {:.0}", time.seconds() / 60.0));
        Some(match self.scenario? {
            Scenario::Surge => {
                "Load is half of the workload's peak for 5 minutes, and then all of it for 10."
                    .into()
            }
            Scenario::ApiMix => format!(
                "From {from}, {} has {MIX_FACTOR} times its weight in the mix.",
                app.apis[self.costliest_api].name
            ),
            Scenario::Release => format!(
                "At {from}, a release of {name} rolls out that takes {RELEASE_COST} times the CPU."
            ),
            Scenario::Rollout => {
                format!("At {from}, every pod is replaced by one of its template's size.")
            }
            Scenario::NoisyNeighbour => {
                format!(
                    "From {from} to {to}, each pod of {name} shares its core with a busy neighbour that requests {NEIGHBOUR}."
                )
            }
            Scenario::SlowDependency => {
                format!("From {from} to {to}, each call to {name} waits {} longer.", self.wait)
            }
            Scenario::LostPod => format!("At {from}, a pod of {name} dies."),
            Scenario::UnreadyPod => format!(
                "At {from}, the oldest pod of {name} fails its readiness probe for {UNREADY}."
            ),
            Scenario::MetricsGap => format!(
                "From {from} to {to}, there are no rates, latencies or traces. Only the pods' CPU use is known."
            ),
            Scenario::Outage => format!("From {from} to {to}, four requests in five never arrive."),
            Scenario::Sticky => {
                "Each pod sends all its calls for a service to the same pod, as gRPC does.".into()
            }
            Scenario::CostSwings => {
                let [least, most] = SWING_FACTORS;
                format!(
                    "For {SWING_SECONDS} s in every {SWING_CYCLE_SECONDS}, every call takes from {least} to {most} times the CPU."
                )
            }
            Scenario::NodeWait => {
                format!("A new pod waits {} for a node, and no pod can grow in place.", Nodes::WAIT)
            }
        })
    }
}

/// The factor on every call's CPU at `now`, where costs swing.
fn swing(now: Millis) -> f64 {
    let (second, [least, most]) = (now.seconds().max(0.0) as i64, SWING_FACTORS);
    let along = hash::unit(hash::derive((second / SWING_CYCLE_SECONDS) as u64, "swings"));
    let is_on = second % SWING_CYCLE_SECONDS >= SWING_CYCLE_SECONDS - SWING_SECONDS;
    if is_on { least + (most - least) * along } else { 1.0 }
}

/// The front-door API whose requests take the most CPU, leaving out the most common API.
fn costliest_api(app: &App) -> Option<usize> {
    let cost = |api: &Api| {
        let mut total = 0.0;
        for request in &api.requests {
            request.root.walk(&mut |visit| total += request.weight * visit.cpu().0);
        }
        total
    };
    let mut apis: Vec<_> = app.apis.iter().enumerate().filter(|(_, api)| !api.background).collect();
    apis.sort_by(|a, b| b.1.share.total_cmp(&a.1.share));
    apis.into_iter().skip(1).max_by(|a, b| cost(a.1).total_cmp(&cost(b.1))).map(|(index, _)| index)
}
