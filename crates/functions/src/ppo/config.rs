//! The hyperparameters of PPO.

/// The constants of training.
#[derive(Clone, Copy, Debug)]
pub struct PpoConfig {
    /// The learning rate.
    pub learning_rate: f32,
    /// What a reward is worth for each step that it is away.
    pub discount: f32,
    /// The lambda of generalised advantage estimation.
    pub gae_lambda: f32,
    /// How far an action's probability may move in a round, as a share of itself.
    pub clip: f32,
    /// The weight of the bonus for entropy.
    pub entropy: f32,
    /// How often a round learns from each step.
    pub epochs: usize,
    /// The steps in one update.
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
