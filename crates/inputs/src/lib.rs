//! Turns the files that users have into the types of `tailfit-core`.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod config;
mod decompress;
mod documents;
mod error;
mod functions;
mod history;
mod kubectl_top;
mod load_profile;
mod numbers;
mod pool;
pub mod quantity;
mod samples;
mod sequences;
mod source;
mod stream;
mod table;
mod time_column;
mod traces;
mod traffic;
mod usage;

pub use config::read_config;
pub use documents::{document_files, list, quantity_of, read_documents};
pub use error::{Fault, InputError};
pub use functions::{FunctionRow, read_functions};
pub use history::{read_history, write_history};
pub use kubectl_top::read_top;
pub use load_profile::{read_workload, write_workload};
pub use pool::{percentiles, read_pool, write_pool};
pub use samples::{read_samples, write_samples};
pub use sequences::{read_sequences, write_sequences};
pub use source::Source;
pub use table::escape_formula;
pub use traces::{read_traces, scan_traces};
pub use traffic::read_traffic;
pub use usage::{read_usage, write_usage};
