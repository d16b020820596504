//! The twin against queueing theory, and as a controller would drive it.

mod apps;
mod changes;
mod theory;
