//! From a history of CPU and memory to each workload's rows. `scan` and `plan` share this.

mod assign;
mod fetch;
mod owners;
mod recommendation;
mod rows;

pub(crate) use assign::{Assigned, assign};
pub(crate) use fetch::{by_workload, mark_heaps};
pub use fetch::{fetch_memory, fetch_namespace, history_unread};
pub(crate) use owners::Owners;
pub use recommendation::MemoryAdvice;
pub(crate) use recommendation::memory_advice;
pub(crate) use rows::{monthly_cost, outline, row};
