//! The operator's time. It counts from 1970, so that stored times still fit after a restart.

use std::time::Duration;

use tailfit_core::Millis;
use tokio::time::Instant;

/// A clock that never jumps. It follows tokio's, so tests can pause it.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    start: Millis,
    started: Instant,
}

impl Clock {
    /// A clock that reads `start` now.
    pub fn new(start: Millis) -> Self {
        Self { start, started: Instant::now() }
    }

    /// The time since 1970.
    pub fn now(self) -> Millis {
        self.start + Millis::from_seconds(self.started.elapsed().as_secs_f64())
    }

    /// The whole seconds since the start. Each reconciler runs once in each.
    pub(crate) fn tick(self) -> u64 {
        self.started.elapsed().as_secs()
    }

    pub(crate) fn until_next_tick(self) -> Duration {
        Duration::from_secs(1) - Duration::from_nanos(self.started.elapsed().subsec_nanos().into())
    }
}

pub(crate) const fn minutes(count: f64) -> Millis {
    Millis::from_seconds(60.0 * count)
}

/// A wait that doubles with each try, up to a limit.
pub(crate) struct Backoff {
    pub first: Millis,
    pub longest: Millis,
}

impl Backoff {
    /// The wait after this many earlier tries.
    pub fn after(&self, tries: i32) -> Millis {
        (self.first * 2f64.powi(tries)).min(self.longest)
    }
}
