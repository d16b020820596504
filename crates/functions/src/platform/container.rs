//! One simulated container.

use std::collections::VecDeque;

use tailfit_core::{Cores, Mebibytes, Millis, Nanos};

use super::function_state::Request;

/// A request in a container's slot.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub container: usize,
    pub request: Request,
    pub began: Nanos,
}

#[derive(Default)]
pub(super) struct Container {
    pub function: usize,
    pub node: usize,
    pub cpu: Cores,
    pub memory: Mebibytes,
    /// How many of its slots are taken.
    pub serving: u32,
    /// Its own queue, which is used only where there is no gateway.
    pub queue: VecDeque<Request>,
    pub ready_since: Nanos,
    pub idle_since: Nanos,
    /// The number of the last reading in which it served.
    pub served_in: u64,
    /// The CPU time that it has requested and used since it was last billed.
    pub requested: Millis,
    pub used: Millis,
    pub metered: Nanos,
}
