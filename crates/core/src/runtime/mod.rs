//! How a service's pods run calls: how many at once, on how many cores, and how they warm up.

mod command;
mod heap;
mod language;
mod warm_up;

use crate::{Cores, Millis};
pub use command::{Command, CoreSetting};
pub use heap::Heap;
pub use language::Language;
pub use warm_up::WarmUp;

/// The most slots or cores that an input may state for one pod.
pub const MAX_SLOTS: u32 = 100_000;
/// Most of a start runs on one thread, with a compiler beside it.
const MOST_START_CORES: Cores = Cores(2.0);

/// What is known of a service's runtime. The default is a pod that takes any number of calls,
/// uses all the cores that it is given, and is fast from its first call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Runtime {
    /// The language that it runs.
    pub language: Option<Language>,
    /// How many calls one pod holds at once. A call keeps its slot while it waits for its callees,
    /// and the next call waits for a slot before its span starts.
    pub slots: Option<u32>,
    /// How many cores one pod's calls can use at once.
    pub cores: Option<u32>,
    /// The share of its calls' CPU that it spends later and in batches, such as on exporting spans and
    /// collecting garbage.
    pub background_share: f64,
    /// The CPU time that a new pod uses before it is ready.
    pub start_cpu: Option<Millis>,
    /// How much more its first calls cost.
    pub warm_up: Option<WarmUp>,
}

impl Runtime {
    /// The cores that a start is taken to use under a CPU limit.
    pub fn start_cores(limit: Option<Cores>) -> Cores {
        limit.map_or(MOST_START_CORES, |it| it.min(MOST_START_CORES))
    }

    /// How long a start takes under a CPU limit.
    pub fn start_under(&self, limit: Option<Cores>) -> Millis {
        self.start_cpu.unwrap_or_default() / Self::start_cores(limit).0
    }

    /// Whether a call can wait in the pod before its server span starts.
    pub fn queues_before_span(&self) -> bool {
        self.slots.is_some() || self.cores.is_some()
    }
}
