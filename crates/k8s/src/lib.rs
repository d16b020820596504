//! Typed Kubernetes objects, from files or the API, and the actuator.

pub mod manifests;
pub mod patch;
pub mod quantity;
pub mod selector;
pub mod workload_object;
