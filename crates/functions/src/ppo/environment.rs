//! The interface between PPO and the task that it learns.

/// Why an episode is over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The episode reached a terminal state.
    Terminal,
    /// The episode reached its time limit, so the critic estimates the remaining return.
    Truncated,
}

/// An environment with a fixed number of agents, which all act at the same time.
pub trait Environment: Send {
    /// What each agent sees now.
    fn observations(&self) -> &[Vec<f32>];

    /// Takes each agent's action, and gives its reward.
    fn step(&mut self, actions: &[usize]) -> (Vec<f32>, Option<Ending>);

    /// Begins another episode.
    fn reset(&mut self);
}
