//! The hyperparameters of PPO.

/// The hyperparameters.
#[derive(Clone, Copy, Debug)]
pub struct PpoConfig {
    /// The learning rate.
    pub learning_rate: f32,
    /// The discount factor, gamma.
    pub discount: f32,
    /// The lambda of generalised advantage estimation.
    pub gae_lambda: f32,
    /// How far an action's probability may move in a round, as a share of itself.
    pub clip: f32,
    /// The weight of the bonus for entropy.
    pub entropy: f32,
    /// The passes over the rollouts in each round.
    pub epochs: usize,
    /// The size of a minibatch.
    pub batch: usize,
    /// The steps that each environment is played for in a round.
    pub horizon: usize,
}

impl Default for PpoConfig {
    fn default() -> Self {
        Self {
            learning_rate: 3e-4,
            discount: 0.99,
            gae_lambda: 0.95,
            clip: 0.2,
            entropy: 0.01,
            epochs: 5,
            batch: 64,
            horizon: 256,
        }
    }
}
