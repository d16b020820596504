//! Places pods as the default scheduler does: each on the emptiest node that its rules allow.
//!
//! A tighter packing exists, but no cluster would reach it.

use std::collections::BTreeMap;

use tailfit_core::{Node, Resources, hash};

use super::group::{PodGroup, Pods};
use super::topology::{Counts, Topology};

const ZONE: &str = "topology.kubernetes.io/zone";
/// Pods arrive in no fixed order, so a count must hold in this many more than the first.
const OTHER_ORDERS: u64 = 5;

pub(super) struct Scheduler<'a> {
    nodes: Vec<Node>,
    groups: &'a [PodGroup],
    topology: Topology,
    /// For each group, the nodes that it selects, each with whether it tolerates that node.
    selected: Vec<Vec<(usize, bool)>>,
    /// The groups to place, in order.
    order: Vec<usize>,
    other_orders: Vec<Vec<usize>>,
}

struct State {
    used: Vec<Resources>,
    free_extended: Vec<BTreeMap<String, f64>>,
    counts: Counts,
}

impl<'a> Scheduler<'a> {
    pub fn new(nodes: &[Node], groups: &'a [PodGroup], left_out: &[usize]) -> Self {
        let of_group = |group: &PodGroup| {
            let each = nodes.iter().enumerate();
            Vec::from_iter(each.filter_map(|(at, node)| match &group.pods {
                Pods::Pinned(name) | Pods::WithNode(name) => {
                    (node.name == *name).then_some((at, true))
                }
                _ => group.placement.selects(node).then(|| (at, group.placement.tolerates(node))),
            }))
        };
        let selected = Vec::from_iter(groups.iter().map(of_group));
        let topology = Topology::new(nodes, groups);
        let mut order = Vec::from_iter((0..groups.len()).filter(|it| !left_out.contains(it)));
        // Pods with few choices go first. The rest come in no order of size, as they do in a cluster.
        let rank = |at: usize| {
            let choices = selected[at].iter().filter(|it| it.1).count();
            let can_move = matches!(groups[at].pods, Pods::Replicas(_));
            (can_move, groups[at].placement.extended.is_empty(), choices)
        };
        order.sort_by_cached_key(|at| (rank(*at), !topology.has_rules(*at)));
        let shuffled = |seed| {
            let mut order = order.clone();
            order.sort_by_cached_key(|at| (rank(*at), hash::derive(seed, &at.to_string())));
            order
        };
        let other_orders = (0..OTHER_ORDERS).map(shuffled).collect();
        Self { nodes: nodes.to_vec(), groups, topology, selected, order, other_orders }
    }

    /// What the pods request of the nodes that are kept. The error is the group that has no room.
    pub fn place(&self, is_kept: &[bool]) -> Result<Resources, usize> {
        self.place_in(&self.order, is_kept)
    }

    /// Whether the pods also fit when they arrive in other orders.
    pub fn fits_in_other_orders(&self, is_kept: &[bool]) -> bool {
        self.other_orders.iter().all(|order| self.place_in(order, is_kept).is_ok())
    }

    fn place_in(&self, order: &[usize], is_kept: &[bool]) -> Result<Resources, usize> {
        let mut state = self.empty();
        for &group in order {
            match self.groups[group].pods {
                Pods::Replicas(count) => {
                    for _ in 0..count {
                        let node = self.best_node(&state, group, is_kept).ok_or(group)?;
                        self.put(&mut state, group, node);
                    }
                }
                _ => {
                    let nodes = self.allowed(group).filter(|it| is_kept[*it]);
                    nodes.for_each(|node| self.put(&mut state, group, node));
                }
            }
        }
        Ok(state.used.into_iter().sum())
    }

    /// A node like which one more would take a pod of the group, from the zone with the fewest.
    pub fn node_to_copy(&self, group: usize) -> Option<usize> {
        let mut state = self.empty();
        for &daemon in self.order.iter().filter(|it| self.groups[**it].pods == Pods::OnEachNode) {
            self.allowed(daemon).for_each(|node| self.put(&mut state, daemon, node));
        }
        let mut in_zone: BTreeMap<_, usize> = BTreeMap::new();
        self.nodes.iter().for_each(|it| *in_zone.entry(it.labels.get(ZONE)).or_default() += 1);
        let roomy = self.allowed(group).filter(|node| self.score(&state, group, *node).is_some());
        roomy.min_by_key(|node| in_zone.get(&self.nodes[*node].labels.get(ZONE)))
    }

    /// The nodes that may go, in classes whose members are interchangeable. Larger nodes come first.
    pub fn removable_classes(&self) -> Vec<Vec<usize>> {
        let mut users = vec![Vec::new(); self.nodes.len()];
        for &group in
            self.order.iter().filter(|it| !matches!(self.groups[**it].pods, Pods::WithNode(_)))
        {
            self.allowed(group).for_each(|node| users[node].push(group));
        }
        let is_pinned = |group: &usize| matches!(self.groups[*group].pods, Pods::Pinned(_));
        let mut classes: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (at, (node, users)) in self.nodes.iter().zip(&users).enumerate() {
            let size =
                (node.allocatable.cpu.millicores(), (node.allocatable.memory.0 / 256.0) as u64);
            if !users.iter().any(is_pinned) {
                classes.entry((size, node.labels.get(ZONE), users)).or_default().push(at);
            }
        }
        classes.into_values().rev().collect()
    }

    fn empty(&self) -> State {
        State {
            used: vec![Resources::default(); self.nodes.len()],
            free_extended: self.nodes.iter().map(|it| it.extended.clone()).collect(),
            counts: self.topology.no_pods(),
        }
    }

    fn allowed(&self, group: usize) -> impl Iterator<Item = usize> {
        self.selected[group].iter().filter(|it| it.1).map(|it| it.0)
    }

    fn best_node(&self, state: &State, group: usize, is_kept: &[bool]) -> Option<usize> {
        let selected = self.selected[group].iter().map(|it| it.0).filter(|it| is_kept[*it]);
        let admits = self.topology.filter(&state.counts, group, selected);
        let candidates = self.allowed(group).filter(|it| is_kept[*it] && admits(*it));
        let scored = candidates.filter_map(|node| Some((node, self.score(state, group, node)?)));
        scored.reduce(|best, it| if it.1 > best.1 { it } else { best }).map(|it| it.0)
    }

    /// The sum of the scheduler's scores for free and for balanced resources. `None` if there is no room.
    fn score(&self, state: &State, group: usize, node: usize) -> Option<f64> {
        let PodGroup { requests, placement, .. } = &self.groups[group];
        let (used, all) = (state.used[node] + *requests, self.nodes[node].allocatable);
        let (cpu, memory) = (used.cpu / all.cpu, used.memory / all.memory);
        let has_extended = |(name, amount)| state.free_extended[node].get(name) >= Some(amount);
        let fits = cpu.max(memory) <= 1.0 + 1e-9
            && used.pods <= all.pods
            && placement.extended.iter().all(has_extended);
        fits.then(|| 2.0 - cpu.midpoint(memory) - (cpu - memory).abs() / 2.0)
    }

    fn put(&self, state: &mut State, group: usize, node: usize) {
        state.used[node] = state.used[node] + self.groups[group].requests;
        for (name, amount) in &self.groups[group].placement.extended {
            state.free_extended[node].get_mut(name).into_iter().for_each(|free| *free -= amount);
        }
        self.topology.record(&mut state.counts, group, node);
    }
}
