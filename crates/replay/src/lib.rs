//! Plays a workload through the twin in closed loop, under tailfit's controller and its rivals.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod coverage;
mod diary;
mod entrants;
mod load;
mod mismatch;
mod overuse;
mod part;
mod replay;
mod rivals;
mod run;
mod score;
mod sensors;
mod tally;
mod team;
mod tuning;
mod world;

pub use coverage::{Coverage, Stretch};
pub use diary::DecisionRecord;
pub use entrants::Rival;
pub use load::Load;
pub use part::RunResult;
pub use replay::{Replay, ReplayError, Setup};
pub use score::{Score, ServiceScore, Window};
pub use tally::Point;
pub use team::Candidate;
pub use tuning::Tuned;
pub use world::Scenario;
