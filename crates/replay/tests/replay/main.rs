//! The controller, the guard and the rivals, on a small invented application.
#![allow(clippy::unwrap_used, reason = "test helpers may fail loudly too")]

mod closed_loop;
mod field_cases;
mod shop;
