//! The twin against queueing theory, and as a controller would drive it.
#![allow(clippy::unwrap_used, reason = "test helpers may fail loudly too")]

mod apps;
mod changes;
mod runtimes;
mod theory;
