//! A system without its call trees. That is all that a controller needs, and small enough to store.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tailfit_core::{Api, App, Millis, Runtime, Service, WarmUp};

use crate::System;
use crate::model::Profile;
use crate::system::Weights;

/// What is kept of a [`System`] once its models are trained.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SystemSummary {
    profile: Profile,
    weights: Weights,
    /// Of each service.
    startups: Vec<Millis>,
    /// By service name. The first release stored none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    warm_ups: BTreeMap<String, WarmUp>,
    /// Of each API.
    shares: Vec<f64>,
}

impl SystemSummary {
    /// The summary of `system`.
    pub fn of(system: &System) -> Self {
        let warm_up = |it: &Service| Some((it.name.clone(), it.runtime.warm_up?));
        Self {
            warm_ups: system.app.services.iter().filter_map(warm_up).collect(),
            profile: system.profile.clone(),
            weights: system.weights.clone(),
            startups: system.app.services.iter().map(|service| service.startup).collect(),
            shares: system.app.apis.iter().map(|api| api.share).collect(),
        }
    }

    /// A system for a controller, with no limits yet. `None` if the summary contradicts itself.
    pub fn into_system(self) -> Option<System> {
        let Self { profile, weights, startups, warm_ups, shares } = self;
        let count = profile.services.len();
        let is_consistent = profile.is_consistent()
            && startups.len() == count
            && [shares.len(), weights.len()] == [profile.apis.len(); 2]
            && weights.iter().flatten().all(|(service, _)| *service < count);
        let services = profile.services.iter().zip(startups).map(|(it, startup)| Service {
            idle: it.idle,
            max_pod_cpu: it.max_pod_cpu,
            startup,
            burstable: it.burstable,
            burst_cores: it.burst_cores,
            runtime: Runtime { warm_up: warm_ups.get(&it.name).copied(), ..Runtime::default() },
            ..Service::named(&it.name)
        });
        let apis = profile.apis.iter().zip(shares).map(|(it, share)| Api {
            background: it.background,
            ..Api::uniform(&it.name, share, Vec::new())
        });
        let app = App::new(services.collect(), apis.collect());
        is_consistent.then(|| System::from_summary(app, profile, weights))
    }
}
