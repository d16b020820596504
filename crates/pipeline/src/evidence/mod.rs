//! A cut needs evidence. This finds the services that lack it, and how far the others may be cut.

mod gaps;
mod holds;

pub use gaps::{Evidence, FAR_OVER, Gap, cuts_withheld, too_few_traces};
