//! The errors of a pool.

use tailfit_core::{Cores, Mebibytes};

/// Why a pool cannot hold its functions.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PoolError {
    /// A function's percentiles do not form a distribution.
    #[error("the durations of {0} do not rise with their percentiles")]
    Durations(String),
    /// No function has any load to train on.
    #[error("no function has a column in the workload")]
    Idle,
    /// A lower bound is above its upper bound, or the bounds allow no container.
    #[error("the bounds of {0} allow no container")]
    Bounds(String),
    /// No node can hold one container.
    #[error("one container of {0} is larger than a node")]
    Container(String),
    /// The functions' minimums need more CPU than the pool has.
    #[error("the functions need at least {needed} CPU, and the pool has {present}")]
    Cpu {
        /// With one container each, or their minimum.
        needed: Cores,
        /// On all nodes.
        present: Cores,
    },
    /// The functions' minimums need more memory than the pool has.
    #[error("the functions need at least {:.0} MiB, and the pool has {:.0}", needed.0, present.0)]
    Memory {
        /// With one container each, or their minimum.
        needed: Mebibytes,
        /// On all nodes.
        present: Mebibytes,
    },
}
