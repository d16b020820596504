//! Says how a container will end, from its use of resources alone.
//!
//! [`windows`] cuts containers' lives into labelled windows. A [`TrainingConfig`] trains a [`Model`] on such
//! windows, or on any others, and [`score`] judges what it predicts. [`exhaustion`] forecasts when memory runs out, and
//! an [`Outlook`] says whether restarts will keep failing.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod calibration;
mod classifier;
mod crash_loop;
pub mod eegnet;
pub mod exhaustion;
mod features;
mod file;
mod fingerprint;
mod folds;
mod forest;
mod life;
mod minirocket;
mod model;
mod preprocessing;
mod ridge;
mod risk;
pub mod score;
mod softmax;
mod training;
mod warping;
pub mod windows;

pub use classifier::Method;
pub use crash_loop::{CrashLoop, Outlook};
pub use model::{DataError, Driver, Model, forecasts};
pub use risk::{Risk, enough_memory, outlooks};
pub use training::{Trained, TrainingConfig, labels};
