//! Says how a container will end, from its use of resources alone.
//!
//! [`windows`] cuts containers' lives into labelled windows. A [`TrainingConfig`] trains a [`Model`] on such
//! windows, or on any others, and [`score`] judges what it predicts.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod advice;
mod calibration;
pub mod eegnet;
mod file;
mod folds;
mod forest;
mod frame;
mod member;
mod minirocket;
mod model;
mod recipe;
mod ridge;
pub mod score;
mod softmax;
mod summary;
mod warping;
pub mod windows;

pub use advice::{Risk, enough_memory};
pub use member::Method;
pub use model::{DataError, Driver, Model};
pub use recipe::{Trained, TrainingConfig, labels};
