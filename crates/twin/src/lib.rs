//! A discrete-event simulation of an application's pods on nodes, under CFS quotas.
//!
//! Compile an [`App`](tailfit_core::App) to a [`CompiledApp`] once. A [`Twin`] then advances to a
//! given time and takes changes in between; a [`LoadTest`] runs one fixed allocation to its end.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod agenda;
mod arrivals;
mod cluster;
mod compiled_app;
mod cpu;
mod engine;
mod load_test;
mod nodes;
mod rollout;
mod settings;
mod slab;
mod spans;

pub use cluster::{Cluster, Fault, PodId, PodStatus, Refused, ServiceCounters};
pub use compiled_app::CompiledApp;
pub use engine::{TIME_SLICE, Twin};
pub use load_test::LoadTest;
pub use settings::{Balancing, Nodes, Settings};
