//! The training loop: collect rollouts, then update the networks.

use rayon::prelude::*;
use tailfit_core::{hash, stats};
use tailfit_learn::{Random, random};

use super::actor_critic::Learner;
use super::rollout::collect_rollout;
use super::transition::Transition;
use super::{ActorCritic, Environment, PpoConfig};

/// A training in progress. A seed gives the same result on any number of threads.
pub struct Trainer<E> {
    /// The hyperparameters, which may change between rounds.
    pub config: PpoConfig,
    learners: Vec<Learner>,
    environments: Vec<(E, Random)>,
}

impl<E: Environment> Trainer<E> {
    /// Pass either one actor-critic that all agents share, or one for each agent.
    pub fn new(
        models: Vec<ActorCritic>,
        environments: Vec<E>,
        config: PpoConfig,
        seed: u64,
    ) -> Self {
        let source =
            |purpose, index: usize| random(hash::mix(hash::derive(seed, purpose), index as u64));
        let learners =
            models.into_iter().enumerate().map(|(at, it)| Learner::new(it, source("batches", at)));
        let environments =
            environments.into_iter().enumerate().map(|(at, it)| (it, source("actions", at)));
        Self { config, learners: learners.collect(), environments: environments.collect() }
    }

    /// Collects rollouts and updates the networks. Returns the mean reward of the rollouts.
    pub fn round(&mut self) -> f64 {
        let (models, config) = (self.models(), &self.config);
        let collect = |(environment, random): &mut (E, Random)| {
            collect_rollout(environment, &mut models.clone(), config, random)
        };
        let rollouts: Vec<_> = self.environments.par_iter_mut().map(collect).collect();
        self.learners.par_iter_mut().enumerate().for_each(|(at, learner)| {
            let transitions: Vec<&Transition> = rollouts.iter().flat_map(|it| &it[at]).collect();
            learner.learn(&transitions, config);
        });
        stats::mean(rollouts.iter().flatten().flatten().map(|it| it.reward.into()))
    }

    /// Copies of the current networks.
    pub fn models(&self) -> Vec<ActorCritic> {
        self.learners.iter().map(|it| it.model.clone()).collect()
    }
}
