//! tailfit's controller: it sizes the whole graph from the front door's load, and corrects itself
//! by what it measures.

mod bridging;
mod burstiness;
mod bursting;
mod chance;
mod contention;
mod correction;
mod cost;
mod forecast;
mod front_door;
mod kalman;
mod learning;
mod outage;
mod overload;
mod pod_size;
mod replicas;
mod season;
mod service_estimate;
mod sizer;
mod sizing;
mod slots;
mod startup;
mod surge_watch;
mod usage;

use serde::{Deserialize, Serialize};
use tailfit_core::control::{Bounds, Controller, Decision, Observation, Rules};
use tailfit_core::{Allocation, Millis, Rps, ServiceId};

use crate::Limits;
use bursting::RequestMargin;
use contention::Contention;
use correction::Correction;
use front_door::FrontDoor;
use season::Season;
use service_estimate::ServiceEstimate;
pub use sizer::Sizer;

/// The history that a seasonal forecast needs.
pub const SEASON_HISTORY: Millis = Season::NEEDED;

/// What the user may choose.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The services that something else scales. Their pods are taken as given.
    pub others: Vec<ServiceId>,
    /// Whether each service keeps one pod more than it needs.
    pub spare_pod: bool,
}

/// All that the controller has learned. The operator stores it, so its serialized names must not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    front_door: FrontDoor,
    services: Vec<ServiceEstimate>,
    corrections: Vec<Correction>,
    contention: Contention,
    #[serde(default, skip_serializing_if = "RequestMargin::is_zero")]
    request_margin: RequestMargin,
    /// The time of the newest rates that it has learned from.
    learned: Option<Millis>,
}

impl State {
    /// Whether it has the same numbers of services, APIs and objectives as `sizer`. A stored state may not.
    pub fn fits(&self, sizer: &Sizer<'_>) -> bool {
        let app = &sizer.system.app;
        (self.services.len(), self.corrections.len(), self.front_door.shares().len())
            == (app.services.len(), sizer.objectives.len(), app.apis.len())
            && self.contention.fits(app.services.len())
    }

    /// Takes over the load's history, and the margins that still apply, from the state of a controller with another model.
    pub fn inherit(&mut self, earlier: &Self) {
        self.front_door.inherit(&earlier.front_door);
        self.request_margin = earlier.request_margin;
        // Services are in order of name, so an equal number of them are nearly always the same ones.
        let are_same = self.services.len() == earlier.services.len();
        for (own, earlier) in self.services.iter_mut().zip(&earlier.services).filter(|_| are_same) {
            own.cost_peak = earlier.cost_peak.relative_to(earlier.cost.value);
        }
    }

    /// Looks at the fast scrape, and returns whether it shows a new surge.
    pub fn watch(&mut self, observation: &Observation) -> bool {
        let (fast, now) = (&observation.fast_scrape, observation.time);
        let newest = fast.fresh(now).zip(fast.taken());
        newest.is_some_and(|(it, taken)| self.front_door.observe_fast_scrape(it, taken, now))
    }

    /// How far back it remembers the load.
    pub fn history(&self) -> Millis {
        self.front_door.season.length()
    }
}

/// The controller.
pub struct Tailfit<'a> {
    sizer: Sizer<'a>,
    options: Options,
    /// What it has learned.
    pub state: State,
}

impl<'a> Tailfit<'a> {
    /// A controller that has learned nothing yet.
    pub fn new(sizer: Sizer<'a>, options: Options) -> Self {
        let app = &sizer.system.app;
        let estimates = app.services.iter().map(|service| ServiceEstimate::new(service.startup));
        let state = State {
            front_door: FrontDoor::new(app),
            services: estimates.collect(),
            corrections: vec![Correction::default(); sizer.objectives.len()],
            contention: Contention::default(),
            request_margin: RequestMargin::default(),
            learned: None,
        };
        Self { sizer, options, state }
    }

    /// Adds the load at an earlier time to the seasonal forecast. Call it in order of time.
    pub fn add_history(&mut self, time: Millis, rate: Rps) {
        self.state.front_door.season.observe(time, rate);
    }

    /// The allocation that it would settle on at a steady `rate`.
    pub fn steady(&mut self, rate: Rps) -> Allocation {
        let mut allocation = self.sizer.size_for_rate(rate, &[]);
        for (pods, limits) in allocation.0.iter_mut().zip(&self.sizer.system.limits) {
            if let Some((pods, limits)) = pods.as_mut().zip(*limits) {
                pods.replicas = (pods.replicas + self.spares()).min(limits.max_replicas);
            }
        }
        allocation
    }

    /// The rules for its guard.
    pub fn rules(&self) -> Rules {
        let bounds = |(id, limits): (usize, &Option<Limits>)| {
            let limits = limits.filter(|_| self.is_ours(id))?;
            Some(Bounds {
                replicas: [limits.min_replicas, limits.max_replicas],
                request: [limits.min_cpu, limits.max_cpu],
            })
        };
        let bounds = self.sizer.system.limits.iter().enumerate().map(bounds).collect();
        Rules { warm_ups: self.sizer.system.warm_ups(), ..Rules::within(bounds) }
    }

    fn is_ours(&self, service: ServiceId) -> bool {
        !self.options.others.contains(&service)
    }

    fn spares(&self) -> u32 {
        self.options.spare_pod.into()
    }

    /// Each service's load, given the rate or the share of each API.
    fn spread(&self, apis: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let mut loads = vec![0.0; self.state.services.len()];
        for (amount, weights) in apis.into_iter().zip(&self.sizer.system.weights) {
            weights.iter().for_each(|(service, weight)| loads[*service] += amount * weight);
        }
        loads
    }
}

impl Controller for Tailfit<'_> {
    fn watch(&mut self, observation: &Observation) -> bool {
        self.state.watch(observation)
    }

    fn decide(&mut self, observation: &Observation) -> Decision {
        let usages = self.learn(observation);
        self.size(observation, &usages)
    }
}
