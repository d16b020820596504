//! `tailfit release`, which needs no operator.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;

use crate::claim::{self, Claim};
use crate::cluster::{
    ApiError, Cluster, DEPLOYMENT, Kind, OBJECTIVE, Object, POOL, STATEFUL_SET, Verb, name,
    namespace,
};
use crate::hand_back::{self, Step};
use crate::resource::{PAUSE, Wishes, WorkloadName, is_paused};
use crate::scene::Scene;
use crate::selector::Selector;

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

/// What to hand back.
#[derive(Default)]
pub struct Scope<'a> {
    /// With none, all that are claimed.
    pub services: &'a [String],
    /// Leaves out what objectives without these labels have claimed.
    pub selector: Option<&'a Selector>,
    /// Kinds of workload that no objective names any more, each after its API version.
    pub kinds: &'a [(String, String)],
}

/// The release of one namespace.
pub struct Release<'a> {
    cluster: &'a dyn Cluster,
    kinds: BTreeSet<Kind>,
    /// The namespace.
    pub namespace: String,
    /// What was paused, so that a running operator does not take the workloads again.
    pub paused: Vec<WorkloadName>,
    /// Each workload that had a claim.
    pub workloads: Vec<Released>,
}

/// The definition may have been removed already.
fn objectives(cluster: &dyn Cluster, namespace: Option<&str>) -> Result<Vec<Object>, ApiError> {
    cluster
        .list(&OBJECTIVE, namespace, "")
        .or_else(|error| if error.is_not_found() { Ok(Vec::new()) } else { Err(error) })
}

/// Those that act. An install from before there were pools may not list them.
fn pools(cluster: &dyn Cluster, namespace: Option<&str>) -> Result<Vec<Object>, ApiError> {
    let mut all = allowed(cluster.list(&POOL, namespace, ""))?;
    all.retain(|it| it["spec"]["mode"].as_str().is_some_and(|mode| mode != "Recommend"));
    Ok(all)
}

/// Whoever may not list a kind cannot change it either.
fn allowed(listed: Result<Vec<Object>, ApiError>) -> Result<Vec<Object>, ApiError> {
    listed.or_else(|error| if error.is_refusal() { Ok(Vec::new()) } else { Err(error) })
}

impl<'a> Release<'a> {
    /// Those that have an objective, a pool that acts, or a claim.
    pub fn namespaces(cluster: &dyn Cluster) -> Result<BTreeSet<String>> {
        let sets = allowed(cluster.list(&STATEFUL_SET, None, claim::LABEL))?;
        let all = [
            objectives(cluster, None)?,
            pools(cluster, None)?,
            cluster.list(&DEPLOYMENT, None, claim::LABEL)?,
            sets,
        ]
        .concat();
        Ok(all.iter().map(|it| namespace(it).to_owned()).collect())
    }

    /// Pauses the services that `scope` names, or with none the objectives and pools that act.
    pub fn begin(cluster: &'a dyn Cluster, namespace: &str, scope: &Scope<'_>) -> Result<Self> {
        let Scope { services, selector, kinds } = *scope;
        let mut objectives = objectives(cluster, Some(namespace))?;
        let others: Vec<Object> = objectives
            .extract_if(.., |it| selector.is_some_and(|selector| !selector.selects(it)))
            .collect();
        let mut kinds: BTreeSet<Kind> = kinds
            .iter()
            .map(|(version, kind)| cluster.scalable(version, kind))
            .collect::<Result<_, _>>()?;
        let named = objectives.iter().flat_map(|it| WorkloadName::named_in(it));
        for WorkloadName { api_version, kind, .. } in named {
            match cluster.scalable(&api_version, &kind) {
                Err(error) if error.is_refusal() => {}
                found => drop(kinds.insert(found?)),
            }
        }
        kinds.insert(STATEFUL_SET);
        let mut release = Self {
            cluster,
            namespace: namespace.into(),
            kinds,
            paused: Vec::new(),
            workloads: Vec::new(),
        };

        let acts = |it: &&Object| Wishes::of(it).ok().is_none_or(|wishes| wishes.asks_to_act());
        objectives
            .iter()
            .filter(|_| services.is_empty())
            .filter(acts)
            .try_for_each(|it| release.pause(&OBJECTIVE, it))?;
        pools(cluster, Some(namespace))?
            .iter()
            .filter(|it| {
                services.is_empty() && selector.is_none_or(|selector| selector.selects(it))
            })
            .try_for_each(|it| release.pause(&POOL, it))?;
        let scene = Scene::look(cluster, namespace, &release.kinds)?;
        ensure!(scene.is_settled, "some kind of workload could not be listed; try again");
        let is_selected = |claim: &Option<Claim>| match claim {
            Some(claim) => others.iter().all(|it| name(it) != claim.objective),
            None => selector.is_none(),
        };
        for name in
            chosen(scene.claims().filter(|(_, claim)| is_selected(claim)).collect(), services)?
        {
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
        if self.workloads.iter().all(|it| it.is_done) {
            return Ok(true);
        }
        let scene = Scene::look(self.cluster, &self.namespace, &self.kinds)?;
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
