//! The slow work, which must not hold up a reconciler: reading the sources, and training.

mod clients;
mod interface;
mod poller;
mod tasks;
mod training;

pub use clients::{DefaultSource, SourceClients};
pub use interface::{FastReading, Reading, RecentTraces, Scores, TrainingJob, Workers};
pub(crate) use interface::{Readings, take_new};
pub(crate) use tasks::BackgroundTasks;
pub use training::train;
