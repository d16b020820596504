//! The kept traces as repaired trees, with what can be learned of them before they have weights.

use std::collections::BTreeSet;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tailfit_core::{Name, Service, ServiceId, Span, Visit};

use crate::collector::Vocabulary;
use crate::fold::Folder;
use crate::forest::Forest;
use crate::proxies;
use crate::throttling::{Evidence, Judge, Verdict};

pub(crate) struct Trees<'a> {
    pub forest: Forest,
    /// The services that were taken out of the trees.
    pub proxies: BTreeSet<Name>,
    pub services: Vec<Service>,
    service_ids: FxHashMap<Name, ServiceId>,
    names: &'a Vocabulary,
}

impl<'a> Trees<'a> {
    /// The trees, and their evidence of throttling.
    pub fn grow(
        traces: impl Iterator<Item = Vec<Span>>,
        names: &'a Vocabulary,
    ) -> (Self, Evidence) {
        let mut forest = Forest::new(traces);
        let proxies = proxies::remove(&mut forest, &names.services);
        let (services, service_ids) = services(&forest, names);
        let starts = forest.roots.iter().map(|&root| forest.nodes[root].span.start);
        let mut evidence = Evidence::new(starts.min().unwrap_or_default());
        let trees = Self { forest, proxies, services, service_ids, names };
        for &root in &trees.forest.roots {
            trees.visit(root, &mut evidence);
        }
        (trees, evidence)
    }

    /// Each root's visit, with its stalls marked.
    pub fn visits(&self, verdict: &Verdict) -> Vec<Visit> {
        self.forest.roots.par_iter().map(|&root| self.visit(root, &mut &*verdict)).collect()
    }

    fn visit(&self, root: usize, judge: &mut dyn Judge) -> Visit {
        let Self { forest, service_ids, names, .. } = self;
        Folder { forest, operations: &names.operations, service_ids, judge }.visit(root)
    }
}

/// The services that requests reach, in order of name, and the position of each.
fn services(forest: &Forest, names: &Vocabulary) -> (Vec<Service>, FxHashMap<Name, ServiceId>) {
    let mut reached = BTreeSet::new();
    let mut pending = forest.roots.clone();
    while let Some(index) = pending.pop() {
        reached.insert(forest.nodes[index].span.service);
        pending.extend(&forest.nodes[index].children);
    }
    let mut reached: Vec<Name> = reached.into_iter().collect();
    reached.sort_by_key(|name| names.services.text(*name));
    let services = reached.iter().map(|name| Service::named(&**names.services.text(*name)));
    (services.collect(), reached.iter().copied().zip(0..).collect())
}
