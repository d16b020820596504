//! The steps from traces and metrics to a model, a plan and a patch:
//! gather → bind → calibrate → check → train → plan → patch.
//!
//! [`scan`], [`plan`], [`replay`] and [`control`] (for the operator) share these steps. Nothing here prints.
//! Errors and diagnostics are typed, and the caller turns them into text with a [`Wording`].

mod accuracy;
mod assumptions;
mod bind;
mod calibrate;
pub mod control;
mod diagnostic;
mod error;
mod evidence;
mod gather;
pub mod graph;
pub mod history;
mod load;
mod margin;
mod nodes;
pub mod plan;
mod renaming;
pub mod replay;
mod runtime;
pub mod scan;
pub mod simulate;
mod train;
mod usage;
mod wording;

pub use accuracy::Checked;
pub use calibrate::Calibrated;
pub use diagnostic::{Diagnostic, Input, Remedy};
pub use error::Error;
pub use gather::{Gathered, NodeOptions, Selection, UsageRate};
pub use load::{Load, RATES};
pub use train::ModelCache;
pub use wording::Wording;
