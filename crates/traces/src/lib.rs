//! From spans to an [`App`](tailfit_core::App): GRAF's workload analyzer, with repair of broken
//! traces, detection of throttling, and calibration to measured CPU.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod apis;
mod arrival_pairs;
mod calibrate;
mod call_graph;
mod collector;
mod concurrency;
mod confidence_interval;
mod counts;
mod critical_path;
mod forest;
mod mesh;
mod namespaces;
mod options;
mod outliers;
mod own_times;
mod parents;
mod proxies;
mod recording;
mod reweight;
mod roots;
mod routes;
mod sample;
mod service_summaries;
mod span_names;
mod throttling;
mod trees;
mod visits;

pub use calibrate::{Calibration, CalibrationError, calibrate};
pub use call_graph::{Edge, Stalled, edges, stalled};
pub use collector::Collector;
pub use concurrency::{Concurrency, mark_slot_queues};
pub use confidence_interval::Tail;
pub use counts::AsRead;
pub use critical_path::{PathShare, Stalls, critical_path};
pub use options::ReadOptions;
pub use own_times::{OwnTimes, RecentTraces};
pub use recording::{Recording, RecordingError, Repaired};
pub use reweight::{routes_of, traced_name};
pub use roots::{Class, RootGroup};
pub use routes::is_probe;
pub use service_summaries::ServiceSummary;
