//! A discrete-event simulation of an application's pods on nodes, under CFS quotas.
//!
//! Compile an [`App`](tailfit_core::App) to a [`CompiledApp`] once. A [`Twin`] then advances to a
//! given time and takes changes in between; a [`LoadTest`] runs one fixed allocation to its end.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod arrivals;
mod batches;
mod cluster;
mod compiled_app;
mod cpu;
mod engine;
mod event_queue;
mod load_test;
mod neighbours;
mod nodes;
mod pod;
mod rollout;
mod settings;
mod slab;
mod slots;
mod spans;

pub use cluster::{Cluster, Fault, Refused, ServiceCounters};
pub use compiled_app::CompiledApp;
pub use cpu::TIME_SLICE;
pub use engine::Twin;
pub use load_test::{LoadTest, Throttled};
pub use pod::{PodId, PodStatus};
pub use rollout::Strategy;
pub use settings::{Balancing, Settings};
