//! Nodes: where pods fit, and how busy pods divide a node's CPU.

use std::sync::Arc;

use tailfit_core::{Cores, Millis, Nodes, hash};

use crate::neighbours::Neighbours;
use crate::pod::PodId;

/// Keeps float noise from making an exact fit fail.
const SLACK: Cores = Cores(1e-9);

/// What the application's other pods do is known only for the moment. So a pod that shares their node looks again
/// after this many nanoseconds.
const OTHERS_KNOWN_FOR: i64 = Millis(2.0).nanos().0;

pub(crate) struct Node {
    pub ready: i64,
    pub requested: Cores,
    pub pods: Vec<PodId>,
    /// Keys its neighbours.
    key: u64,
}

pub(crate) struct NodePool {
    pub settings: Nodes,
    pub nodes: Vec<Node>,
    neighbours: Arc<Neighbours>,
    seed: u64,
}

/// A pod that wants `threads` cores, with a weight by which it competes.
#[derive(Clone, Copy)]
pub(crate) struct CpuDemand {
    pub threads: f64,
    pub weight: f64,
}

impl NodePool {
    pub fn new(settings: Nodes, neighbours: Arc<Neighbours>, seed: u64) -> Self {
        let mut pool = Self { settings, nodes: Vec::new(), neighbours, seed };
        for index in 0..settings.count.unwrap_or(0) {
            pool.add_node(0, index.into());
        }
        pool
    }

    fn add_node(&mut self, ready: i64, key: u64) -> usize {
        let key = hash::mix(self.seed, key);
        self.nodes.push(Node { ready, requested: Cores::ZERO, pods: Vec::new(), key });
        self.nodes.len() - 1
    }

    /// A pod that is `alone` always has room, since a cluster has some node for each of its pods.
    fn fits(&self, node: &Node, more: Cores, alone: bool) -> bool {
        let free = self.settings.size() - self.settings.taken() - node.requested;
        alone || more <= free.max(Cores::ZERO) + SLACK
    }

    /// Whether a pod on the node can request this much more.
    pub fn has_room(&self, node: usize, more: Cores) -> bool {
        self.fits(&self.nodes[node], more, self.nodes[node].pods.len() == 1)
    }

    /// Puts a pod on the node with the most room, as the scheduler does, or on a new one that is ready at
    /// `new_ready`. `key` stands for the pod, whatever pods came before it.
    pub fn place(&mut self, pod: PodId, request: Cores, new_ready: i64, key: u64) -> usize {
        let node = match self.settings.count {
            None => self.add_node(0, key),
            Some(_) => {
                let nodes = self.nodes.iter().enumerate();
                let with_room = nodes.filter(|(_, it)| self.fits(it, request, it.pods.is_empty()));
                let now = new_ready - Nodes::WAIT.nanos().0;
                let order = |it: &Node| (it.ready.max(now), it.requested.millicores());
                let best = with_room.min_by_key(|(_, it)| order(it)).map(|(index, _)| index);
                best.unwrap_or_else(|| self.add_node(new_ready, key))
            }
        };
        self.nodes[node].requested += request;
        self.nodes[node].pods.push(pod);
        node
    }

    /// The mean speed of `work` that one of `own`'s threads begins at `start`, beside the application's
    /// `others` and the node's neighbours. The second figure is how much of the work it holds for.
    pub fn speed(
        &self,
        node: usize,
        (start, work): (i64, i64),
        own: CpuDemand,
        others: &[CpuDemand],
    ) -> (f64, i64) {
        let (cores, weight) = (self.settings.size().0, self.settings.taken().0);
        let ours = own.threads + others.iter().map(|it| it.threads).sum::<f64>();
        let (mut time, mut left, mut is_slowed) = (start, work as f64, false);
        loop {
            let (threads, length) = self.neighbours.at(self.nodes[node].key, time);
            let mut speed = 1.0;
            if ours + threads > cores {
                let rivals = others.iter().copied().chain([CpuDemand { threads, weight }]);
                (speed, is_slowed) = (fair_speed(cores, own, rivals), true);
            }
            if left <= speed * length as f64 {
                let elapsed = (time - start) as f64 + left / speed;
                let is_slowed = is_slowed && work > 0;
                return (if is_slowed { (work as f64 / elapsed).min(1.0) } else { 1.0 }, work);
            }
            (time, left) = (time + length, left - speed * length as f64);
            if self.nodes[node].pods.len() > 1 && time - start >= OTHERS_KNOWN_FOR {
                let done = work as f64 - left;
                return (done / (time - start) as f64, (done as i64).max(1));
            }
        }
    }
}

/// The speed of each of `own`'s threads. CPU is divided by weight, and what one pod cannot use goes to
/// the others.
fn fair_speed(cores: f64, own: CpuDemand, others: impl Iterator<Item = CpuDemand> + Clone) -> f64 {
    let mut per_weight = 0.0;
    loop {
        let (mut spare, mut weight) = (cores, own.weight);
        for other in others.clone() {
            match other.threads <= other.weight * per_weight {
                true => spare -= other.threads,
                false => weight += other.weight,
            }
        }
        if spare / weight <= per_weight {
            return (per_weight * own.weight / own.threads).min(1.0);
        }
        per_weight = spare / weight;
    }
}
