//! Keeps one `LatencyObjective`. [`reconciler`] has the steps, and the other files each decide one thing.

mod claims;
mod conditions;
mod decision;
mod decision_log;
mod fast_scrapes;
mod guarding;
mod measurements;
mod memory;
mod metrics;
mod outcome;
mod ownership;
mod recommender;
mod reconciler;
mod report;
mod retraining;
mod saved_state;
mod spec;
mod target;
mod validation;

pub(crate) use reconciler::ObjectiveReconciler;
pub use spec::ValidSpec;
