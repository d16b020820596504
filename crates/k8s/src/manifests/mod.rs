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
mod hpa_behavior;
mod namespace;
mod placement;
mod pod;
mod quota;
mod related;
mod running_pod;
mod runtime;
mod workload;

pub use allocation::{GivenAllocation, PlannedService, read_allocation};
pub(crate) use files::ManifestReader;
pub use files::{ClusterObjects, read_cluster_objects, read_manifests};
pub use from_metrics::{fetch_metrics, rebuild_workloads};
pub use related::describe;
pub use running_pod::RunningPod;
