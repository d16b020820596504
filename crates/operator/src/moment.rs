//! The operator counts time from 1970, so that what it stored fits after a restart.

use jiff::Timestamp;
use serde_json::Value;
use tailfit_core::Millis;

pub(crate) const fn minutes(count: f64) -> Millis {
    Millis::from_seconds(60.0 * count)
}

pub(crate) fn of(time: Timestamp) -> Millis {
    Millis(time.as_millisecond() as f64)
}

pub(crate) fn read(value: &Value) -> Option<Millis> {
    value.as_str()?.parse().ok().map(of)
}

/// To the second.
pub(crate) fn timestamp(time: Millis) -> Timestamp {
    Timestamp::from_second(time.seconds() as i64).unwrap_or_default()
}

pub(crate) fn stamp(time: Millis) -> String {
    timestamp(time).to_string()
}
