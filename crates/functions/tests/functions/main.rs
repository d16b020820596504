//! The platform against queueing theory, the shield, the rivals and learning.
#![allow(clippy::unwrap_used, reason = "test helpers may fail loudly too")]

mod agents;
mod cart_pole;
mod platform;
mod rationing;
mod rivals;
mod shield;
mod support;
