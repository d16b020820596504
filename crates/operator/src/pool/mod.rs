//! Keeps one `FunctionPool`, with the controller and the shield that a replay of functions runs.
//!
//! A pool takes nothing over, so it has nothing to release. It leaves alone any Deployment that
//! something else scales.

mod guarding;
mod recommender;
mod reconciler;
mod report;
mod spec;
mod target;

pub(crate) use reconciler::PoolReconciler;
