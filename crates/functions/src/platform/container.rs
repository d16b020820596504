//! One simulated container.

use std::collections::VecDeque;

use tailfit_core::{Cores, Mebibytes, Millis, Nanos};

use super::function_state::Request;

#[derive(Default)]
pub(super) struct Container {
    pub function: usize,
    pub node: usize,
    pub cpu: Cores,
    pub memory: Mebibytes,
    /// The request that it serves, and when that began.
    pub serving: Option<(Request, Nanos)>,
    /// Its own queue, which is used only where there is no gateway.
    pub queue: VecDeque<Request>,
    pub is_ready: bool,
    pub idle_since: Nanos,
    /// The number of the last reading in which it served.
    pub served_in: u64,
    /// The CPU time that it has requested and used since it was last billed.
    pub requested: Millis,
    pub used: Millis,
    pub metered: Nanos,
}
