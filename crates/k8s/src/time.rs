//! Converts between Kubernetes' timestamps and milliseconds since 1970.

use jiff::Timestamp;
use tailfit_core::Millis;

/// The time since 1970.
pub fn since_epoch(time: Timestamp) -> Millis {
    Millis(time.as_millisecond() as f64)
}

/// Rounded down to the second, as Kubernetes shows times.
pub fn timestamp(since_epoch: Millis) -> Timestamp {
    Timestamp::from_second(since_epoch.seconds() as i64).unwrap_or_default()
}
