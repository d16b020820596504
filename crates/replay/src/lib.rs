//! Plays a workload through the twin in closed loop, under tailfit's controller and its rivals.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod candidates;
mod controllers;
mod coverage;
mod decision_log;
mod environment;
mod error;
mod fast_scraper;
mod load;
mod mismatch;
mod observer;
mod overuse;
mod recorder;
mod replay;
mod rivals;
mod run;
mod scenario;
mod score;
mod tuning;

pub use candidates::Rival;
pub use controllers::Candidate;
pub use coverage::{Coverage, Stretch};
pub use decision_log::DecisionRecord;
pub use error::ReplayError;
pub use load::Load;
pub use recorder::{Point, ServiceScore};
pub use replay::{Replay, Setup};
pub use run::RunResult;
pub use scenario::Scenario;
pub use score::{Score, Window};
pub use tuning::Tuned;
