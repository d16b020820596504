//! `tailfit release`, which needs no operator.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tailfit_core::naming::{best_match, listed};

use crate::claim::Claim;
use crate::cluster::{Cluster, Kind, OBJECTIVE, Object, STATEFUL_SET, Verb};
use crate::hand_back::{self, Step};
use crate::resource::{PAUSE, Wishes, WorkloadName, is_paused};
use crate::scene::Scene;

/// What happened to one workload.
#[derive(Debug)]
pub struct Released {
    /// The workload.
    pub workload: WorkloadName,
    /// Each change, in a sentence.
    pub changes: Vec<String>,
    /// What could not be put back.
    pub left: Option<String>,
    /// Whether tailfit has let go of it.
    pub is_done: bool,
}

/// A release under way.
pub struct Release<'a> {
    cluster: &'a dyn Cluster,
    namespace: &'a str,
    kinds: BTreeSet<Kind>,
    /// What was paused, so that a running operator does not take the workloads again.
    pub paused: Vec<WorkloadName>,
    /// Each workload that had a claim.
    pub workloads: Vec<Released>,
}

impl<'a> Release<'a> {
    /// Pauses the `services`, or with none every objective. `kinds` are those of workloads that no
    /// objective names any more, each with its API version.
    pub fn begin(
        cluster: &'a dyn Cluster,
        namespace: &'a str,
        services: &[String],
        kinds: &[(String, String)],
    ) -> Result<Self> {
        let objectives = match cluster.list(&OBJECTIVE, Some(namespace), "") {
            Err(error) if error.is_not_found() => Vec::new(),
            other => other?,
        };
        let mut kinds: BTreeSet<Kind> = kinds
            .iter()
            .map(|(version, kind)| cluster.scalable(version, kind))
            .collect::<Result<_, _>>()?;
        let named = objectives
            .iter()
            .filter_map(|it| Wishes::of(it).ok())
            .flat_map(|it| it.question.workloads.into_values());
        kinds.extend(
            named
                .filter_map(|it| cluster.scalable(&it.api_version, &it.kind).ok())
                .chain([STATEFUL_SET]),
        );
        let mut release =
            Self { cluster, namespace, kinds, paused: Vec::new(), workloads: Vec::new() };

        if services.is_empty() {
            objectives.iter().try_for_each(|it| release.pause(&OBJECTIVE, it))?;
        }
        let scene = Scene::look(cluster, namespace, &release.kinds)?;
        for name in chosen(scene.claims().collect(), services)? {
            if let Some(workload) = scene.workload(cluster, &name).filter(|_| !services.is_empty())
            {
                release.pause(&workload.kind, &workload.object)?;
            }
            release.workloads.push(Released {
                workload: name,
                changes: Vec::new(),
                left: None,
                is_done: false,
            });
        }
        Ok(release)
    }

    fn pause(&mut self, kind: &Kind, object: &Object) -> Result<()> {
        let name = WorkloadName::of(object);
        if !is_paused(object) {
            let patch = json!({"metadata": {"annotations": {PAUSE: "released"}}});
            self.cluster
                .call(Verb::Merge, &kind.path_of(object), &patch)
                .with_context(|| format!("cannot pause {name}"))?;
        }
        self.paused.push(name);
        Ok(())
    }

    /// One step for each workload, and whether all are done. Unless `patient`, it waits for no pod.
    pub fn step(&mut self, patient: bool) -> Result<bool> {
        let scene = Scene::look(self.cluster, self.namespace, &self.kinds)?;
        for released in self.workloads.iter_mut().filter(|it| !it.is_done) {
            let step = match scene.workload(self.cluster, &released.workload) {
                None => Err("It is gone, or cannot be read.".to_owned()),
                Some(workload) => workload.claim.clone().and_then(|claim| {
                    let Some(claim) = claim else { return Ok(Step::Done(None)) };
                    hand_back::step(self.cluster, &workload, &claim, patient)
                        .map_err(|error| format!("Failed: {error}."))
                }),
            };
            released.left = step.as_ref().err().cloned();
            match step {
                Ok(Step::Changed(change)) => released.changes.push(change),
                Ok(Step::Done(left)) => (released.left, released.is_done) = (left, true),
                Ok(Step::Waiting) | Err(_) => {}
            }
        }
        Ok(self.workloads.iter().all(|it| it.is_done))
    }
}

fn chosen(
    claims: Vec<(WorkloadName, Option<Claim>)>,
    services: &[String],
) -> Result<BTreeSet<WorkloadName>> {
    let workloads = || claims.iter().map(|(it, _)| it.name.as_str());
    let traced = || {
        claims
            .iter()
            .enumerate()
            .filter_map(|(at, (_, it))| Some((at, it.as_ref()?.service.as_str())))
    };
    let find = |service: &String| {
        ensure!(!claims.is_empty(), "tailfit acts on no workload in this namespace");
        let found =
            best_match(service, traced()).or_else(|| best_match(service, workloads().enumerate()));
        let at = found.with_context(|| {
            format!("tailfit does not act on {service:?}, but on {}", listed(workloads()))
        })?;
        Ok(claims[at].0.clone())
    };
    match services {
        [] => Ok(claims.iter().map(|(it, _)| it.clone()).collect()),
        _ => services.iter().map(find).collect(),
    }
}
