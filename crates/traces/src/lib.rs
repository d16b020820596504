//! From spans to an [`App`](tailfit_core::App): GRAF's workload analyzer, with repair of broken
//! traces, detection of throttling, and calibration to measured CPU.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod apis;
mod calibrate;
mod census;
mod collector;
mod critical_path;
mod fold;
mod forest;
mod kept;
mod mesh;
mod namespaces;
mod own_times;
mod parents;
mod pauses;
mod proxies;
mod recording;
mod reweight;
mod roots;
mod routes;
mod service_summaries;
mod shape;
mod tail;
mod throttling;
mod trees;

pub use calibrate::{Calibration, CalibrationError, calibrate};
pub use census::AsRead;
pub use collector::{Collector, Reading};
pub use critical_path::{PathShare, Stalls, critical_path};
pub use own_times::OwnTimes;
pub use recording::{Recording, RecordingError, Repaired};
pub use reweight::{routes_of, traced_name};
pub use roots::{Class, RootGroup};
pub use routes::is_probe;
pub use service_summaries::ServiceSummary;
pub use shape::{Edge, Stalled, edges, stalled};
pub use tail::Tail;
