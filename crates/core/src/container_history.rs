//! What containers used, from their start to their end.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Mebibytes, Millis, Restarts};

/// A heap counts as full from this share on, in this many last steps of a run.
const FULL_HEAP: (f32, usize) = (0.85, 3);

/// The containers that ran during some period.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// The time between two steps.
    pub slot: Millis,
    /// One for each run, so a container that restarted has several.
    pub runs: Vec<ContainerRun>,
    /// Whether any of them has a GPU that is measured.
    pub has_gpu: bool,
    /// For each termination reason, how many containers ended with it, including those with no
    /// metrics.
    pub ends: BTreeMap<String, usize>,
    /// The containers that have restarted lately. It is filled only for the present.
    pub restarts: Vec<Restarts>,
}

/// One run of a container.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerRun {
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub pod: String,
    /// The container's name.
    pub container: String,
    /// When its first step was, since 1970.
    pub start: Millis,
    /// Its steps.
    pub slots: Vec<UsageSample>,
    /// Kubernetes' termination reason, if the container ended by itself.
    pub end: Option<String>,
    /// Whether it was still running at the end of the history.
    pub is_running: bool,
}

/// A container's use during one step, with NaN for what is unknown. A week of a cluster has
/// millions of steps, hence `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UsageSample {
    /// CPU use, in cores.
    pub cpu: f32,
    /// The share of CFS periods in which it was throttled.
    pub throttling: f32,
    /// The peak working set, in bytes.
    pub memory: f32,
    /// The peak resident set, in bytes: the part that the kernel cannot reclaim like a file cache.
    pub memory_rss: f32,
    /// The memory limit, in bytes.
    pub memory_limit: f32,
    /// Bytes read and written in a second.
    pub disk: f32,
    /// Bytes that its pod received and sent in a second.
    pub network: f32,
    /// The busy share of its GPUs.
    pub gpu: f32,
    /// The least used share of the JVM's largest heap.
    pub heap: f32,
}

fn mebibytes(bytes: f32) -> Option<Mebibytes> {
    (!bytes.is_nan()).then(|| Mebibytes::from_bytes(bytes.into()))
}

impl ContainerRun {
    /// The names of what [`Self::channels`] gives.
    pub const CHANNELS: [&str; 8] =
        ["cpu", "throttling", "memory", "memory_rss", "disk", "network", "gpu", "heap"];

    /// As `NAMESPACE/POD/CONTAINER`.
    pub fn name(&self) -> String {
        format!("{}/{}/{}", self.namespace, self.pod, self.container)
    }

    /// Its namespace, pod and container.
    pub fn key(&self) -> [&str; 3] {
        [&self.namespace, &self.pod, &self.container]
    }

    /// Whether the runtime's metrics show that its heap stayed full at the end.
    pub fn ends_with_full_heap(&self) -> bool {
        let known = self.slots.iter().rev().map(|it| it.heap).filter(|it| *it > 0.0);
        let (share, steps) = FULL_HEAP;
        known.take(steps).filter(|it| *it >= share).count() == steps
    }

    /// The number of steps.
    pub fn steps(&self) -> usize {
        self.slots.len()
    }

    /// Its working set at each step.
    pub fn memory(&self) -> impl Iterator<Item = Option<Mebibytes>> {
        self.slots.iter().map(|it| mebibytes(it.memory))
    }

    /// Its memory limit after this many steps.
    pub fn limit_at(&self, steps: usize) -> Option<Mebibytes> {
        let last = self.slots[..steps].iter().rev().find_map(|it| mebibytes(it.memory_limit));
        last.filter(|it| it.0 > 0.0)
    }

    /// One series for each channel. Memory is given as a share of the limit at the last of `steps`,
    /// so that a changed limit does not look like a change in use.
    pub fn channels(&self, steps: Range<usize>) -> Vec<Vec<f32>> {
        let limit = self.limit_at(steps.end).map_or(f32::NAN, |it| it.bytes() as f32);
        let row = |it: &UsageSample| {
            let [memory, rss] = [it.memory, it.memory_rss].map(|bytes| bytes / limit);
            [it.cpu, it.throttling, memory, rss, it.disk, it.network, it.gpu, it.heap]
        };
        let channel = |at: usize| self.slots[steps.clone()].iter().map(|it| row(it)[at]).collect();
        (0..Self::CHANNELS.len()).map(channel).collect()
    }
}
