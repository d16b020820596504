//! The work that a runtime does beside its calls, such as exporting spans and collecting garbage.
//!
//! Calls cause it, but it runs later and all at once. Under a CPU limit such a batch spends the quota
//! of several periods, and every call in that time waits.

use tailfit_core::{Millis, Runtime, hash};

/// The time between two batches of one process. It is the default of OpenTelemetry's span processor.
const INTERVAL: i64 = Millis::from_seconds(5.0).nanos().0;
/// A batch runs early once it has this much work, as when an export queue or a young heap is full.
const FULL: i64 = Millis(40.0).nanos().0;

/// One pod's batches. Times are in nanoseconds.
pub(crate) struct Batches {
    /// The work that is put off for each unit of a call's remaining work.
    ratio: f64,
    interval: i64,
    due: i64,
    pending: i64,
}

impl Batches {
    /// `None` for a runtime that puts nothing off. `key` chooses the phase of the timer.
    pub fn new(runtime: &Runtime, ready_at: i64, key: u64) -> Option<Self> {
        let share = Some(runtime.background_share).filter(|it| *it > 0.0)?;
        // Each worker process has its own timer.
        let has_processes = runtime.language.is_some_and(|it| it.has_worker_pools());
        let processes = runtime.cores.filter(|_| has_processes).unwrap_or(1).max(1);
        let interval = INTERVAL / i64::from(processes);
        let due = ready_at + (hash::unit(key) * interval as f64) as i64;
        Some(Self { ratio: share / (1.0 - share), interval, due, pending: 0 })
    }

    /// Counts `work` that starts at `now`. Returns the start and the work of a batch that runs first.
    pub fn before(&mut self, now: i64, work: i64) -> Option<(i64, i64)> {
        let is_due = self.due <= now;
        let batch = (is_due || self.pending >= FULL)
            .then(|| (self.due.min(now), std::mem::take(&mut self.pending)));
        if is_due {
            self.due += ((now - self.due) / self.interval + 1) * self.interval;
        } else if batch.is_some() {
            self.due = now + self.interval;
        }
        self.pending += (work as f64 * self.ratio) as i64;
        batch.filter(|(_, work)| *work > 0)
    }
}
