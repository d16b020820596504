//! Warns of containers that are about to fail, and helps those whose pods ask for it. It never
//! deletes or restarts a pod.

mod container;
mod memory;
mod monitor;

pub(crate) use monitor::FailureMonitor;
