//! One agent for each function, as in MA-PPO (Qiu et al., EuroMLSys 2022).

mod advice;
mod features;
mod policy;
mod pool_environment;
mod random_environment;
mod step_action;
mod training;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use tailfit_core::Millis;

use crate::control::Memories;
use crate::ppo::ActorCritic;
use crate::{Controller, Observation, Pool, Setting};
use advice::Departure;
use features::{Features, Senses};
pub use policy::Policy;
pub use pool_environment::{PoolEnvironment, Reward};
use step_action::Move;
pub use training::{TrainingConfig, Watcher};

const PERIOD: Millis = Millis::from_seconds(5.0);
/// The most containers that a function has had fades by this in a period, so by half in ten minutes.
const PEAK_FADING: f64 = 0.994;

/// How agents observe, act and are rewarded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    /// Each has a network, an observation and a reward of its own.
    #[serde(rename = "ppo")]
    Ppo,
    /// The paper's: each also sees four means over its peers, and all get the mean reward.
    #[serde(rename = "ma-ppo-paper")]
    MaPpo,
    /// Ours: one network for all, which acts by departing from a queueing formula's advice.
    #[serde(rename = "ma-ppo")]
    Shared,
}

impl Method {
    /// As the command line names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ppo => "ppo",
            Self::MaPpo => "ma-ppo-paper",
            Self::Shared => "ma-ppo",
        }
    }

    /// The rounds in which the agents of this many functions make about six million decisions.
    pub fn usual_rounds(self, functions: usize) -> usize {
        if self == Self::Shared { 300 } else { (3000 / functions.max(1)).clamp(100, 600) }
    }

    /// It has learned nothing.
    fn brain(self, seed: u64) -> ActorCritic {
        match self {
            Self::Ppo => ActorCritic::new(7, Move::ALL.len(), seed),
            Self::MaPpo => ActorCritic::new(11, Move::ALL.len(), seed),
            Self::Shared => ActorCritic::new(34, Departure::COUNT, seed),
        }
    }
}

/// The share of one function's requests that the shared policy lets miss in order to save a core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thrift(pub f64);

impl Thrift {
    /// So a spare container of 125m must save half a percent of them.
    pub const USUAL: Self = Self(0.04);
    /// What the policy is trained on.
    pub const RANGE: RangeInclusive<f64> = 0.002..=0.8;
}

/// Trained agents as a controller. A function with no agent or no metrics gets a safe rule: the most
/// containers that it has lately had, and more on demand.
#[derive(Clone)]
pub struct Agents {
    method: Method,
    /// By the name of their function. With none, the shared method takes the advice as it is.
    brains: BTreeMap<String, ActorCritic>,
    senses: Senses,
    memories: Memories<Memory>,
}

#[derive(Clone, Default)]
struct Memory {
    direction: [i8; 2],
    peak: f64,
}

impl Agents {
    /// Only the shared policy heeds `thrift`.
    pub fn new(policy: &Policy, pool: &Pool, thrift: Thrift) -> Self {
        Self {
            method: policy.method,
            brains: policy.seats.iter().cloned().zip(policy.brains.iter().cloned()).collect(),
            senses: Senses::new(policy.method, pool, thrift),
            memories: Memories::default(),
        }
    }

    /// The advice that the shared policy starts from, with nothing learned.
    pub fn advice_alone(pool: &Pool, thrift: Thrift) -> Self {
        let (brains, memories) = Default::default();
        Self {
            method: Method::Shared,
            brains,
            senses: Senses::new(Method::Shared, pool, thrift),
            memories,
        }
    }
}

/// The setting, and the direction of the action. `None` if the function has no agent.
fn act(
    method: Method,
    brains: &mut BTreeMap<String, ActorCritic>,
    sight: &Observation<'_>,
    seen: &Features,
) -> Option<(Setting, [i8; 2])> {
    let Observation { function, setting, containers, .. } = *sight;
    if method == Method::Shared {
        let chosen = brains.values_mut().next().map(|it| Departure::number(it.best(&seen.inputs)));
        let departure = chosen.unwrap_or(Departure::NONE);
        return Some((departure.from(seen.advice, function, setting), departure.direction()));
    }
    let step = Move::ALL[brains.get_mut(&function.name)?.best(&seen.inputs)];
    // It takes up the containers that were started on demand meanwhile.
    let kept =
        if setting.on_demand { containers.max(setting.containers) } else { setting.containers };
    let present = Setting { containers: kept, on_demand: false, ..setting };
    Some((step.from(present).unwrap_or(present), step.direction()))
}

impl Controller for Agents {
    fn period(&self) -> Millis {
        PERIOD
    }

    fn decide(&mut self, sights: &[Observation<'_>]) -> Vec<Setting> {
        let last = self.memories.map(sights, |memory, _| memory.direction);
        let mut observations = self.senses.observe(sights, &last).into_iter();
        self.memories.map(sights, |memory, sight| {
            memory.peak = (memory.peak * PEAK_FADING).max(sight.setting.containers.into());
            let safe = Setting {
                containers: (memory.peak as u32).max(1),
                on_demand: true,
                ..sight.setting
            };
            let acted = observations
                .next()
                .flatten()
                .and_then(|seen| act(self.method, &mut self.brains, sight, &seen));
            let setting;
            (setting, memory.direction) = acted.unwrap_or((safe, [0; 2]));
            setting
        })
    }
}
