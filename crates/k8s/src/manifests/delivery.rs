//! Argo Rollouts and Flagger, where one object holds the pod template and another runs the pods.

use tailfit_core::ReplicasSource;

use super::fields::{Reference, may_share_namespace};
use super::workload::{ParsedWorkload, kind_of};
use crate::workload_object::WorkloadObject;

/// Copies into each Rollout with a `workloadRef` the pod template of that Deployment. Returns, for
/// each object, the name of the Deployment that its template came from.
pub fn resolve_workload_refs(objects: &mut [WorkloadObject]) -> Vec<Option<String>> {
    let count = objects.len();
    let resolve = |at: usize| {
        let wanted =
            Reference::new(&objects[at].metadata, objects[at].spec.workload_ref.as_ref()?)?;
        let source = objects.iter().find(|it| {
            (kind_of(it), it.metadata.name.as_ref()) == (&wanted.kind, Some(&wanted.name))
                && may_share_namespace(&wanted.namespace, &it.metadata.namespace)
        })?;
        objects[at].spec.template = source.spec.template.clone();
        Some(wanted.name)
    };
    (0..count).map(resolve).collect()
}

/// Removes and returns the Deployments that only hold a Rollout's template.
pub fn take_template_sources(all: &mut Vec<ParsedWorkload>) -> Vec<ParsedWorkload> {
    let source_of = |it: &ParsedWorkload| {
        let (namespace, name) = (it.deployed.namespace.clone(), it.deployed.template_in.clone()?);
        Some(Reference { namespace, kind: "Deployment".into(), name })
    };
    let sources = Vec::from_iter(all.iter().filter_map(source_of));
    all.extract_if(.., |it| sources.iter().any(|source| source.refers_to(&it.deployed))).collect()
}

/// Flagger runs a copy of each target, named NAME-primary, and overwrites the copy's template and
/// HPA with the target's at each release. So the target is kept, with the copy's replicas.
pub fn merge_flagger_primaries(all: &mut Vec<ParsedWorkload>, canary_targets: &[Reference]) {
    let mut copies = Vec::new();
    for at in 0..all.len() {
        let target = &all[at].deployed;
        let name = format!("{}-primary", target.name);
        let copy = all.iter().position(|it| {
            it.deployed.name == name
                && may_share_namespace(&target.namespace, &it.deployed.namespace)
        });
        let has_copy =
            copy.is_some_and(|at| all[at].deployed.controller.as_deref() == Some("Canary"));
        if !has_copy && !canary_targets.iter().any(|it| it.refers_to(target)) {
            continue;
        }
        let replicas = copy.map_or(target.replicas.max(1), |at| all[at].deployed.replicas);
        let target = &mut all[at].deployed;
        (target.replicas, target.replicas_source) = (replicas, ReplicasSource::Flagger);
        target.primary = Some(name);
        copies.extend(copy);
    }
    let mut positions = 0..;
    all.retain(|_| positions.next().is_some_and(|at| !copies.contains(&at)));
}
