//! Reads traces from Jaeger and Tempo.

mod api;
pub(crate) mod outline;
mod sampling;

pub use api::{Kind, Store};
pub use sampling::{Fetched, TraceQuery, fetch};
