//! Trains a policy.

use tailfit_core::{LoadProfile, hash};

use super::random_environment::{Practice, Specimen};
use super::{Method, Policy, PoolEnvironment, Reward};
use crate::ppo::{Environment, Settings, Training};
use crate::{Function, Pool, PoolError};

/// They do not depend on the machine, so neither does the result.
const ARENAS: u64 = 8;
const PRACTICES: u64 = 64;
/// What to train on, and for how long.
#[derive(Clone, Copy)]
pub struct TrainingConfig<'a> {
    /// The functions.
    pub pool: &'a Pool,
    /// Their load.
    pub workload: &'a LoadProfile,
    /// For the paper's methods.
    pub reward: Reward,
    /// Each is a stretch of play, and an update.
    pub rounds: usize,
    /// The same seed gives the same policy.
    pub seed: u64,
}

/// Is told of the policy after each round, and of the round's mean reward.
type Watcher<'a> = &'a mut dyn FnMut(&Policy, f64);

impl TrainingConfig<'_> {
    /// From nothing.
    pub fn train(&self, method: Method, watcher: Watcher<'_>) -> Result<Policy, PoolError> {
        self.continue_from(Policy::untrained(method, self.pool, self.seed), watcher)
    }

    /// Goes on from `policy`. A function that has no agent in it gets a new one.
    pub fn continue_from(&self, policy: Policy, watcher: Watcher<'_>) -> Result<Policy, PoolError> {
        self.pool.check()?;
        let policy = policy.seated(self.pool, self.seed);
        let key = |index: u64| hash::mix(hash::derive(self.seed, "arena"), index);
        if policy.method != Method::Shared {
            let arena = |it| {
                PoolEnvironment::new(self.pool, self.workload, policy.method, self.reward, key(it))
            };
            let arenas = (0..ARENAS).map(arena).collect();
            return Ok(self.run(policy, arenas, |_| Settings::default(), watcher));
        }
        let specimen =
            |it: &Function| Some((it.clone(), self.workload.only(it.column(self.workload)?)));
        let specimens: Vec<Specimen> = self.pool.functions.iter().filter_map(specimen).collect();
        if specimens.is_empty() {
            return Err(PoolError::Idle);
        }
        // An action here sets the containers outright, so its effects soon pass.
        let settings = |left: f32| Settings {
            rate: 1e-3 * left,
            entropy: 0.01 * left,
            discount: 0.7,
            smoothing: 0.7,
            epochs: 2,
            batch: 512,
            horizon: 64,
            ..Settings::default()
        };
        let practices = (0..PRACTICES).map(|it| Practice::new(&specimens, key(it))).collect();
        Ok(self.run(policy, practices, settings, watcher))
    }

    /// `settings` is told the share of the training that is left.
    fn run<E: Environment>(
        &self,
        mut policy: Policy,
        environments: Vec<E>,
        settings: impl Fn(f32) -> Settings,
        watcher: Watcher<'_>,
    ) -> Policy {
        let agents: usize = environments.iter().map(|it| it.observations().len()).sum();
        let mut training =
            Training::new(policy.brains.clone(), environments, settings(1.0), self.seed);
        for round in 0..self.rounds {
            training.settings = settings(1.0 - round as f32 / self.rounds as f32);
            let reward = training.round();
            policy.brains = training.brains();
            policy.steps += (agents * training.settings.horizon) as u64;
            watcher(&policy, reward);
        }
        policy
    }
}
