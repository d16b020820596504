//! Typed Kubernetes objects, from files or the API, and the actuator.

pub mod manifests;
