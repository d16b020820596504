//! Everything that tailfit reads from, or does to, a running system: Prometheus, Jaeger, Tempo,
//! pushed OTLP, OpenWhisk, a staging namespace, and load.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod endpoint;
mod error;
mod interrupt;
pub mod load;
pub mod openwhisk;
pub mod prometheus;
mod range;
pub mod receiver;
pub mod stores;
mod transport;
mod tunnel;

pub use endpoint::{Credentials, Endpoint};
use error::Result;
pub use error::SourceError;
pub use interrupt::Interrupt;
pub use range::TimeRange;
pub use transport::{Transport, prepare_tls};
pub use tunnel::{Reply, Tunnel};
