//! The binary, end to end. The ignored tests need `../shared/data`, `kubectl`, Chromium,
//! Prometheus and VictoriaMetrics.
#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers may fail loudly too")]

mod bad_input;
mod broken_traces;
mod command_line;
mod evidence;
mod exports;
mod failures;
mod formats;
mod functions;
mod fuzz;
mod generated;
mod limits;
mod live;
mod manual;
mod models;
mod names;
mod nodes;
mod patches;
mod plans;
mod public_data;
mod replays;
mod roots;
mod runtimes;
mod scans;
mod spans;
mod stored;
mod support;
