//! What a rollout records of each step.

/// An action that was taken.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub action: usize,
    /// Under the policy that took it.
    pub log_probability: f32,
}

/// One agent's step.
pub(super) struct Lesson {
    pub observation: Vec<f32>,
    pub choice: Choice,
    pub reward: f32,
    pub advantage: f32,
    /// What the critic should have said.
    pub value: f32,
}
