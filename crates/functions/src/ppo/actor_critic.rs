//! The actor and critic networks, and their PPO update.

use rand::RngExt;
use rand::seq::SliceRandom;
use tailfit_core::stats;
use tailfit_learn::{Activation, Adam, Matrix, Mlp, Parameters, Random, random};

use super::PpoConfig;
use super::loss::{clipped_loss, log_softmax};
use super::transition::{SampledAction, Transition};

const WIDTH: usize = 64;
/// The last layers start this small, so that all actions are about as likely at first.
const OUTPUT_INIT_SCALE: f32 = 0.01;
const MAX_GRAD_NORM: f32 = 0.5;

#[derive(Clone)]
struct Network {
    parameters: Parameters,
    layers: Mlp,
}

impl Network {
    fn new(name: &str, [inputs, outputs]: [usize; 2], random: &mut Random) -> Self {
        let mut parameters = Parameters::default();
        let hidden = (WIDTH, Activation::Squash);
        let shape = [hidden, hidden, (outputs, Activation::Identity)];
        let layers = Mlp::new(&mut parameters, name, inputs, &shape, random);
        if let Some(last) = layers.layers().next_back() {
            parameters.values[last.weights()].iter_mut().for_each(|it| *it *= OUTPUT_INIT_SCALE);
        }
        Self { parameters, layers }
    }

    fn run(&mut self, rows: &[&[f32]]) -> &Matrix {
        self.layers.input.set_rows(rows.iter());
        self.layers.forward(&self.parameters.values, None)
    }

    /// `slope` replaces a transition's outputs with the gradient of its loss.
    fn learn(
        &mut self,
        adam: &mut Adam,
        batches: &[&[&Transition]],
        learning_rate: f32,
        slope: impl Fn(&Transition, &mut [f32]),
    ) {
        let mut gradient = vec![0.0; self.parameters.values.len()];
        for batch in batches {
            let mut outputs =
                self.run(&Vec::from_iter(batch.iter().map(|it| &it.observation[..]))).clone();
            batch.iter().enumerate().for_each(|(at, it)| slope(it, outputs.row_mut(at)));
            self.layers.slope = outputs;
            gradient.fill(0.0);
            self.layers.backward(&self.parameters.values, Some(&mut gradient));
            let length = gradient.iter().map(|it| it * it).sum::<f32>().sqrt();
            let scale = (MAX_GRAD_NORM / length).min((batch.len() as f32).recip());
            gradient.iter_mut().for_each(|it| *it *= scale);
            adam.step(&mut self.parameters.values, &gradient, learning_rate);
        }
    }
}

/// An actor network that chooses actions, and a critic network that estimates the value of a state.
#[derive(Clone)]
pub struct ActorCritic {
    actor: Network,
    critic: Network,
}

impl ActorCritic {
    /// Untrained networks.
    pub fn new(inputs: usize, actions: usize, seed: u64) -> Self {
        let random = &mut random(seed);
        Self {
            actor: Network::new("actor", [inputs, actions], random),
            critic: Network::new("critic", [inputs, 1], random),
        }
    }

    /// The weights of the actor and of the critic.
    pub fn parameters(&mut self) -> [&mut Parameters; 2] {
        [&mut self.actor.parameters, &mut self.critic.parameters]
    }

    /// The likeliest action.
    pub fn best(&mut self, observation: &[f32]) -> usize {
        let logits = self.actor.run(&[observation]).values().iter().enumerate();
        logits.max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(action, _)| action)
    }

    pub(super) fn sample(&mut self, observation: &[f32], random: &mut Random) -> SampledAction {
        let mut logits = self.actor.run(&[observation]).values().to_vec();
        log_softmax(&mut logits);
        let mut left: f32 = random.random();
        let reached = logits.iter().position(|it| {
            left -= it.exp();
            left < 0.0
        });
        let action = reached.unwrap_or(logits.len() - 1);
        SampledAction { action, log_probability: logits[action] }
    }

    pub(super) fn values(&mut self, observations: &[&[f32]]) -> &[f32] {
        self.critic.run(observations).values()
    }
}

/// An actor-critic with its optimisers.
pub(super) struct Learner {
    pub model: ActorCritic,
    /// The actor's and the critic's.
    optimisers: [Adam; 2],
    random: Random,
}

impl Learner {
    pub fn new(model: ActorCritic, random: Random) -> Self {
        let optimisers =
            [&model.actor, &model.critic].map(|it| Adam::new(it.parameters.values.len()));
        Self { model, optimisers, random }
    }

    pub fn learn(&mut self, transitions: &[&Transition], config: &PpoConfig) {
        let advantages: Vec<f64> = transitions.iter().map(|it| it.advantage.into()).collect();
        let (mean, deviation) =
            (stats::mean(advantages.iter().copied()) as f32, stats::deviation(&advantages) as f32);
        let mut epochs = vec![transitions.to_vec(); config.epochs];
        epochs.iter_mut().for_each(|it| it.shuffle(&mut self.random));
        let batches: Vec<&[&Transition]> =
            epochs.iter().flat_map(|it| it.chunks(config.batch)).collect();

        let actor_gradient = |it: &Transition, logits: &mut [f32]| {
            clipped_loss(logits, it.sampled, (it.advantage - mean) / deviation.max(1e-8), config);
        };
        let critic_gradient = |it: &Transition, value: &mut [f32]| value[0] -= it.value;
        let (ActorCritic { actor, critic }, [first, second]) =
            (&mut self.model, &mut self.optimisers);
        rayon::join(
            || actor.learn(first, &batches, config.learning_rate, actor_gradient),
            || critic.learn(second, &batches, config.learning_rate, critic_gradient),
        );
    }
}
