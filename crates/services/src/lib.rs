//! The cheapest replicas and pod sizes that meet latency objectives: GRAF's sample collector,
//! latency model and solver, with tailfit's improvements on them.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

pub mod bindings;
pub mod check;
pub mod collector;
pub mod control;
mod limits;
pub mod model;
pub mod plan;
pub mod prediction;
pub mod proposal;
pub mod solver;
mod summary;
mod system;

pub use limits::Limits;
pub use summary::SystemSummary;
pub use system::System;
