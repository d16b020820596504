//! Takes proxies out of the trees, so that edges run between the services that really talk.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::{Name, Names};

use crate::forest::{Forest, Node};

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
    let through = |forest: &mut Forest, mut pending: Vec<usize>| {
        let mut real = Vec::new();
        while let Some(index) = pending.pop() {
            let Node { span, orphan, .. } = forest.nodes[index];
            if !proxies.contains(&span.service) {
                real.push(index);
                continue;
            }
            // The forwarded call takes the proxy's position in the tree, and inherits its flags.
            for child in forest.nodes[index].children.clone() {
                let forwarded = &mut forest.nodes[child];
                forwarded.orphan |= orphan;
                forwarded.span.follows |= span.follows;
                forwarded.span.sampled = forwarded.span.sampled.or(span.sampled);
                pending.push(child);
            }
        }
        real.reverse();
        real
    };
    forest.roots = through(forest, forest.roots.clone());
    let mut pending = forest.roots.clone();
    while let Some(index) = pending.pop() {
        forest.nodes[index].children = through(forest, forest.nodes[index].children.clone());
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
