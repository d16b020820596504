//! Trained networks, and their file.

use serde::{Deserialize, Serialize};
use tailfit_core::hash;
use tailfit_learn::Parameters;
use tailfit_learn::file::{self, FileError, Format, Opened};

use super::Method;
use super::advice::Adjustment;
use super::step_action::StepAction;
use crate::Pool;
use crate::ppo::ActorCritic;

const FORMAT: Format = Format { kind: "policy for functions", version: 1 };
/// `docs/function-benchmarks.md` has the command that makes it.
const SHIPPED: &[u8] = include_bytes!("shipped.safetensors");
/// Each agent's weights take more bytes than this. That bounds the memory that a damaged file can make us allocate.
const MIN_AGENT_BYTES: usize = 30_000;

/// One actor-critic that all functions share, or one for each function.
#[derive(Clone)]
pub struct Policy {
    /// How its agents observe and act.
    pub method: Method,
    /// The function of each actor-critic. The shared actor-critic has an empty name.
    pub(super) functions: Vec<String>,
    pub(super) models: Vec<ActorCritic>,
    /// The number of training steps, summed over all agents.
    pub steps: u64,
}

#[derive(Serialize, Deserialize)]
struct Description {
    method: Method,
    functions: Vec<String>,
    steps: u64,
}

fn new_actor_critic(method: Method, seed: u64) -> ActorCritic {
    match method {
        Method::Ppo => ActorCritic::new(7, StepAction::ALL.len(), seed),
        Method::MaPpo => ActorCritic::new(11, StepAction::ALL.len(), seed),
        Method::Shared => ActorCritic::new(34, Adjustment::COUNT, seed),
    }
}

impl Policy {
    /// The shared policy that comes with tailfit.
    pub fn shipped() -> Result<Self, FileError> {
        Self::from_bytes(SHIPPED)
    }

    pub(super) fn untrained(method: Method, pool: &Pool, seed: u64) -> Self {
        Self { method, functions: Vec::new(), models: Vec::new(), steps: 0 }
            .with_agents_for(pool, seed)
    }

    /// Gives the policy an agent for each function of `pool`, in that order. Existing agents are kept.
    pub(super) fn with_agents_for(self, pool: &Pool, seed: u64) -> Self {
        let functions: Vec<String> = match self.method {
            Method::Shared => vec![String::new()],
            _ => pool.functions.iter().map(|it| it.name.clone()).collect(),
        };
        // The label "brain" is part of the seed, so it must not change.
        let model = |(index, name): (u64, &String)| {
            let seed = hash::mix(hash::derive(seed, "brain"), index);
            let known = self.functions.iter().position(|it| it == name);
            known.map_or_else(|| new_actor_critic(self.method, seed), |at| self.models[at].clone())
        };
        Self { models: (0..).zip(&functions).map(model).collect(), functions, ..self }
    }

    /// Whether it has an agent for this function.
    pub fn serves(&self, function: &str) -> bool {
        self.method == Method::Shared || self.functions.iter().any(|it| it == function)
    }

    /// Each network, with the index of its agent.
    fn networks(&mut self) -> Vec<(String, &mut Parameters)> {
        let models = self.models.iter_mut().enumerate();
        models.flat_map(|(number, it)| it.parameters().map(|it| (number.to_string(), it))).collect()
    }

    /// The content of a policy file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, FileError> {
        let Self { method, steps, .. } = *self;
        let description = Description { method, functions: self.functions.clone(), steps };
        let all =
            Parameters::joined(self.clone().networks().iter().map(|(prefix, it)| (prefix, &**it)));
        file::write(FORMAT, &description, &all)
    }

    /// Reads a policy file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let opened = Opened::new(bytes, FORMAT)?;
        let Description { method, functions, steps } = opened.description()?;
        let most = if method == Method::Shared { 1 } else { bytes.len() / MIN_AGENT_BYTES };
        if !(1..=most).contains(&functions.len()) {
            return Err(FileError::Damaged("its agents do not match its weights".into()));
        }
        let models = vec![new_actor_critic(method, 0); functions.len()];
        let mut policy = Self { method, models, functions, steps };
        opened.load_joined(policy.networks())?;
        Ok(policy)
    }
}
