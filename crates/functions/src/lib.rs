//! Serverless functions that share one pool of CPU, and the controllers that divide it.
//!
//! A [`Controller`] proposes each function's [`Setting`], the [`shield`] limits that to what is
//! safe, and [`replay`] scores the result on a simulated platform. [`agents`] are the controllers
//! that learn, by [`ppo`].
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

pub mod actions;
pub mod agents;
pub mod comparison;
mod control;
mod durations;
mod error;
mod function;
mod platform;
mod pool;
pub mod ppo;
mod queueing_theory;
mod rationing;
mod replay;
pub mod rivals;
mod shield;
mod sizing;

pub use control::{Controller, Observation, Reading, Setting};
pub use durations::Durations;
pub use error::PoolError;
pub use function::{Function, MEMORY_STEP};
pub use pool::Pool;
pub use queueing_theory::erlang_c;
pub use rationing::{Rationed, Rationing};
pub use replay::{Blackout, FunctionScore, Score, replay, timeline_step};
pub use shield::shield;
pub use sizing::USUAL_HEADROOM;
pub use tailfit_core::CPU_STEP;
