//! The threads that other workloads run on a node.

use tailfit_core::{Millis, Nodes, hash};

/// The count of threads changes only this often, in nanoseconds.
const SLOT: i64 = Millis(2.0).nanos().0;
/// The series repeats after about nine minutes.
const SLOTS: usize = 1 << 18;
/// Their queue is bounded at this many threads for each core, so that a full node recovers.
const MOST_THREADS: u32 = 8;

/// The tasks in an M/M/c queue over time. Each node reads the series from a place of its own.
pub(crate) struct Neighbours(Vec<u16>);

impl Neighbours {
    pub fn new(nodes: &Nodes) -> Self {
        let (cores, arrivals) = (nodes.cores.clamp(1, Nodes::MOST_CORES), nodes.taken().0);
        if arrivals <= 0.0 {
            return Self(vec![0]);
        }
        let task = Nodes::NEIGHBOUR_TASK.nanos().0 as f64;
        let (mut threads, mut time, mut key) = (arrivals as u32, 0.0, hash::text("neighbours"));
        let mut draw = || {
            key = hash::mix(key, 0);
            hash::unit(key)
        };
        let mut series = Vec::with_capacity(SLOTS);
        while series.len() < SLOTS {
            let changes = arrivals + f64::from(threads.min(cores));
            time -= draw().ln() * task / changes;
            series.resize(((time / SLOT as f64) as usize).min(SLOTS), threads as u16);
            threads = match draw() * changes < arrivals {
                true => (threads + 1).min(cores * MOST_THREADS),
                false => threads.saturating_sub(1),
            };
        }
        Self(series)
    }

    /// The threads at `time` on the node that `key` stands for, and the time until that may change.
    #[inline]
    pub fn at(&self, key: u64, time: i64) -> (f64, i64) {
        let slot = (hash::choose(key, SLOTS) + (time / SLOT) as usize) % self.0.len();
        (self.0[slot].into(), SLOT - time % SLOT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_keep_the_node_as_busy_as_stated() {
        let nodes = Nodes { cores: 8, load: 0.7, count: None };
        let series = Neighbours::new(&nodes).0;
        let mean = |of: fn(u16) -> f64| series.iter().map(|it| of(*it)).sum::<f64>() / SLOTS as f64;
        assert!((mean(|it| f64::from(it.min(8)) / 8.0) - 0.7).abs() < 0.01);
        assert!((mean(|it| f64::from(it >= 8)) - nodes.all_busy()).abs() < 0.02);
    }
}
