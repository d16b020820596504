//! Reads traces from Jaeger and Tempo.

mod api;
pub(crate) mod reply;
mod sampling;

pub use api::{Kind, Store};
pub use sampling::{Fetched, TraceQuery, fetch};
