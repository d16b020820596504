//! The training loop: collect rollouts, then update the networks.

use rayon::prelude::*;
use tailfit_core::{hash, stats};
use tailfit_learn::{Random, random};

use super::actor_critic::Pupil;
use super::rollout::play;
use super::transition::Lesson;
use super::{ActorCritic, Environment, Settings};

/// A training in progress. A seed gives the same result on any number of threads.
pub struct Training<E> {
    /// They may change between rounds.
    pub settings: Settings,
    pupils: Vec<Pupil>,
    environments: Vec<(E, Random)>,
}

impl<E: Environment> Training<E> {
    /// Either one brain serves all agents, or each has its own.
    pub fn new(
        brains: Vec<ActorCritic>,
        environments: Vec<E>,
        settings: Settings,
        seed: u64,
    ) -> Self {
        let source =
            |purpose, index: usize| random(hash::mix(hash::derive(seed, purpose), index as u64));
        let pupils =
            brains.into_iter().enumerate().map(|(at, it)| Pupil::new(it, source("batches", at)));
        let environments =
            environments.into_iter().enumerate().map(|(at, it)| (it, source("actions", at)));
        Self { settings, pupils: pupils.collect(), environments: environments.collect() }
    }

    /// Plays and learns, and gives the mean reward of the steps that were played.
    pub fn round(&mut self) -> f64 {
        let (brains, settings) = (self.brains(), &self.settings);
        let played: Vec<Vec<Vec<Lesson>>> = self
            .environments
            .par_iter_mut()
            .map(|(environment, random)| play(environment, &mut brains.clone(), settings, random))
            .collect();
        self.pupils.par_iter_mut().enumerate().for_each(|(at, pupil)| {
            let lessons: Vec<&Lesson> = played.iter().flat_map(|it| &it[at]).collect();
            pupil.learn(&lessons, settings);
        });
        stats::mean(played.iter().flatten().flatten().map(|it| it.reward.into()))
    }

    /// As they are now.
    pub fn brains(&self) -> Vec<ActorCritic> {
        self.pupils.iter().map(|it| it.brain.clone()).collect()
    }
}
