//! The nodes that an application's pods share with other workloads.

use serde::{Deserialize, Serialize};

use crate::{Cores, Millis};

/// Equal nodes. Other workloads, the neighbours, use a share of each and request as much.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nodes {
    /// The cores of each.
    pub cores: u32,
    /// The share of those cores that the neighbours keep busy.
    pub load: f64,
    /// How many nodes the pods are packed on. `None` is a large cluster, in which no two of them meet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
}

impl Nodes {
    /// The cores of a node whose size is not given.
    pub const USUAL_CORES: u32 = 8;
    /// The most cores that a node may have.
    pub const MOST_CORES: u32 = 1024;
    /// The mean CPU time of a neighbour's task. Longer tasks keep a node full for longer, and most
    /// requests are shorter than this.
    pub const NEIGHBOUR_TASK: Millis = Millis(20.0);
    /// How long a new node takes to come.
    pub const WAIT: Millis = Millis::from_seconds(120.0);

    /// The CPU of one node.
    pub fn size(&self) -> Cores {
        Cores(self.cores.max(1).into())
    }

    /// What the neighbours on one node use and request.
    pub fn taken(&self) -> Cores {
        self.size() * self.load
    }

    /// The chance that the neighbours run on every core, by Erlang's C formula.
    pub fn all_busy(&self) -> f64 {
        let offered = self.taken().0;
        let add_core = |lost: f64, core: u32| offered * lost / (f64::from(core) + offered * lost);
        let lost = (1..=self.cores.clamp(1, Self::MOST_CORES)).fold(1.0, add_core);
        (lost / (1.0 - self.load * (1.0 - lost))).min(1.0)
    }

    /// The mean time until a core is free, for a call that finds none.
    pub fn busy_time(&self) -> Millis {
        Self::NEIGHBOUR_TASK / self.size().0 / (1.0 - self.load).max(0.01).powi(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chance_of_a_full_node_is_erlangs() {
        let chance = |cores, load| Nodes { cores, load, count: None }.all_busy();
        let expected = [(1, 0.4, 0.4), (2, 0.5, 1.0 / 3.0), (8, 0.0, 0.0), (8, 1.0, 1.0)];
        for (cores, load, expected) in expected {
            assert!((chance(cores, load) - expected).abs() < 1e-12, "{cores} cores at {load}");
        }
    }
}
