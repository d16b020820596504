//! The controllers that do not learn. Each leaves a function as it is while its metrics are missing.

mod ensure;
mod knative;
mod openwhisk;
mod queueing;

pub use ensure::Ensure;
pub use knative::Knative;
pub use openwhisk::OpenWhisk;
pub use queueing::{Queueing, QueueingSettings};
