//! Packs the pods onto the nodes, at today's sizes and under the patch.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::prose::listed;
use tailfit_core::{Deployed, Node, PodCount, Resources};
use tailfit_k8s::manifests::{ClusterObjects, RunningPod};
use tailfit_report::scan::Nodes;
use tailfit_services::bindings::HOURS_IN_MONTH;
use tailfit_sizing::packing::{Packing, PodGroup, Pods, pack};

use super::inputs::Request;
use super::scanner::Row;
use crate::Diagnostic;
use crate::history::{Owners, monthly_cost};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

type Key = (Option<String>, String, String);

/// What the pods that run add to their workloads' templates.
#[derive(Default)]
pub(super) struct OwnedPods {
    /// By workload, what a pod requests beyond its template, as for an injected proxy.
    injected: BTreeMap<Key, Resources>,
    /// The pods of no scanned workload.
    others: Vec<PodGroup>,
    /// By node, what its pods request.
    on_node: BTreeMap<String, Resources>,
    /// Whether pods were read, and each has a node.
    are_all_placed: bool,
}

fn key(workload: &Deployed) -> Key {
    (workload.namespace.clone(), workload.kind.clone(), workload.name.clone())
}

impl OwnedPods {
    /// It also gives each DaemonSet its number of pods. The `unscanned` workloads count unless their pods do.
    pub fn new(
        workloads: &mut [Deployed],
        unscanned: &[Deployed],
        objects: &ClusterObjects,
    ) -> Self {
        let owners = Owners::new(workloads.iter().enumerate());
        let (mut this, mut daemons, mut counts) =
            (Self::default(), BTreeSet::new(), vec![0; workloads.len()]);
        if objects.pods.is_empty() {
            this.others = this.groups(unscanned);
        }
        this.are_all_placed =
            !objects.pods.is_empty() && objects.pods.iter().all(|it| it.node.is_some());
        for pod in objects.pods.iter().filter(|it| !it.has_ended) {
            if let Some(node) = &pod.node {
                let sum = this.on_node.entry(node.clone()).or_default();
                *sum = *sum + pod.requests;
            }
            if let Some(at) = owners.of_running(pod) {
                let more = (pod.requests - workloads[at].pod_resources()).max(Resources::default());
                let known = this.injected.entry(key(&workloads[at])).or_insert(more);
                // During a rollout some pods are of an older template, so the least difference counts.
                *known = *known + more - known.max(more);
                counts[at] += 1;
            } else if pod
                .controller
                .as_ref()
                .is_none_or(|it| it.0 != "DaemonSet" || daemons.insert((&pod.namespace, &it.1)))
            {
                this.others.extend(group_of_pod(pod, &objects.nodes));
            }
        }
        for (workload, running) in
            workloads.iter_mut().zip(counts).filter(|(it, _)| it.kind == "DaemonSet")
        {
            let allows = |node: &&Node| {
                workload.placement.selects(node) && workload.placement.tolerates(node)
            };
            workload.replicas = match objects.nodes.is_empty() {
                true => u32::max(running, 1),
                false => objects.nodes.iter().filter(allows).count() as u32,
            };
        }
        this
    }

    /// Whether each node of a DaemonSet has room for its pod to take `more`, beside the pods that it has now.
    fn has_room_on_each(&self, daemon: &Deployed, more: Resources, nodes: &[Node]) -> bool {
        let mut own = nodes
            .iter()
            .filter(|it| daemon.placement.selects(it) && daemon.placement.tolerates(it));
        own.all(|node| {
            let after =
                self.on_node.get(&node.name).copied().unwrap_or(daemon.pod_resources()) + more;
            after.cpu <= node.allocatable.cpu && after.memory <= node.allocatable.memory
        })
    }

    /// The first groups go with `workloads`.
    fn groups(&self, workloads: &[Deployed]) -> Vec<PodGroup> {
        let group = |it: &Deployed| PodGroup {
            namespace: it.namespace.clone(),
            requests: it.pod_resources() + self.injected.get(&key(it)).copied().unwrap_or_default(),
            placement: it.placement.clone(),
            pods: match it.kind.as_str() {
                "DaemonSet" => Pods::OnEachNode,
                "CronJob" => Pods::Replicas(1),
                _ => Pods::Replicas(it.replicas),
            },
        };
        workloads.iter().map(group).chain(self.others.iter().cloned()).collect()
    }
}

