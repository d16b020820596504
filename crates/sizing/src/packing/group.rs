//! Pods that are alike.

use tailfit_core::{Placement, Resources};

/// Pods of one size, with the same rules.
#[derive(Clone, Debug)]
pub struct PodGroup {
    /// Their namespace.
    pub namespace: Option<String>,
    /// What the scheduler reserves for each.
    pub requests: Resources,
    /// The nodes on which they may run.
    pub placement: Placement,
    /// How many there are.
    pub pods: Pods,
}

/// How many pods a group has.
#[derive(Clone, Debug, PartialEq)]
pub enum Pods {
    /// This many.
    Replicas(u32),
    /// One on each node that its rules allow, as a DaemonSet has.
    OnEachNode,
    /// One on the node of this name, which goes when that node does.
    WithNode(String),
    /// One that cannot move from the node of this name, which must then stay.
    Pinned(String),
}
