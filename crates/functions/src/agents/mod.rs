//! One agent for each function, as in MA-PPO (Qiu et al., EuroMLSys 2022).

mod arena;
mod moves;
mod senses;

use std::collections::BTreeMap;

use tailfit_core::{Millis, Workload, hash};

use crate::control::Memories;
use crate::ppo::{Brain, Settings, Training};
use crate::{Controller, Misfit, Pool, Setting, Sight};
pub use arena::{Arena, Reward};
use moves::Move;
use senses::Senses;

const PERIOD: Millis = Millis::from_seconds(5.0);
/// It does not depend on the machine, so neither does the result.
const ARENAS: u64 = 8;
/// The most containers that a function has had fades by this in a period, so by half in ten minutes.
const PEAK_FADING: f64 = 0.994;

/// How agents observe, and are rewarded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Each has a network, an observation and a reward of its own.
    Ppo,
    /// The paper's: each also sees four means over its peers, and all get the mean reward.
    MaPpo,
    /// The same with one network for all, which is also told what makes functions comparable.
    Shared,
}

impl Method {
    /// Each method observes what the one before does, and more.
    const fn inputs(self) -> usize {
        match self {
            Self::Ppo => 7,
            Self::MaPpo => 11,
            Self::Shared => 20,
        }
    }

    /// A training from nothing, to be advanced a round at a time.
    pub fn training<'a>(
        self,
        pool: &Pool,
        workload: &'a Workload,
        reward: Reward,
        seed: u64,
    ) -> Result<Training<Arena<'a>>, Misfit> {
        let key = |purpose, index: u64| hash::mix(hash::derive(seed, purpose), index);
        let count = if self == Self::Shared { 1 } else { pool.functions.len() as u64 };
        let brains =
            (0..count).map(|it| Brain::new(self.inputs(), Move::ALL.len(), key("brain", it)));
        let arenas =
            (0..ARENAS).map(|it| Arena::new(pool, workload, self, reward, key("arena", it)));
        Ok(Training::new(
            brains.collect(),
            arenas.collect::<Result<_, _>>()?,
            Settings::default(),
            seed,
        ))
    }
}

/// Trained agents as a controller. A function with no agent or no metrics gets a safe rule: the most
/// containers that it has lately had, and more on demand.
#[derive(Clone)]
pub struct Agents {
    method: Method,
    brains: Vec<Brain>,
    /// Which brain is each function's, unless one is shared.
    seats: BTreeMap<String, usize>,
    senses: Senses,
    memories: Memories<Memory>,
}

#[derive(Clone, Default)]
struct Memory {
    last: Move,
    peak: f64,
}

impl Agents {
    /// With the brains of a [`Method::training`] on `pool`.
    pub fn new(method: Method, pool: &Pool, brains: Vec<Brain>) -> Self {
        let seats = pool.functions.iter().map(|it| it.name.clone()).zip(0..brains.len()).collect();
        Self { method, brains, seats, senses: Senses::default(), memories: Memories::default() }
    }
}

impl Controller for Agents {
    fn period(&self) -> Millis {
        PERIOD
    }

    fn decide(&mut self, sights: &[Sight<'_>]) -> Vec<Setting> {
        let last = self.memories.map(sights, |memory, _| memory.last);
        let mut observations = self.senses.observe(self.method, sights, &last).into_iter();
        self.memories.map(sights, |memory, &Sight { function, setting, containers, .. }| {
            let seat = if self.method == Method::Shared {
                Some(&0)
            } else {
                self.seats.get(&function.name)
            };
            let brain = seat.and_then(|it| self.brains.get_mut(*it));
            memory.peak = (memory.peak * PEAK_FADING).max(setting.containers.into());
            let Some((observation, brain)) = observations.next().flatten().zip(brain) else {
                memory.last = Move::default();
                return Setting {
                    containers: (memory.peak as u32).max(1),
                    on_demand: true,
                    ..setting
                };
            };
            memory.last = Move::ALL[brain.best(&observation)];
            // It takes up the containers that were started on demand meanwhile.
            let kept = if setting.on_demand {
                containers.max(setting.containers)
            } else {
                setting.containers
            };
            let present = Setting { containers: kept, on_demand: false, ..setting };
            memory.last.from(present).unwrap_or(present)
        })
    }
}
