//! Trains a policy.

use tailfit_core::{LoadProfile, hash};

use super::random_environment::{RandomEnvironment, Template};
use super::{Method, Policy, PoolEnvironment, Reward};
use crate::ppo::{Environment, PpoConfig, Trainer};
use crate::{Function, Pool, PoolError};

/// The numbers of parallel environments are fixed, so that the result does not depend on the machine.
const POOL_ENVIRONMENTS: u64 = 8;
const RANDOM_ENVIRONMENTS: u64 = 64;

/// What to train on, and for how long.
#[derive(Clone, Copy)]
pub struct TrainingConfig<'a> {
    /// The functions.
    pub pool: &'a Pool,
    /// Their load.
    pub workload: &'a LoadProfile,
    /// The reward's weights. Only the paper's methods use them.
    pub reward: Reward,
    /// Each round collects rollouts and then updates the policy.
    pub rounds: usize,
    /// The same seed gives the same policy.
    pub seed: u64,
}

/// Called after each round, with the policy and the round's mean reward.
type OnRound<'a> = &'a mut dyn FnMut(&Policy, f64);

impl TrainingConfig<'_> {
    /// Trains a new policy.
    pub fn train(&self, method: Method, on_round: OnRound<'_>) -> Result<Policy, PoolError> {
        self.continue_from(Policy::untrained(method, self.pool, self.seed), on_round)
    }

    /// Continues training `policy`. A function that has no agent in it gets a new agent.
    pub fn continue_from(
        &self,
        policy: Policy,
        on_round: OnRound<'_>,
    ) -> Result<Policy, PoolError> {
        self.pool.check()?;
        let policy = policy.with_agents_for(self.pool, self.seed);
        // The label "arena" is part of the seed, so it must not change.
        let key = |index: u64| hash::mix(hash::derive(self.seed, "arena"), index);
        if policy.method != Method::Shared {
            let environment = |it| {
                PoolEnvironment::new(self.pool, self.workload, policy.method, self.reward, key(it))
            };
            let environments = (0..POOL_ENVIRONMENTS).map(environment).collect();
            return Ok(self.run(policy, environments, |_| PpoConfig::default(), on_round));
        }
        let template =
            |it: &Function| Some((it.clone(), self.workload.only(it.column(self.workload)?)));
        let templates: Vec<Template> = self.pool.functions.iter().filter_map(template).collect();
        if templates.is_empty() {
            return Err(PoolError::Idle);
        }
        // An action here sets the container count directly, so its effects are short and the discount can be low.
        let config = |left: f32| PpoConfig {
            learning_rate: 1e-3 * left,
            entropy: 0.01 * left,
            discount: 0.7,
            gae_lambda: 0.7,
            epochs: 2,
            batch: 512,
            horizon: 64,
            ..PpoConfig::default()
        };
        let environment = |it| RandomEnvironment::new(&templates, key(it));
        let environments = (0..RANDOM_ENVIRONMENTS).map(environment).collect();
        Ok(self.run(policy, environments, config, on_round))
    }

    /// `config` gives the hyperparameters for the share of the training that remains.
    fn run<E: Environment>(
        &self,
        mut policy: Policy,
        environments: Vec<E>,
        config: impl Fn(f32) -> PpoConfig,
        on_round: OnRound<'_>,
    ) -> Policy {
        let agents: usize = environments.iter().map(|it| it.observations().len()).sum();
        let mut trainer = Trainer::new(policy.models.clone(), environments, config(1.0), self.seed);
        for round in 0..self.rounds {
            trainer.config = config(1.0 - round as f32 / self.rounds as f32);
            let reward = trainer.round();
            policy.models = trainer.models();
            policy.steps += (agents * trainer.config.horizon) as u64;
            on_round(&policy, reward);
        }
        policy
    }
}
