//! Says how a container will end, from its use of resources alone.
//!
//! [`windows`] cuts containers' lives into labelled windows. A [`TrainingConfig`] trains a [`Model`] on such
//! windows, or on any others, and [`score`] judges what it predicts.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod calibration;
mod classifier;
pub mod eegnet;
mod features;
mod file;
mod folds;
mod forest;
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
pub use model::{DataError, Driver, Model};
pub use risk::{Risk, enough_memory};
pub use training::{Trained, TrainingConfig, labels};
