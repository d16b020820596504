//! `tailfit failures`: which containers will fail, and how.

pub mod eval;
mod load;
pub mod predict;
pub mod record;
pub mod train;

pub use load::live_model;
