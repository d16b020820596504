//! Keeps latency objectives on Kubernetes, with the controller and the guard that a replay runs.
//!
//! [`process::run`] elects a leader, which runs an [`Operator`]. That has a `kube` controller for
//! each of the two resources, a monitor that warns of failing containers, and a loop that releases
//! the workloads of deleted objectives. [`Workers`] read the sources and train in the background.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod clock;
mod conflicts;
mod context;
mod controller;
pub mod crd;
mod events;
pub mod explain;
mod failure_monitor;
mod lease;
pub mod log;
pub mod metrics;
mod model_bundle;
mod model_key;
mod objective;
mod observation;
mod operator;
mod orphans;
mod pending_pods;
mod pool;
pub mod preflight;
pub mod process;
pub mod release_command;
mod release_tracker;
mod route_mapping;
mod scalable;
mod scaler;
mod server;
mod status;
mod store;
pub mod workers;

pub use clock::Clock;
pub use context::{Settings, Store};
pub use lease::{Candidate, Role};
pub use model_bundle::ModelBundle;
pub use model_key::ModelKey;
pub use objective::ValidSpec;
pub use operator::Operator;
pub use workers::Workers;
