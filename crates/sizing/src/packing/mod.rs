//! The fewest of a cluster's nodes that hold its pods.

mod group;
mod scheduler;
mod topology;

use tailfit_core::{Node, Resources};

pub use group::{PodGroup, Pods};
use scheduler::Scheduler;

const HOSTNAME: &str = "kubernetes.io/hostname";
/// If the pods do not fit, copies of nodes are added, up to this many times the present number.
const MOST_GROWTH: usize = 4;
const LEAST_GROWTH: usize = 100;

/// The nodes that some pods need.
#[derive(Clone, Debug)]
pub struct Packing {
    /// How many.
    pub nodes: usize,
    /// What they offer.
    pub allocatable: Resources,
    /// What the pods request of them.
    pub requested: Resources,
    /// The groups whose pods fit on no such node, by position. They are left out.
    pub unplaced: Vec<usize>,
}

impl Packing {
    /// The resource of which the largest share is requested.
    pub fn binding(&self) -> &'static str {
        let (used, all) = (self.requested, self.allocatable);
        let shares = [
            ("pods", used.pods / all.pods),
            ("memory", used.memory / all.memory),
            ("cpu", used.cpu / all.cpu),
        ];
        shares.into_iter().fold(("cpu", 0.0), |most, it| if it.1 >= most.1 { it } else { most }).0
    }
}

/// Removes nodes for as long as the scheduler would place every pod, or adds them until it would.
pub fn pack(nodes: &[Node], groups: &[PodGroup]) -> Packing {
    let (present, mut nodes, mut unplaced) = (nodes.len(), nodes.to_vec(), Vec::new());
    let (scheduler, mut requested) = loop {
        let scheduler = Scheduler::new(&nodes, groups, &unplaced);
        let group = match scheduler.place(&vec![true; nodes.len()]) {
            Ok(requested) => break (scheduler, requested),
            Err(group) => group,
        };
        let may_grow = nodes.len() < MOST_GROWTH * present + LEAST_GROWTH;
        match scheduler.node_to_copy(group).filter(|_| may_grow) {
            Some(at) => nodes.push(copy(&nodes[at], nodes.len())),
            None => {
                // Copies that were made for this group would only be removed again.
                nodes.truncate(present);
                unplaced.push(group);
            }
        }
    };
    let (mut is_kept, mut classes) = (vec![true; nodes.len()], scheduler.removable_classes());
    let mut removed = Vec::new();
    // Each class loses a node in turn, which keeps zones even.
    while !classes.is_empty() {
        classes.retain_mut(|class| {
            let Some(node) = class.pop() else { return false };
            is_kept[node] = false;
            let placed = scheduler.place(&is_kept).ok().filter(|_| is_kept.contains(&true));
            is_kept[node] = placed.is_none();
            removed.extend(placed.map(|now| (node, std::mem::replace(&mut requested, now))));
            placed.is_some()
        });
    }
    while let Some((node, before)) = removed.pop_if(|_| !scheduler.fits_in_other_orders(&is_kept)) {
        (is_kept[node], requested) = (true, before);
    }
    let kept = || nodes.iter().zip(&is_kept).filter(|(_, is_kept)| **is_kept);
    let allocatable = kept().map(|(node, _)| node.allocatable).sum();
    Packing { nodes: kept().count(), allocatable, requested, unplaced }
}

fn copy(node: &Node, number: usize) -> Node {
    let mut copy = Node { name: format!("{} copy {number}", node.name), ..node.clone() };
    copy.labels.insert(HOSTNAME.into(), copy.name.clone());
    copy
}
