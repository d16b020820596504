//! What a controller decides, and the actions that carry a decision out.

use std::borrow::Cow;

use super::{Observation, SCRAPE, ServiceState};
use crate::{Cores, Millis, ServiceId};

/// A state machine that sizes services. It never trains, waits or reads a clock.
pub trait Controller {
    /// The time between decisions.
    fn period(&self) -> Millis {
        SCRAPE
    }

    /// Looks at what has come since the last decision, and returns whether the next must be made at once.
    fn watch(&mut self, _: &Observation) -> bool {
        false
    }

    /// What the services should have.
    fn decide(&mut self, observation: &Observation) -> Decision;
}

impl<T: Controller> Controller for &mut T {
    fn period(&self) -> Millis {
        T::period(self)
    }

    fn watch(&mut self, observation: &Observation) -> bool {
        T::watch(self, observation)
    }

    fn decide(&mut self, observation: &Observation) -> Decision {
        T::decide(self, observation)
    }
}

/// What each service should have, by id. `None` leaves a service alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision(pub Vec<Option<Sizing>>);

/// What one service should have.
#[derive(Clone, Debug, PartialEq)]
pub struct Sizing {
    /// The number of pods.
    pub replicas: u32,
    /// The CPU request of each.
    pub request: Cores,
    /// Why the controller chose this.
    pub reason: Reason,
}

/// A stable code for scripts, and a sentence for people.
#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    /// Listed in `docs/reference.md`.
    pub code: &'static str,
    /// The reason in words, with its figures.
    pub sentence: Cow<'static, str>,
}

impl Reason {
    /// Makes a reason.
    pub fn new(code: &'static str, sentence: impl Into<Cow<'static, str>>) -> Self {
        Self { code, sentence: sentence.into() }
    }
}

/// One change to one service.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Sets its replicas. New pods start at the template's size.
    Scale(ServiceId, u32),
    /// Sets one pod's request in place. Its limit follows from the template's, by [`Pods::resized`](crate::Pods::resized).
    Resize(ServiceId, u64, Cores),
}

impl Action {
    /// The service that it changes.
    pub fn service(self) -> ServiceId {
        let (Self::Scale(service, _) | Self::Resize(service, ..)) = self;
        service
    }
}

impl Decision {
    /// The services that it sizes, each with its state.
    pub fn iter<'a>(
        &'a self,
        observation: &'a Observation,
    ) -> impl Iterator<Item = (ServiceId, &'a Sizing, &'a ServiceState)> {
        let pairs = self.0.iter().zip(&observation.services).enumerate();
        pairs.filter_map(|(id, (sizing, state))| Some((id, sizing.as_ref()?, state.as_ref()?)))
    }

    /// The actions that apply the whole decision at once, without the guard.
    pub fn unguarded(&self, observation: &Observation) -> Vec<Action> {
        let mut actions = Vec::new();
        for (id, sizing, state) in self.iter(observation) {
            let differs = sizing.replicas != state.template.replicas;
            actions.extend(differs.then_some(Action::Scale(id, sizing.replicas)));
            let others = state.pods.iter().filter(|pod| pod.desired_request() != sizing.request);
            actions.extend(others.map(|pod| Action::Resize(id, pod.id, sizing.request)));
        }
        actions
    }
}
