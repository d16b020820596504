//! Node counts that can be worked out by hand.

use tailfit_core::{
    Cores, Mebibytes, Node, Placement, Requirement, Resources, Taint, TopologyRule,
};
use tailfit_sizing::packing::{PodGroup, Pods, pack};

const HOST: &str = "kubernetes.io/hostname";

fn size(cpu: f64, gibibytes: f64, pods: f64) -> Resources {
    Resources {
        cpu: Cores(cpu),
        memory: Mebibytes(gibibytes * 1024.0),
        pods,
        ..Resources::default()
    }
}

/// Each has 4 cores and 16 GiB.
fn nodes(count: usize) -> Vec<Node> {
    let node = |at: usize| Node {
        name: at.to_string(),
        labels: [(HOST.into(), at.to_string())].into(),
        allocatable: size(4.0, 16.0, 110.0),
        ..Node::default()
    };
    (0..count).map(node).collect()
}

fn group(pods: Pods, cpu: f64, gibibytes: f64) -> PodGroup {
    PodGroup {
        namespace: None,
        requests: size(cpu, gibibytes, 1.0),
        placement: Placement::default(),
        pods,
    }
}

#[test]
fn the_fullest_resource_sets_the_count_whatever_the_present_one() {
    for (groups, needed, binding) in [
        (vec![group(Pods::Replicas(12), 1.0, 1.0)], 3, "cpu"),
        (vec![group(Pods::Replicas(12), 1.0, 1.0), group(Pods::OnEachNode, 0.1, 0.1)], 4, "cpu"),
        (vec![group(Pods::Replicas(12), 0.1, 6.0)], 6, "memory"),
        (vec![group(Pods::Replicas(221), 0.01, 0.01)], 3, "pods"),
    ] {
        for present in [1, 10] {
            let packing = pack(&nodes(present), &groups);
            assert_eq!((packing.nodes, packing.binding()), (needed, binding));
        }
    }
}

#[test]
fn a_node_does_not_go_if_the_pods_fit_only_in_a_lucky_order() {
    // Two nodes hold these only if the large pod comes before the small ones have spread.
    let (large, small) = (group(Pods::Replicas(1), 4.0, 1.0), group(Pods::Replicas(2), 1.0, 1.0));
    for groups in [[large.clone(), small.clone()], [small, large]] {
        assert_eq!(pack(&nodes(5), &groups).nodes, 3);
    }
}

#[test]
fn rules_keep_nodes_that_size_alone_would_not() {
    let small = || group(Pods::Replicas(5), 0.1, 0.1);
    let count = |nodes: &[Node], groups: &[PodGroup]| pack(nodes, groups).nodes;
    let ruled = |spread| {
        let topology = vec![TopologyRule { key: HOST.into(), selector: Vec::new(), spread }];
        PodGroup { placement: Placement { topology, ..Placement::default() }, ..small() }
    };
    assert_eq!(count(&nodes(8), &[ruled(None)]), 5);
    assert_eq!(count(&nodes(8), &[ruled(Some((1, 3)))]), 3);
    let placement = Placement { host_ports: vec![80], ..Placement::default() };
    assert_eq!(count(&nodes(8), &[PodGroup { placement, ..small() }]), 5);
    let pinned = ["2", "5"].map(|it| group(Pods::Pinned(it.into()), 0.1, 0.1));
    assert_eq!(count(&nodes(8), &pinned), 2);
    assert_eq!(
        count(&nodes(8), &["2", "5"].map(|it| group(Pods::WithNode(it.into()), 0.1, 0.1))),
        1
    );

    let mut with_gpu = nodes(8);
    with_gpu[3].labels.insert("gpu".into(), "yes".into());
    with_gpu[3].taints.push(Taint { key: Some("gpu".into()), ..Taint::default() });
    let node_selector =
        vec![Requirement { key: "gpu".into(), operator: "Exists".into(), values: Vec::new() }];
    let mut trainer =
        PodGroup { placement: Placement { node_selector, ..Placement::default() }, ..small() };
    assert_eq!(pack(&with_gpu, &[small(), trainer.clone()]).unplaced, [1]);
    trainer.placement.tolerations.push(Taint::default());
    assert_eq!(count(&with_gpu, &[small(), trainer]), 2);
}
