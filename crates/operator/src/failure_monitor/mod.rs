//! Warns of containers that are about to fail, and helps those whose pods ask for it. It ends nothing.

mod container;
mod memory;
mod monitor;

pub(crate) use monitor::FailureMonitor;
