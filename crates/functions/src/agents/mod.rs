//! One agent for each function, as in MA-PPO (Qiu et al., EuroMLSys 2022).

mod advice;
mod controller;
mod features;
mod method;
mod policy;
mod pool_environment;
mod random_environment;
mod step_action;
mod training;

pub use controller::Agents;
pub use method::{Method, Thrift};
pub use policy::Policy;
pub use pool_environment::{PoolEnvironment, Reward};
pub use training::TrainingConfig;
