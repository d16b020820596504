//! The only code that knows Kubernetes' own objects. It reads [`manifests`] and the API into the
//! same types, says who owns a workload, and makes every change through the [`actuator`].
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

pub mod access;
pub mod actuator;
mod cache;
pub mod cluster;
pub mod connection;
mod error;
mod hpa;
pub mod kinds;
mod managed_fields;
pub mod manifests;
pub mod ownership;
pub mod patch;
pub mod pod;
pub mod pod_metrics;
pub mod quantity;
mod reflector;
pub mod selector;
mod snapshot;
pub mod staging;
pub mod time;
mod workload;
pub mod workload_object;

pub use cache::Cache;
pub use error::ApiError;
use error::Result;
pub use hpa::Hpa;
pub use kinds::WorkloadName;
pub use managed_fields::ReplicaField;
pub use reflector::{Namespaced, Reflector, Watchable};
pub use snapshot::Snapshot;
pub use workload::{PodShortfall, Workload};
