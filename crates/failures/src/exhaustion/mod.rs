//! Forecasts whether a container will run out of memory, and when, at any time scale.
//!
//! One small network judges the recent past at many lengths, from four slots to the whole history. Its inputs are shares
//! of the room that is left, and hold no unit of time. So a leak over two days looks to it like one over two minutes.

mod features;
mod network;
mod training;
mod usage;

pub use network::{Forecast, Forecaster, Range};
pub use training::Example;
pub use usage::{Sample, samples_of};
