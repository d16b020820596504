//! Nodes, and the rules in a pod's spec that say where it may run.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self, NodeSelectorTerm, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use tailfit_core::{
    Cores, Labels, Mebibytes, Node, Placement, Requirement, Resources, Taint, TopologyRule,
};

use super::fields::{ResourceList, entry};
use crate::quantity::amount;

/// The kubelet's default.
const MAX_PODS: f64 = 110.0;
/// Taints with this prefix pass, as when a node is not ready for a moment.
const CONDITION_TAINTS: &str = "node.kubernetes.io/";

/// `None` for a node that offers no CPU or no memory.
pub fn node(node: v1::Node) -> Option<Node> {
    let offered = node.status?.allocatable;
    let of = |resource: &str| amount(entry(&offered, resource)?).filter(|it| *it > 0.0);
    let taints = node.spec.into_iter().flat_map(|it| it.taints).flatten();
    let taints = taints
        .filter(|it| it.effect != "PreferNoSchedule" && !it.key.starts_with(CONDITION_TAINTS));
    let taint = |it: v1::Taint| Taint {
        key: Some(it.key),
        value: Some(it.value.unwrap_or_default()),
        effect: Some(it.effect),
    };
    Some(Node {
        name: node.metadata.name?,
        labels: node.metadata.labels.unwrap_or_default(),
        taints: taints.map(taint).collect(),
        allocatable: Resources {
            cpu: Cores(of("cpu")?),
            memory: Mebibytes::from_bytes(of("memory")?),
            pods: of("pods").unwrap_or(MAX_PODS),
            ..Resources::default()
        },
        extended: extended(&offered).collect(),
    })
}

fn extended(list: &ResourceList) -> impl Iterator<Item = (String, f64)> {
    let own = list.iter().flatten().filter(|(name, _)| name.contains('/'));
    own.filter_map(|(name, quantity)| {
        Some((name.clone(), amount(quantity).filter(|it| *it > 0.0)?))
    })
}

pub fn of_pod(labels: &Labels, spec: &PodSpec) -> Placement {
    let affinity = spec.affinity.clone().unwrap_or_default();
    let required = affinity
        .node_affinity
        .and_then(|it| it.required_during_scheduling_ignored_during_execution);
    let apart = affinity
        .pod_anti_affinity
        .and_then(|it| it.required_during_scheduling_ignored_during_execution);
    let apart = apart.into_iter().flatten().filter_map(|it| {
        Some(TopologyRule {
            key: it.topology_key,
            selector: selector(it.label_selector?),
            spread: None,
        })
    });
    let spreads = spec.topology_spread_constraints.iter().flatten();
    let spreads = spreads.filter(|it| it.when_unsatisfiable == "DoNotSchedule").filter_map(|it| {
        let [skew, domains] = [it.max_skew, it.min_domains.unwrap_or(1)].map(|it| it.max(1) as u32);
        let selector = selector(it.label_selector.clone()?);
        Some(TopologyRule { key: it.topology_key.clone(), selector, spread: Some((skew, domains)) })
    });
    let toleration = |it: &v1::Toleration| {
        let stated = |text: &Option<String>| text.clone().filter(|it| !it.is_empty());
        let has_value = it.operator.as_deref() != Some("Exists");
        let value = has_value.then(|| it.value.clone().unwrap_or_default());
        Taint { key: stated(&it.key), value, effect: stated(&it.effect) }
    };
    let ports = spec.containers.iter().flat_map(|it| it.ports.iter().flatten());
    let mut requested: BTreeMap<String, f64> = BTreeMap::new();
    // An extended resource's request is its limit.
    for (name, amount) in
        spec.containers.iter().flat_map(|it| &it.resources).flat_map(|it| extended(&it.limits))
    {
        *requested.entry(name).or_default() += amount;
    }
    Placement {
        labels: labels.clone(),
        node_selector: equalities(spec.node_selector.clone()).collect(),
        node_terms: required
            .into_iter()
            .flat_map(|it| it.node_selector_terms)
            .map(node_term)
            .collect(),
        tolerations: spec.tolerations.iter().flatten().map(toleration).collect(),
        topology: apart.chain(spreads).collect(),
        host_ports: ports.filter_map(|it| it.host_port).filter(|it| *it > 0).collect(),
        extended: requested,
    }
}

fn requirement(key: String, operator: String, values: Option<Vec<String>>) -> Requirement {
    Requirement { key, operator, values: values.unwrap_or_default() }
}

fn equalities(labels: Option<Labels>) -> impl Iterator<Item = Requirement> {
    labels
        .into_iter()
        .flatten()
        .map(|(key, value)| requirement(key, "In".into(), Some(vec![value])))
}

fn selector(LabelSelector { match_labels, match_expressions }: LabelSelector) -> Vec<Requirement> {
    let expressions = match_expressions.into_iter().flatten();
    equalities(match_labels)
        .chain(expressions.map(|it| requirement(it.key, it.operator, it.values)))
        .collect()
}

fn node_term(term: NodeSelectorTerm) -> Vec<Requirement> {
    term.match_expressions
        .into_iter()
        .flatten()
        .map(|it| requirement(it.key, it.operator, it.values))
        .collect()
}
