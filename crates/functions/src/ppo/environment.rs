//! The interface between PPO and the task that it learns.

/// Why an episode is over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// Nothing could follow.
    Terminal,
    /// Its time is up, so what would have followed is estimated.
    Truncated,
}

/// A world with a fixed number of agents, who act at once.
pub trait Environment: Send {
    /// What each agent sees now.
    fn observations(&self) -> &[Vec<f32>];

    /// Takes each agent's action, and gives its reward.
    fn step(&mut self, actions: &[usize]) -> (Vec<f32>, Option<Ending>);

    /// Begins another episode.
    fn reset(&mut self);
}
