//! Collects a rollout from one environment, with its advantages and returns.

use tailfit_learn::Random;

use super::loss::advantages;
use super::transition::{SampledAction, Transition};
use super::{ActorCritic, Ending, Environment, PpoConfig};

/// Rewards are scaled so that a constant reward of one has this discounted value.
const LARGEST_VALUE: f32 = 10.0;

/// Returns the transitions for each actor-critic.
pub(super) fn collect_rollout(
    environment: &mut impl Environment,
    models: &mut [ActorCritic],
    config: &PpoConfig,
    random: &mut Random,
) -> Vec<Vec<Transition>> {
    let (agents, count) = (environment.observations().len(), models.len());
    let lists = |count: usize| -> Vec<Vec<Transition>> { (0..count).map(|_| Vec::new()).collect() };
    let (mut open, mut closed) = (lists(agents), lists(count));
    for step in 1..=config.horizon {
        let observations = environment.observations().to_vec();
        let choose = |(agent, obs): (usize, &Vec<f32>)| models[agent % count].sample(obs, random);
        let sampled: Vec<SampledAction> = observations.iter().enumerate().map(choose).collect();
        let (rewards, ending) =
            environment.step(&Vec::from_iter(sampled.iter().map(|it| it.action)));
        for (agent, observation) in observations.into_iter().enumerate() {
            let (sampled, reward) = (sampled[agent], rewards[agent]);
            let transition =
                Transition { observation, sampled, reward, advantage: 0.0, value: 0.0 };
            open[agent].push(transition);
        }
        if ending.is_some() || step == config.horizon {
            for (agent, transitions) in open.iter_mut().enumerate() {
                let next =
                    (ending != Some(Ending::Terminal)).then(|| &environment.observations()[agent]);
                estimate_advantages(transitions, next, &mut models[agent % count], config);
                closed[agent % count].append(transitions);
            }
        }
        if ending.is_some() {
            environment.reset();
        }
    }
    closed
}

/// `next` is the observation after the last step, or `None` if that state is terminal.
fn estimate_advantages(
    transitions: &mut [Transition],
    next: Option<&Vec<f32>>,
    model: &mut ActorCritic,
    config: &PpoConfig,
) {
    let observations = transitions.iter().map(|it| &it.observation).chain(next);
    let mut values = model.values(&Vec::from_iter(observations.map(Vec::as_slice))).to_vec();
    values.resize(transitions.len() + 1, 0.0);
    let scale = LARGEST_VALUE * (1.0 - config.discount);
    let rewards: Vec<f32> = transitions.iter().map(|it| it.reward * scale).collect();
    let advantages = advantages(&rewards, &values, config);
    for ((transition, advantage), value) in transitions.iter_mut().zip(advantages).zip(values) {
        (transition.advantage, transition.value) = (advantage, value + advantage);
    }
}
