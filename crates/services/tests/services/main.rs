//! Models, the solver and throttling detection, on invented applications.
#![allow(clippy::unwrap_used, reason = "test helpers may fail loudly too")]

mod apps;
mod models;
mod solver;
mod throttling;
