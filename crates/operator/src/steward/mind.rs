//! A model with the two controllers that use it. One decides as if every service followed it, and
//! so gives the advice. The other decides for the services that do, around the rest as they are.

use tailfit_core::control::{Controller, Decision, Observation};
use tailfit_core::{Allocation, Millis, Pods, Rps};
use tailfit_services::control::{Options, State, Tailfit};

use super::seat::{Seat, Seats};
use crate::knowledge::Opened;
use crate::trial::Case;

pub(super) struct Mind {
    pub model: Opened,
    adviser: State,
    driver: Option<State>,
}

/// For each objective, the latency to expect.
#[derive(Default)]
pub(super) struct Expected {
    pub as_it_is: Vec<Millis>,
    pub as_recommended: Vec<Millis>,
}

impl Mind {
    /// It goes on from `earlier`: wholly if that is of this very model, and else from its load.
    pub fn new(mut model: Opened, earlier: Option<(&State, bool)>) -> Self {
        let past_load = std::mem::take(&mut model.knowledge.past_load);
        let mut fresh = Tailfit::new(model.sizer(), Options::default());
        match earlier {
            Some((state, true)) if state.fits(&model.sizer()) => fresh.state = state.clone(),
            Some((state, _)) => fresh.state.inherit(state),
            None => past_load.into_iter().for_each(|(time, rate)| fresh.recall(time, rate)),
        }
        let adviser = fresh.state;
        Self { model, adviser, driver: None }
    }

    /// The one that is worth keeping.
    pub fn state(&self) -> &State {
        self.driver.as_ref().unwrap_or(&self.adviser)
    }

    pub fn decide(
        &mut self,
        seats: &Seats,
        observation: &Observation,
        spare_pod: bool,
    ) -> Decision {
        let count = self.model.system.app.services.len();
        self.model.system.limits = seats.0[..count]
            .iter()
            .map(|it| it.as_ref().filter(|it| !it.is_off()).map(Seat::limits))
            .collect();
        let mut observation = observation.clone();
        observation.services.truncate(count);
        observation.tails.resize(self.model.objectives.len(), Default::default());
        let modelled = || seats.iter().filter(|(_, seat)| seat.is_modelled);
        let run = |state: &mut State, is_ours: fn(&Seat) -> bool| {
            let others = seats.iter().filter(|(_, seat)| !(seat.is_modelled && is_ours(seat)));
            let options = Options { others: others.map(|(id, _)| id).collect(), spare_pod };
            let mut controller = Tailfit::new(self.model.sizer(), options);
            std::mem::swap(&mut controller.state, state);
            let decision = controller.decide(&observation);
            *state = controller.state;
            decision
        };

        if !modelled().any(|(_, seat)| seat.is_provided_for()) {
            self.driver = None;
            return run(&mut self.adviser, |_| true);
        }
        let driver = self.driver.get_or_insert_with(|| self.adviser.clone());
        let driven = run(driver, Seat::is_provided_for);
        if modelled().all(|(_, seat)| seat.is_provided_for()) {
            self.adviser.clone_from(driver);
            return driven;
        }
        let advised = run(&mut self.adviser, |_| true);
        Decision(
            driven
                .0
                .into_iter()
                .zip(advised.0)
                .map(|(driven, advised)| driven.or(advised))
                .collect(),
        )
    }

    pub fn rate(&self, observation: &Observation) -> Option<Rps> {
        observation.rates.fresh(observation.time).map(|rates| self.model.front_door(rates))
    }

    pub fn expect(&self, observation: &Observation, decision: &Decision) -> Expected {
        let Some(rate) = self.rate(observation) else { return Expected::default() };
        let mut sizer = self.model.sizer();
        let present = sizer.within_reach(observation);
        let recommended = present.0.iter().zip(&decision.0).map(|(present, sizing)| {
            sizing.as_ref().map(|it| Pods::guaranteed(it.replicas, it.request)).or(*present)
        });
        let as_recommended = sizer.expect(rate, &Allocation(recommended.collect()));
        Expected { as_it_is: sizer.expect(rate, &present), as_recommended }
    }

    /// What a model can be judged on.
    pub fn case(&self, observation: &Observation) -> Option<Case> {
        let pods = self.model.sizer().within_reach(observation);
        let named =
            |(id, pods): (usize, &Pods)| (self.model.system.app.services[id].name.clone(), *pods);
        Some(Case {
            time: observation.time,
            rate: self.rate(observation)?,
            pods: pods.iter().map(named).collect(),
            measured: observation
                .tails
                .iter()
                .map(|it| it.fresh(observation.time).map(|it| it.latency))
                .collect(),
        })
    }
}
