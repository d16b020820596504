//! Runs a trained policy as a controller.

use std::collections::BTreeMap;

use tailfit_core::Millis;

use super::Policy;
use super::advice::Adjustment;
use super::features::{FeatureExtractor, Features};
use super::method::{Method, PERIOD, Thrift};
use super::step_action::StepAction;
use crate::control::PerFunction;
use crate::ppo::ActorCritic;
use crate::{Controller, Observation, Pool, Setting};

/// The decay of a function's peak container count in each period. The peak halves in ten minutes.
const PEAK_DECAY: f64 = 0.994;

/// Trained agents as a controller. A function with no agent or no metrics falls back to a safe rule: it keeps its
/// recent peak of containers, and starts more on demand.
#[derive(Clone)]
pub struct Agents {
    method: Method,
    /// By function name. If this is empty, the shared method follows the advice unchanged.
    models: BTreeMap<String, ActorCritic>,
    extractor: FeatureExtractor,
    states: PerFunction<AgentState>,
}

#[derive(Clone, Default)]
struct AgentState {
    direction: [i8; 2],
    peak: f64,
}

impl Agents {
    /// Only the shared policy uses `thrift`.
    pub fn new(policy: &Policy, pool: &Pool, thrift: Thrift) -> Self {
        let models = policy.functions.iter().cloned().zip(policy.models.iter().cloned()).collect();
        let extractor = FeatureExtractor::new(policy.method, pool, thrift);
        Self { method: policy.method, models, extractor, states: PerFunction::default() }
    }

    /// The advice that the shared policy starts from, with nothing learned.
    pub fn advice_alone(pool: &Pool, thrift: Thrift) -> Self {
        let (models, states) = Default::default();
        let extractor = FeatureExtractor::new(Method::Shared, pool, thrift);
        Self { method: Method::Shared, models, extractor, states }
    }
}

/// The setting, and the direction of the action. `None` if the function has no agent.
fn act(
    method: Method,
    models: &mut BTreeMap<String, ActorCritic>,
    obs: &Observation<'_>,
    features: &Features,
) -> Option<(Setting, [i8; 2])> {
    let Observation { function, setting, containers, .. } = *obs;
    if method == Method::Shared {
        let chosen =
            models.values_mut().next().map(|it| Adjustment::from_index(it.best(&features.inputs)));
        let adjustment = chosen.unwrap_or(Adjustment::NONE);
        let adjusted = adjustment.apply(features.advice, function, setting);
        return Some((adjusted, adjustment.direction()));
    }
    let step = StepAction::ALL[models.get_mut(&function.name)?.best(&features.inputs)];
    // Keep the containers that were started on demand under the fallback rule.
    let kept =
        if setting.on_demand { containers.max(setting.containers) } else { setting.containers };
    let present = Setting { containers: kept, on_demand: false, ..setting };
    Some((step.apply(present).unwrap_or(present), step.direction()))
}

impl Controller for Agents {
    fn period(&self) -> Millis {
        PERIOD
    }

    fn decide(&mut self, observations: &[Observation<'_>]) -> Vec<Setting> {
        let last = self.states.map(observations, |state, _| state.direction);
        let mut features = self.extractor.observe(observations, &last).into_iter();
        self.states.map(observations, |state, obs| {
            state.peak = (state.peak * PEAK_DECAY).max(obs.setting.containers.into());
            let safe =
                Setting { containers: (state.peak as u32).max(1), on_demand: true, ..obs.setting };
            let own = features.next().flatten();
            let acted = own.and_then(|it| act(self.method, &mut self.models, obs, &it));
            let (setting, direction) = acted.unwrap_or((safe, [0; 2]));
            state.direction = direction;
            setting
        })
    }
}
