//! A discrete-event simulation of an application's pods on nodes, under CFS quotas.
//!
//! Compile an [`App`](tailfit_core::App) to a [`Blueprint`] once. A [`Twin`] then advances to a
//! given time and takes changes in between; a [`Trial`] runs one fixed allocation to its end.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod agenda;
mod arrivals;
mod blueprint;
mod cluster;
mod cpu;
mod engine;
mod nodes;
mod rollout;
mod settings;
mod slab;
mod spans;
mod trial;

pub use blueprint::Blueprint;
pub use cluster::{Cluster, PodId, PodStatus, Refused, ServiceCounters, Trouble};
pub use engine::{TIME_SLICE, Twin};
pub use settings::{Balancing, Nodes, Settings};
pub use trial::Trial;
