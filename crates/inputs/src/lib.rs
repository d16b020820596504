//! Turns the files that users have into the types of `tailfit-core`.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod allocation;
mod error;
mod manifests;
pub mod quantity;
mod samples;
mod source;
mod table;
mod traces;
mod usage;

pub use allocation::{GivenAllocation, read_allocation};
pub use error::InputError;
pub use manifests::read_manifests;
pub use samples::{read_samples, write_samples};
pub use source::Source;
pub use traces::read_traces;
pub use usage::read_usage;
