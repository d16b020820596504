//! The operator against a stand-in for Kubernetes, on a paused clock that the tests move.
#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers may fail loudly too")]

mod api;
mod bursts;
mod conflicts;
mod data;
mod failures;
mod full_node;
mod memory;
mod modes;
mod nodes;
mod pools;
mod releases;
mod restarts;
mod rollbacks;
mod shop;
mod sizes;
mod stored;
mod workers;
mod world;
