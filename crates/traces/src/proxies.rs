//! Takes proxies out of the trees, so that edges run between the services that really talk.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::{Name, Names};

use crate::forest::Forest;

const SIDECARS: [&str; 6] =
    ["proxy", "envoy", "envoy-proxy", "istio-proxy", "linkerd-proxy", "linkerd2-proxy"];

#[derive(Default)]
struct Behaviour {
    callers: BTreeSet<Name>,
    forwards: bool,
    fans_out: bool,
}

/// Removes the proxies' spans and returns the proxies.
pub(crate) fn remove(forest: &mut Forest, services: &Names) -> BTreeSet<Name> {
    let proxies = find(forest, services);
    if proxies.is_empty() {
        return proxies;
    }
    let through = |forest: &Forest, spans: &[usize]| {
        let (mut real, mut pending) = (Vec::new(), spans.to_vec());
        while let Some(index) = pending.pop() {
            match &forest.nodes[index] {
                node if proxies.contains(&node.span.service) => pending.extend(&node.children),
                _ => real.push(index),
            }
        }
        real.reverse();
        real
    };
    forest.roots = through(forest, &forest.roots);
    let mut pending = forest.roots.clone();
    while let Some(index) = pending.pop() {
        forest.nodes[index].children = through(forest, &forest.nodes[index].children);
        pending.extend(&forest.nodes[index].children);
    }
    proxies
}

/// A proxy has a sidecar's name and forwards calls, or has a name like a proxy's and does nothing
/// but forward single calls for several callers.
fn find(forest: &Forest, services: &Names) -> BTreeSet<Name> {
    let mut seen: BTreeMap<Name, Behaviour> = BTreeMap::new();
    for node in &forest.nodes {
        let service = node.span.service;
        seen.entry(service).or_default().fans_out |= node.children.len() > 1;
        let callees = node.children.iter().map(|&child| forest.nodes[child].span.service);
        for callee in callees.filter(|callee| *callee != service) {
            seen.entry(service).or_default().forwards = true;
            seen.entry(callee).or_default().callers.insert(service);
        }
    }
    let is_proxy = |(service, behaviour): &(Name, Behaviour)| {
        let name = services.text(*service).to_lowercase();
        let is_sidecar = SIDECARS.contains(&name.as_str()) || name.contains("sidecar");
        let is_shared = !behaviour.fans_out && behaviour.callers.len() > 1;
        let is_named = name.contains("proxy") || name.contains("envoy");
        behaviour.forwards && (is_sidecar || is_shared && is_named)
    };
    seen.into_iter().filter(is_proxy).map(|(service, _)| service).collect()
}
