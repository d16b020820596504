//! All that one step saw and decided. The status, the conditions and the metrics are made from it.

use tailfit_core::control::{Decision, Observation, Reason, Sizing};
use tailfit_core::{Cores, Rps, ServiceId};

use super::measurements::Measurements;
use super::retraining::Retraining;
use super::spec::ValidSpec;
use super::target::{Target, Targets};
use crate::scaler::Scaler;

pub(super) struct Outcome<'a> {
    pub spec: &'a ValidSpec,
    pub targets: &'a Targets,
    pub measurements: &'a Measurements,
    pub training: &'a Retraining,
    pub scaler: &'a Scaler,
    pub observation: &'a Observation,
    pub decision: &'a Decision,
    /// What the guard held back.
    pub holds: &'a [(ServiceId, Reason)],
}

impl Outcome<'_> {
    pub fn sizing(&self, target: &Target) -> Option<&Sizing> {
        self.decision.0.get(target.id)?.as_ref()
    }

    pub fn recommended_cpu(&self, target: &Target) -> Option<Cores> {
        self.sizing(target).map(|it| it.request * f64::from(it.replicas))
    }

    /// The rate of requests at the entry service.
    pub fn rate(&self) -> Option<Rps> {
        self.training.recommender.as_ref()?.rate(self.observation)
    }

    pub fn used_cpu(&self, target: &Target) -> Option<Cores> {
        let pods = self.observation.services[target.id].iter().flat_map(|it| &it.pods);
        pods.filter_map(|pod| pod.used.fresh(self.observation.time).copied()).reduce(|a, b| a + b)
    }

    pub fn obstacle(&self, target: &Target) -> Option<Reason> {
        self.scaler.obstacle(target.scalable(), self.observation.time)
    }

    pub fn acts_on(&self, target: &Target) -> bool {
        target.is_provided_for() && self.obstacle(target).is_none()
    }
}
