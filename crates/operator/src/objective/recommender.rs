//! A model with the two controllers that use it. One decides as if every service followed it, and
//! gives the recommendations. The other decides for the managed services, and takes the rest as they are.

use tailfit_core::control::{Controller, Decision, Observation};
use tailfit_core::{Allocation, Millis, Pods, Rps};
use tailfit_services::control::{Options, State, Tailfit};

use super::target::{Target, Targets};
use super::validation::ValidationPoint;
use crate::model_bundle::LoadedModel;

pub(super) struct Recommender {
    pub model: LoadedModel,
    recommending: State,
    /// `None` while no service is managed.
    acting: Option<State>,
}

/// For each objective, the latency that the model predicts.
#[derive(Default)]
pub(super) struct ExpectedLatency {
    pub present: Vec<Millis>,
    pub recommended: Vec<Millis>,
}

impl Recommender {
    /// Continues from the `earlier` state if that belongs to this model. Otherwise only its load
    /// history is kept.
    pub fn new(mut model: LoadedModel, earlier: Option<&State>, is_of_this_model: bool) -> Self {
        let past_load = std::mem::take(&mut model.bundle.past_load);
        let mut fresh = Tailfit::new(model.sizer(), Options::default());
        match earlier {
            Some(state) if is_of_this_model && state.fits(&model.sizer()) => {
                fresh.state = state.clone()
            }
            Some(state) => fresh.state.inherit(state),
            None => past_load.into_iter().for_each(|(time, rate)| fresh.add_history(time, rate)),
        }
        let recommending = fresh.state;
        Self { model, recommending, acting: None }
    }

    /// The state that is worth storing.
    pub fn state(&self) -> &State {
        self.acting.as_ref().unwrap_or(&self.recommending)
    }

    /// Whether the managed services must be sized for a surge at once.
    pub fn watch(&mut self, observation: &Observation) -> bool {
        self.acting.as_mut().is_some_and(|it| it.watch(observation))
    }

    pub fn decide(&mut self, targets: &Targets, seen: &Observation, spare_pod: bool) -> Decision {
        let count = self.model.system.app.services.len();
        let running = targets.0.iter().take(count).map(|it| it.as_ref().filter(|it| !it.is_off()));
        self.model.system.limits = running.map(|it| it.map(Target::limits)).collect();
        let mut observation = seen.clone();
        observation.services.truncate(count);
        observation.tails.resize(self.model.objectives.len(), Default::default());
        let modelled = || targets.iter().filter(|it| it.is_modelled);
        let run = |state: &mut State, is_sized: fn(&Target) -> bool| {
            let others = targets.iter().filter(|it| !(it.is_modelled && is_sized(it)));
            let options = Options { others: others.map(|it| it.id).collect(), spare_pod };
            let mut controller = Tailfit::new(self.model.sizer(), options);
            std::mem::swap(&mut controller.state, state);
            let decision = controller.decide(&observation);
            *state = controller.state;
            decision
        };

        if !modelled().any(Target::is_provided_for) {
            self.acting = None;
            return run(&mut self.recommending, |_| true);
        }
        let acting = self.acting.get_or_insert_with(|| self.recommending.clone());
        let for_managed = run(acting, Target::is_provided_for);
        if modelled().all(Target::is_provided_for) {
            self.recommending.clone_from(acting);
            return for_managed;
        }
        let for_all = run(&mut self.recommending, |_| true);
        let both = for_managed.0.into_iter().zip(for_all.0);
        Decision(both.map(|(managed, other)| managed.or(other)).collect())
    }

    /// The rate of requests at the entry service.
    pub fn rate(&self, observation: &Observation) -> Option<Rps> {
        observation.rates.fresh(observation.time).map(|rates| self.model.front_door_rate(rates))
    }

    pub fn predict(&self, observation: &Observation, decision: &Decision) -> ExpectedLatency {
        let Some(rate) = self.rate(observation) else { return ExpectedLatency::default() };
        let mut sizer = self.model.sizer();
        let present = sizer.usable_pods(observation);
        let recommended = present.0.iter().zip(&decision.0).map(|(present, sizing)| {
            sizing.as_ref().map(|it| Pods::guaranteed(it.replicas, it.request)).or(*present)
        });
        let recommended = sizer.expect(rate, &Allocation(recommended.collect()));
        ExpectedLatency { present: sizer.expect(rate, &present), recommended }
    }

    pub fn validation_point(&self, observation: &Observation) -> Option<ValidationPoint> {
        let pods = self.model.sizer().usable_pods(observation);
        let (services, time) = (&self.model.system.app.services, observation.time);
        let pods = pods.iter().map(|(id, pods)| (services[id].name.clone(), *pods)).collect();
        let measured = observation.tails.iter().map(|it| Some(it.fresh(time)?.latency)).collect();
        Some(ValidationPoint { time, rate: self.rate(observation)?, pods, measured })
    }
}
