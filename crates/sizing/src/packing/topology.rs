//! Spread, anti-affinity and host ports, as counts of pods in each domain.

use std::collections::BTreeMap;
use std::rc::Rc;

use tailfit_core::{Node, Requirement};

use super::group::PodGroup;

/// For each node, the number of its domain, if it has the label.
type Domains = Rc<[Option<usize>]>;
/// For each counter, the pods in each domain.
pub(super) type Counts = Vec<Vec<u32>>;

/// A counter that a group must respect. `spread` is as in `TopologyRule`.
#[derive(Clone, Copy)]
struct Rule {
    counter: usize,
    spread: Option<(u32, u32)>,
}

pub(super) struct Topology {
    counters: Vec<Domains>,
    /// For each group, the counters that its pods add to.
    counted_in: Vec<Vec<usize>>,
    /// For each group.
    rules: Vec<Vec<Rule>>,
}

impl Topology {
    pub fn new(nodes: &[Node], groups: &[PodGroup]) -> Self {
        let mut this = Self {
            counters: Vec::new(),
            counted_in: vec![Vec::new(); groups.len()],
            rules: vec![Vec::new(); groups.len()],
        };
        let mut by_key: BTreeMap<&str, Domains> = BTreeMap::new();
        let mut by_port: BTreeMap<i32, Vec<usize>> = BTreeMap::new();
        for (at, group) in groups.iter().enumerate() {
            group
                .placement
                .host_ports
                .iter()
                .for_each(|it| by_port.entry(*it).or_default().push(at));
            for rule in &group.placement.topology {
                let domains = by_key.entry(&rule.key).or_insert_with(|| domains(nodes, &rule.key));
                let is_selected = |other: &usize| {
                    groups[*other].namespace == group.namespace
                        && Requirement::all_hold(&rule.selector, &groups[*other].placement.labels)
                };
                let selected = Vec::from_iter((0..groups.len()).filter(is_selected));
                this.add_counter(domains, &selected, &[at], rule.spread);
                // Anti-affinity also keeps the selected pods away from this one.
                if rule.spread.is_none() {
                    this.add_counter(domains, &[at], &selected, None);
                }
            }
        }
        let each_node: Domains = (0..nodes.len()).map(Some).collect();
        by_port.values().for_each(|users| this.add_counter(&each_node, users, users, None));
        this
    }

    fn add_counter(
        &mut self,
        domains: &Domains,
        counted: &[usize],
        ruled: &[usize],
        spread: Option<(u32, u32)>,
    ) {
        let counter = self.counters.len();
        self.counters.push(domains.clone());
        counted.iter().for_each(|group| self.counted_in[*group].push(counter));
        ruled.iter().for_each(|group| self.rules[*group].push(Rule { counter, spread }));
    }

    pub fn no_pods(&self) -> Counts {
        self.counters.iter().map(|it| vec![0; it.len()]).collect()
    }

    pub fn has_rules(&self, group: usize) -> bool {
        !self.rules[group].is_empty()
    }

    pub fn record(&self, counts: &mut Counts, group: usize, node: usize) {
        for counter in &self.counted_in[group] {
            self.counters[*counter][node].into_iter().for_each(|it| counts[*counter][it] += 1);
        }
    }

    /// A test of whether one more pod of the group may go on a node. A spread is even over the
    /// domains of the `selected` nodes.
    pub fn filter<'a>(
        &'a self,
        counts: &'a Counts,
        group: usize,
        selected: impl Iterator<Item = usize> + Clone,
    ) -> impl Fn(usize) -> bool + 'a {
        let bound = |rule: &Rule| {
            let Some((skew, least_domains)) = rule.spread else { return 1 };
            let mut domains =
                Vec::from_iter(selected.clone().filter_map(|it| self.counters[rule.counter][it]));
            domains.sort_unstable();
            domains.dedup();
            let fewest = domains.iter().map(|it| counts[rule.counter][*it]).min();
            fewest.filter(|_| domains.len() >= least_domains as usize).unwrap_or(0) + skew
        };
        let bounds = Vec::from_iter(self.rules[group].iter().map(bound));
        move |node| {
            self.rules[group].iter().zip(&bounds).all(|(rule, bound)| {
                let domain = self.counters[rule.counter][node];
                domain.map_or(rule.spread.is_none(), |it| counts[rule.counter][it] < *bound)
            })
        }
    }
}

fn domains(nodes: &[Node], key: &str) -> Domains {
    let mut numbers = BTreeMap::new();
    let number = |node: &Node| {
        let next = numbers.len();
        Some(*numbers.entry(node.labels.get(key)?.clone()).or_insert(next))
    };
    nodes.iter().map(number).collect()
}
