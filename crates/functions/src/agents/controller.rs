//! Runs a trained policy as a controller.

use std::collections::BTreeMap;

use tailfit_core::Millis;

use super::Policy;
use super::advice::Departure;
use super::features::{Features, Senses};
use super::method::{Method, PERIOD, Thrift};
use super::step_action::Move;
use crate::control::Memories;
use crate::ppo::ActorCritic;
use crate::{Controller, Observation, Pool, Setting};

/// The most containers that a function has had fades by this in a period, so by half in ten minutes.
const PEAK_FADING: f64 = 0.994;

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
