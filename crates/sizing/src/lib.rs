//! Sizes containers from a history of their use, scores that advice on the past, and counts the
//! nodes that the pods take.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod advice;
pub mod backtest;
mod container_cpu;
mod container_memory;
mod coverage;
mod cpu;
mod hpa;
mod leak;
mod memory;
pub mod packing;
mod quota;
mod rivals;
mod workload;

pub use advice::{Advice, Basis, ContainerAdvice, CpuSource, Margins, Risk};
pub use coverage::has_enough_history;
pub use quota::QuotaLedger;
pub use rivals::vpa_cpu_request;
pub use workload::{Histories, advise, advise_unknown};
