//! Proximal policy optimisation (Schulman et al., 2017), for one agent or several.
//!
//! Each round, every environment is played for a while under the present policies. Each step is
//! then given an advantage, and the policies move towards the steps that did well, by a clipped amount.

mod actor_critic;
mod loss;
mod rollout;

use rayon::prelude::*;
use tailfit_core::{hash, stats};
use tailfit_learn::{Random, random};

pub use actor_critic::ActorCritic;
use actor_critic::Pupil;
use rollout::{Lesson, play};

/// Why an episode is over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// Nothing could follow.
    Terminal,
    /// Its time is up, so what would have followed is estimated.
    Truncated,
}

/// A world with a fixed number of agents, who act at once.
pub trait Environment: Send {
    /// What each agent sees now.
    fn observations(&self) -> &[Vec<f32>];

    /// Takes each agent's action, and gives its reward.
    fn step(&mut self, actions: &[usize]) -> (Vec<f32>, Option<Ending>);

    /// Begins another episode.
    fn reset(&mut self);
}

/// The constants of training.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The learning rate.
    pub rate: f32,
    /// What a reward is worth for each step that it is away.
    pub discount: f32,
    /// The lambda of generalised advantage estimation.
    pub smoothing: f32,
    /// How far an action's probability may move in a round, as a share of itself.
    pub clip: f32,
    /// The weight of the bonus for entropy.
    pub entropy: f32,
    /// How often a round learns from each step.
    pub epochs: usize,
    /// The steps in one update.
    pub batch: usize,
    /// The steps that each environment is played for in a round.
    pub horizon: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rate: 3e-4,
            discount: 0.99,
            smoothing: 0.95,
            clip: 0.2,
            entropy: 0.01,
            epochs: 5,
            batch: 64,
            horizon: 256,
        }
    }
}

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
