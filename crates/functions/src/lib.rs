//! Serverless functions that share one pool of CPU, and the controllers that divide it.
//!
//! A [`Controller`] wishes for each function's [`Setting`], the [`shield`] cuts that to what is
//! safe, and [`replay`] scores the result on a simulated platform. [`agents`] are the controllers
//! that learn, by [`ppo`].
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

pub mod agents;
mod control;
mod durations;
mod platform;
mod pool;
pub mod ppo;
mod replay;
pub mod rivals;
mod shield;

pub use control::{Controller, Reading, Setting, Sight};
pub use durations::Durations;
pub use pool::{CPU_STEP, Function, MEMORY_STEP, Misfit, Pool};
pub use replay::{Blackout, FunctionScore, Score, replay};
pub use shield::shield;
