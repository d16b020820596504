//! A range of wall-clock time.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

/// From one moment to a later one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeRange {
    /// Its start.
    pub start: Timestamp,
    /// Its end.
    pub end: Timestamp,
}

impl TimeRange {
    /// The `seconds` before `end`.
    pub fn ending(end: Timestamp, seconds: f64) -> Self {
        Self { start: after(end, -seconds), end }
    }

    /// Its length.
    pub fn seconds(&self) -> f64 {
        self.end.duration_since(self.start).as_secs_f64()
    }

    /// The `seconds` that begin `offset` seconds into it.
    pub(crate) fn part(&self, offset: f64, seconds: f64) -> Self {
        Self { start: after(self.start, offset), end: after(self.start, offset + seconds) }
    }
}

fn after(moment: Timestamp, seconds: f64) -> Timestamp {
    let duration = SignedDuration::from_millis((seconds * 1000.0).round() as i64);
    moment.checked_add(duration).unwrap_or(moment)
}

impl fmt::Display for TimeRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {:.0} to {:.0}", self.start, self.end)
    }
}
