//! The platform as an environment to learn in, with the paper's reward.

use tailfit_core::{LoadProfile, Millis, hash, stats};

use super::features::{Health, Senses};
use super::method::{Method, PERIOD, Thrift};
use super::step_action::Move;
use crate::platform::Platform;
use crate::ppo::{Ending, Environment};
use crate::{Pool, Setting};

const EPISODE: Millis = Millis::from_seconds(1200.0);

/// What an agent is rewarded for.
#[derive(Clone, Copy, Debug)]
pub struct Reward {
    /// The paper's α, on the use of CPU and memory.
    pub utilization: f64,
    /// Its β, on keeping the objective.
    pub preservation: f64,
    /// For a move that is not allowed, or that undoes the last.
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
    senses: Senses,
    last: Vec<Move>,
    observations: Vec<Vec<f32>>,
}

impl<'a> PoolEnvironment<'a> {
    /// At the start of an episode. The pool must pass its check.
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
        let (senses, last) =
            (Senses::new(method, pool, Thrift::USUAL), vec![Move::default(); pool.functions.len()]);
        let mut arena = Self {
            workload,
            method,
            reward,
            seed,
            platform,
            senses,
            last,
            observations: Vec::new(),
        };
        arena.advance();
        arena
    }

    fn advance(&mut self) {
        self.platform.run(PERIOD);
        let last = Vec::from_iter(self.last.iter().map(|it| it.direction()));
        let observations = self.senses.observe(&self.platform.sights(), &last);
        self.observations = observations.into_iter().flatten().map(|it| it.inputs).collect();
    }
}

impl Environment for PoolEnvironment<'_> {
    fn observations(&self) -> &[Vec<f32>] {
        &self.observations
    }

    fn step(&mut self, actions: &[usize]) -> (Vec<f32>, Option<Ending>) {
        let moves: Vec<Move> = actions.iter().map(|it| Move::ALL[*it]).collect();
        let present: Vec<Setting> = self.platform.sights().iter().map(|it| it.setting).collect();
        let wished = |agent: usize| moves[agent].from(present[agent]);
        let wishes = (0..moves.len()).map(|agent| wished(agent).unwrap_or(present[agent]));
        let allowed = self.platform.set(&Vec::from_iter(wishes));
        let before = std::mem::replace(&mut self.last, moves.clone());
        self.advance();

        let Reward { utilization, preservation, penalty } = self.reward;
        let sights = self.platform.sights();
        let own = sights.iter().enumerate().map(|(agent, sight)| {
            let health = Health::of(sight, &sight.reading.unwrap_or_default());
            let is_wrong =
                wished(agent) != Some(allowed[agent]) || moves[agent].undoes(before[agent]);
            utilization * health.utilization() + preservation * health.preservation
                - if is_wrong { penalty } else { 0.0 }
        });
        let rewards = match self.method {
            Method::Ppo => own.map(|it| it as f32).collect(),
            Method::MaPpo | Method::Shared => vec![stats::mean(own) as f32; moves.len()],
        };
        (rewards, (self.platform.now() >= EPISODE).then_some(Ending::Truncated))
    }

    fn reset(&mut self) {
        *self = Self::new(
            &self.platform.pool,
            self.workload,
            self.method,
            self.reward,
            hash::mix(self.seed, 0),
        );
    }
}
