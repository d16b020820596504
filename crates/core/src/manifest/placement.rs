//! Nodes, and the hard rules by which the scheduler places a pod on them.

use std::collections::BTreeMap;

use super::Resources;

/// An object's labels.
pub type Labels = BTreeMap<String, String>;

/// A node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: Labels,
    /// The taints that keep pods off it.
    pub taints: Vec<Taint>,
    /// The CPU, memory and pods that it offers.
    pub allocatable: Resources,
    /// Its extended resources, such as GPUs.
    pub extended: BTreeMap<String, f64>,
}

/// A node's taint, or a pod's toleration. In a toleration, `None` matches anything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Taint {
    /// Its key.
    pub key: Option<String>,
    /// Its value.
    pub value: Option<String>,
    /// Such as `NoSchedule`.
    pub effect: Option<String>,
}

/// One expression of a selector of nodes or pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// `In`, `NotIn`, `Exists`, `DoesNotExist`, `Gt` or `Lt`.
    pub operator: String,
    /// What the operator compares with.
    pub values: Vec<String>,
}

/// A rule about the pods in each domain, such as a zone.
#[derive(Clone, Debug, PartialEq)]
pub struct TopologyRule {
    /// The label of nodes whose values are the domains.
    pub key: String,
    /// The pods of the same namespace that it counts.
    pub selector: Vec<Requirement>,
    /// A spread's `maxSkew` and `minDomains`. `None` is anti-affinity.
    pub spread: Option<(u32, u32)>,
}

/// Where a pod may run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// The pod's own labels.
    pub labels: Labels,
    /// Its `nodeSelector`.
    pub node_selector: Vec<Requirement>,
    /// Its required node affinity. A node must meet one of these terms, if there are any.
    pub node_terms: Vec<Vec<Requirement>>,
    /// Its tolerations.
    pub tolerations: Vec<Taint>,
    /// Its required spread and anti-affinity.
    pub topology: Vec<TopologyRule>,
    /// The ports that it takes on its node.
    pub host_ports: Vec<i32>,
    /// The extended resources that it requests.
    pub extended: BTreeMap<String, f64>,
}

impl Requirement {
    /// Whether `labels` meet all of `requirements`.
    pub fn all_hold(requirements: &[Self], labels: &Labels) -> bool {
        requirements.iter().all(|it| it.holds(labels.get(&it.key)))
    }

    fn holds(&self, value: Option<&String>) -> bool {
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = || number(value).zip(number(self.values.first()));
        match self.operator.as_str() {
            "In" => value.is_some_and(|it| self.values.contains(it)),
            "NotIn" => value.is_none_or(|it| !self.values.contains(it)),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers().is_some_and(|(own, bound)| own > bound),
            "Lt" => numbers().is_some_and(|(own, bound)| own < bound),
            _ => false,
        }
    }
}

impl Placement {
    /// Whether its selector and its affinity accept the node.
    pub fn selects(&self, node: &Node) -> bool {
        let holds = |term: &Vec<Requirement>| Requirement::all_hold(term, &node.labels);
        holds(&self.node_selector)
            && (self.node_terms.is_empty() || self.node_terms.iter().any(holds))
    }

    /// Whether it tolerates every taint of the node.
    pub fn tolerates(&self, node: &Node) -> bool {
        let fits = |own: &Option<String>, theirs: &Option<String>| own.is_none() || own == theirs;
        node.taints.iter().all(|taint| {
            self.tolerations.iter().any(|it| {
                fits(&it.key, &taint.key)
                    && fits(&it.value, &taint.value)
                    && fits(&it.effect, &taint.effect)
            })
        })
    }
}
