//! Progressive delivery, in which one object holds the pod template and another runs the pods.

use serde_json::Value;
use tailfit_core::ReplicasSource;

use super::{Reference, Stated, may_share_namespace};

/// Gives each Argo Rollout with a `workloadRef` the template of its Deployment. Returns, for each
/// object, the Deployment whose template it has taken.
pub(super) fn join_rollouts(objects: &mut [Value]) -> Vec<Option<String>> {
    let mut holders = vec![None; objects.len()];
    for at in 0..objects.len() {
        let rollout = &objects[at];
        let Some(wanted) = Reference::new(rollout, &rollout["spec"]["workloadRef"]) else {
            continue;
        };
        if let Some(holder) = objects.iter().find(|it| wanted.names_object(it)) {
            let template = holder["spec"]["template"].clone();
            objects[at]["spec"]["template"] = template;
            holders[at] = Some(wanted.name);
        }
    }
    holders
}

/// Takes out the Deployments that only hold a Rollout's template.
pub(super) fn take_holders(all: &mut Vec<Stated>) -> Vec<Stated> {
    let held: Vec<(Option<String>, String)> = all
        .iter()
        .filter_map(|it| Some((it.workload.namespace.clone(), it.workload.template_in.clone()?)))
        .collect();
    let is_holder = |it: &mut Stated| {
        let is_it = |(namespace, name): &(Option<String>, String)| {
            *name == it.workload.name && may_share_namespace(namespace, &it.workload)
        };
        it.workload.kind == "Deployment" && held.iter().any(is_it)
    };
    all.extract_if(.., is_holder).collect()
}

/// Flagger runs a copy of each of its targets, NAME-primary, and writes the target's template and
/// HPA over the copy's at each release. So the target stands for both.
pub(super) fn join_primaries(all: &mut Vec<Stated>, canaries: &[Reference]) {
    let mut copies = Vec::new();
    for at in 0..all.len() {
        let target = &all[at].workload;
        let name = format!("{}-primary", target.name);
        let copy = all.iter().position(|it| {
            it.workload.name == name && may_share_namespace(&target.namespace, &it.workload)
        });
        let is_copy = |at: &usize| all[*at].workload.controller.as_deref() == Some("Canary");
        if !canaries.iter().any(|it| it.names(target)) && copy.filter(is_copy).is_none() {
            continue;
        }
        let replicas = copy.map_or(target.replicas.max(1), |at| all[at].workload.replicas);
        let target = &mut all[at].workload;
        (target.replicas, target.replicas_source) = (replicas, ReplicasSource::Flagger);
        target.primary = Some(name);
        copies.extend(copy);
    }
    let mut positions = 0..;
    all.retain(|_| positions.next().is_some_and(|at| !copies.contains(&at)));
}