fn group_of_pod(pod: &RunningPod, nodes: &[Node]) -> Option<PodGroup> {
    let is_worker =
        |it: &Node| Some(&it.name) == pod.node.as_ref() && !it.labels.contains_key(CONTROL_PLANE);
    let pods = match pod.controller.as_ref().map(|it| it.0.as_str()) {
        Some("DaemonSet") => Pods::OnEachNode,
        // A worker's static pods, such as kube-proxy, serve only that node.
        Some("Node") if nodes.iter().any(is_worker) => Pods::WithNode(pod.node.clone()?),
        // Nothing would start such a pod again elsewhere.
        None | Some("Node") => Pods::Pinned(pod.node.clone()?),
        Some(_) => Pods::Replicas(1),
    };
    Some(PodGroup {
        namespace: pod.namespace.clone(),
        requests: pod.requests,
        placement: pod.placement.clone(),
        pods,
    })
}

/// It also withholds growth that would leave a stopped pod without a node.
pub(super) fn count_nodes(
    rows: &mut [Row],
    pods: &OwnedPods,
    nodes: &[Node],
    request: &Request<'_>,
    diagnostics: &mut Vec<Diagnostic>,
) -> Nodes {
    if nodes.is_empty() {
        return Nodes::default();
    }
    let mut rows = Vec::from_iter(rows.iter_mut().filter(|it| it.advice.current.is_some()));
    rows.sort_by_cached_key(|it| it.advice.current.as_ref().map(key));
    let today = Vec::from_iter(rows.iter().filter_map(|it| it.advice.current.clone()));
    let patched =
        |rows: &[&mut Row]| Vec::from_iter(rows.iter().filter_map(|it| it.advice.patched()));
    let new = patched(&rows);
    let (mut before, mut after) =
        rayon::join(|| pack(nodes, &pods.groups(&today)), || pack(nodes, &pods.groups(&new)));
    let is_full = after.nodes > before.nodes.max(nodes.len());
    for (at, (row, (old, new))) in rows.iter_mut().zip(today.iter().zip(&new)).enumerate() {
        let [old_size, new_size] = [old, new].map(Deployed::pod_resources);
        let grows = new_size.cpu > old_size.cpu || new_size.memory > old_size.memory;
        if grows && after.unplaced.contains(&at) {
            row.advice.withhold("no node could hold the larger pod");
        } else if grows
            && old.kind == "DaemonSet"
            && !pods.has_room_on_each(old, new_size - old_size, nodes)
        {
            row.advice.withhold("one of its nodes has no room for the larger pod");
        } else if grows && is_full && old.surge == PodCount::Exactly(0) {
            row.advice.withhold(
                "the nodes are full, and its rollout would stop a pod that may not start again",
            );
        }
    }
    if patched(&rows) != new {
        after = pack(nodes, &pods.groups(&patched(&rows)));
    }
    let homeless = listed(after.unplaced.iter().filter_map(|at| Some(&today.get(*at)?.name)));
    if !homeless.is_empty() {
        let cause = format!(
            "No nodes like yours can hold the pods of {homeless}, so the count leaves them out."
        );
        diagnostics.push(Diagnostic::new("pods-unplaced", cause));
    }
    // The cluster itself shows that its nodes are enough, even if the pods came in another order here.
    let most = before.nodes;
    for packing in [&mut before, &mut after].into_iter().filter(|_| pods.are_all_placed) {
        if (nodes.len()..=most).contains(&packing.nodes) {
            (packing.nodes, packing.allocatable) =
                (nodes.len(), nodes.iter().map(|it| it.allocatable).sum());
        }
    }
    result(nodes, &before, &after, request)
}

fn result(nodes: &[Node], before: &Packing, after: &Packing, request: &Request<'_>) -> Nodes {
    let price = |count: usize, allocatable: Resources| match request.node_price {
        Some(hourly) => count as f64 * hourly * HOURS_IN_MONTH,
        None => monthly_cost(allocatable, &request.plan.policy),
    };
    Nodes {
        current: Some(nodes.len()),
        needed: Some(after.nodes),
        needed_today: Some(before.nodes),
        binding: Some(after.binding()),
        monthly_cost: Some(price(after.nodes, after.allocatable)),
        current_monthly_cost: Some(price(nodes.len(), nodes.iter().map(|it| it.allocatable).sum())),
    }
}
