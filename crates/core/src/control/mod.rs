//! The closed loop: a [`Controller`] turns an [`Observation`] into a [`Decision`], and the
//! [`Guard`] turns that into the next safe [`Action`]s.

mod decision;
mod guard;
mod memory_guard;
mod observation;

pub use decision::{Action, Controller, Decision, Reason, Sizing};
pub use guard::{Bounds, FAILING_SHARE, Guard, GuardState, GuardStep, Rules};
pub use memory_guard::{MemoryGoal, MemoryGuard, MemorySize, PodMemory};
pub use observation::{
    ArrivalPairs, FastScrape, Measure, Measurement, Observation, OwnTime, PodState, Resize, SCRAPE,
    ServiceState, Tail,
};
