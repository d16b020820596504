//! What a rollout records of each step.

/// An action that was taken.
#[derive(Clone, Copy)]
pub(super) struct SampledAction {
    pub action: usize,
    /// The action's log-probability under the policy that took it.
    pub log_probability: f32,
}

/// One agent's step.
pub(super) struct Transition {
    pub observation: Vec<f32>,
    pub sampled: SampledAction,
    pub reward: f32,
    pub advantage: f32,
    /// The return, which is the critic's target.
    pub value: f32,
}
