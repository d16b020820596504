//! Who owns a workload: the claim that tailfit writes on it, the pause, and how it is released.

pub mod claim;
pub mod pause;
pub mod release;
pub mod rollback;
