//! The environment of the paper's methods: the given pool, with the paper's actions and reward.

use tailfit_core::{LoadProfile, Millis, hash, stats};

use super::features::{FeatureExtractor, Health};
use super::method::{Method, PERIOD, Thrift};
use super::step_action::StepAction;
use crate::Pool;
use crate::platform::Platform;
use crate::ppo::{Ending, Environment};

const EPISODE: Millis = Millis::from_seconds(1200.0);

/// What an agent is rewarded for.
#[derive(Clone, Copy, Debug)]
pub struct Reward {
    /// The paper's α: the weight of CPU and memory utilisation.
    pub utilization: f64,
    /// The paper's β: the weight of meeting the objective.
    pub preservation: f64,
    /// The penalty for an action that is not allowed, or that undoes the previous action.
    pub penalty: f64,
}

impl Default for Reward {
    fn default() -> Self {
        Self { utilization: 0.3, preservation: 0.7, penalty: 1.0 }
    }
}

/// Each episode is a random stretch of the workload.
pub struct PoolEnvironment<'a> {
    workload: &'a LoadProfile,
    method: Method,
    reward: Reward,
    seed: u64,
    platform: Platform,
    extractor: FeatureExtractor,
    last: Vec<StepAction>,
    observations: Vec<Vec<f32>>,
}

impl<'a> PoolEnvironment<'a> {
    /// Starts an episode. The pool must pass [`Pool::check`].
    pub fn new(
        pool: &Pool,
        workload: &'a LoadProfile,
        method: Method,
        reward: Reward,
        seed: u64,
    ) -> Self {
        let from =
            (workload.end - EPISODE).max(Millis::ZERO) * hash::unit(hash::derive(seed, "start"));
        let platform =
            Platform::new(pool.clone(), workload.part(from, from + EPISODE), PERIOD, seed);
        let extractor = FeatureExtractor::new(method, pool, Thrift::USUAL);
        let last = vec![StepAction::default(); pool.functions.len()];
        let observations = Vec::new();
        let mut environment =
            Self { workload, method, reward, seed, platform, extractor, last, observations };
        environment.advance();
        environment
    }

    fn advance(&mut self) {
        self.platform.run(PERIOD);
        let last = Vec::from_iter(self.last.iter().map(|it| it.direction()));
        let features = self.extractor.observe(&self.platform.observations(), &last);
        self.observations = features.into_iter().flatten().map(|it| it.inputs).collect();
    }
}

impl Environment for PoolEnvironment<'_> {
    fn observations(&self) -> &[Vec<f32>] {
        &self.observations
    }

    fn step(&mut self, actions: &[usize]) -> (Vec<f32>, Option<Ending>) {
        let steps: Vec<StepAction> = actions.iter().map(|it| StepAction::ALL[*it]).collect();
        let present = self.platform.settings();
        let requested = |agent: usize| steps[agent].apply(present[agent]);
        let desired = (0..steps.len()).map(|agent| requested(agent).unwrap_or(present[agent]));
        let allowed = self.platform.set(&Vec::from_iter(desired));
        let before = std::mem::replace(&mut self.last, steps.clone());
        self.advance();

        let Reward { utilization, preservation, penalty } = self.reward;
        let observations = self.platform.observations();
        let own = observations.iter().enumerate().map(|(agent, obs)| {
            let health = Health::of(obs, &obs.reading.unwrap_or_default());
            let is_penalized =
                requested(agent) != Some(allowed[agent]) || steps[agent].undoes(before[agent]);
            utilization * health.utilization() + preservation * health.preservation
                - if is_penalized { penalty } else { 0.0 }
        });
        let rewards = match self.method {
            Method::Ppo => own.map(|it| it as f32).collect(),
            Method::MaPpo | Method::Shared => vec![stats::mean(own) as f32; steps.len()],
        };
        (rewards, (self.platform.now() >= EPISODE).then_some(Ending::Truncated))
    }

    fn reset(&mut self) {
        let seed = hash::mix(self.seed, 0);
        *self = Self::new(&self.platform.pool, self.workload, self.method, self.reward, seed);
    }
}
