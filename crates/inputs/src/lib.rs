//! Turns the files that users have into the types of `tailfit-core`.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod clock;
mod config;
mod documents;
mod error;
mod expansion;
mod functions;
mod numbers;
mod pool;
pub mod quantity;
mod samples;
mod sequences;
mod source;
mod table;
mod top;
mod traces;
mod traffic;
mod usage;
mod workload;

pub use config::read_config;
pub use documents::{document_files, list, quantity_of, read_documents};
pub use error::{Fault, InputError};
pub use functions::{FunctionRow, read_functions};
pub use pool::{percentiles, read_pool, write_pool};
pub use samples::{read_samples, write_samples};
pub use sequences::{read_sequences, write_sequences};
pub use source::Source;
pub use top::read_top;
pub use traces::{read_traces, scan_traces};
pub use traffic::read_traffic;
pub use usage::{read_usage, write_usage};
pub use workload::{read_workload, write_workload};
