//! The tables of names that spans refer to.

use tailfit_core::Names;

#[derive(Default)]
pub(crate) struct SpanNames {
    pub services: Names,
    pub operations: Names,
}
