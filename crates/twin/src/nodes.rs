//! Nodes: where pods fit, and how busy pods divide a node's CPU.

use tailfit_core::Cores;

use crate::pod::PodId;
use crate::settings::Nodes;

/// Keeps float noise from making an exact fit fail.
const SLACK: Cores = Cores(1e-9);

pub(crate) struct Node {
    pub ready: i64,
    pub requested: Cores,
    pub pods: Vec<PodId>,
}

pub(crate) struct NodePool {
    pub settings: Nodes,
    pub nodes: Vec<Node>,
}

impl NodePool {
    pub fn new(settings: Nodes) -> Self {
        let mut pool = Self { settings, nodes: Vec::new() };
        (0..settings.count).for_each(|_| pool.add_node(0));
        pool
    }

    fn add_node(&mut self, ready: i64) {
        self.nodes.push(Node { ready, requested: Cores::ZERO, pods: Vec::new() });
    }

    pub fn has_room(&self, node: usize, more: Cores) -> bool {
        self.nodes[node].requested + more <= self.settings.cores + SLACK
    }

    /// Puts a pod on the first node with room, or on a new one that is ready at `new_ready`.
    pub fn place(&mut self, pod: PodId, request: Cores, new_ready: Option<i64>) -> Option<usize> {
        let with_room = (0..self.nodes.len()).find(|&node| self.has_room(node, request));
        let node = with_room.or_else(|| {
            self.add_node(new_ready?);
            Some(self.nodes.len() - 1)
        })?;
        self.nodes[node].requested += request;
        self.nodes[node].pods.push(pod);
        Some(node)
    }
}

/// A pod that wants `threads` cores, with a weight by which it competes.
pub(crate) struct CpuDemand {
    pub threads: f64,
    pub weight: f64,
}

/// The speed of each of `own`'s threads. CPU is divided by weight, and what one pod cannot use
/// goes to the others.
pub(crate) fn speed(cores: Cores, own: CpuDemand, mut others: Vec<CpuDemand>) -> f64 {
    others.sort_by(|a, b| (a.threads / a.weight).total_cmp(&(b.threads / b.weight)));
    let mut spare = cores.0;
    let mut weight = own.weight + others.iter().map(|demand| demand.weight).sum::<f64>();
    for demand in others {
        if demand.threads > spare * demand.weight / weight {
            break;
        }
        spare -= demand.threads;
        weight -= demand.weight;
    }
    (spare * own.weight / weight / own.threads).min(1.0)
}
