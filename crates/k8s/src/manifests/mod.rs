//! Describes workloads in core's terms, from manifests in files or from objects of the API.
//!
//! `files` reads documents, `decode` types them, and `related` joins each workload to the
//! autoscalers, budgets and policies that affect it.

mod allocation;
mod autoscaler;
mod decode;
mod delivery;
mod disruption;
mod fields;
mod files;
mod from_metrics;
mod namespace;
mod pod;
mod quota;
mod related;
mod runtime;
mod workload;

pub use allocation::{GivenAllocation, PlannedService, read_allocation};
pub use files::read_manifests;
pub use from_metrics::fetch_metrics;
pub use related::describe;
