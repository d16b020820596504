//! Proximal policy optimisation (Schulman et al., 2017), for one agent or several.
//!
//! Each round, every environment is played for a while under the present policies. Each step is
//! then given an advantage, and the policies move towards the steps that did well, by a clipped amount.

mod actor_critic;
mod config;
mod environment;
mod loss;
mod rollout;
mod trainer;
mod transition;

pub use actor_critic::ActorCritic;
pub use config::PpoConfig;
pub use environment::{Ending, Environment};
pub use trainer::Trainer;
