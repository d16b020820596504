//! `tailfit release`, which hands workloads back without a running operator.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kube::api::{ApiResource, Patch, PatchParams};
use kube::core::{Selector, SelectorExt};
use kube::{Client, ResourceExt};
use serde_json::json;
use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_k8s::actuator::{self, Change};
use tailfit_k8s::kinds::{
    Listed, add_kind, api, deployments, list, none_if_not_found, scalable, stateful_sets,
    workload_api,
};
use tailfit_k8s::ownership::claim::{self, Claim};
use tailfit_k8s::ownership::pause::{PAUSE, is_paused};
use tailfit_k8s::ownership::release::{self, Progress};
use tailfit_k8s::ownership::rollback;
use tailfit_k8s::{ApiError, Namespaced, Snapshot, WorkloadName};

use crate::ValidSpec;
use crate::context::named_workloads;
use crate::crd::{ObjectiveObject, PoolMode, PoolObject};

/// The value of the pause annotation that a release sets.
const RELEASED: &str = "released";

/// What to hand back.
#[derive(Default)]
pub struct Scope<'a> {
    /// With none, every claimed workload.
    pub services: &'a [String],
    /// Leaves out the workloads of objectives that lack these labels.
    pub selector: Selector,
    /// Kinds of workload that no objective names any more, each after its API version.
    pub kinds: &'a [(String, String)],
}

/// The release of one workload.
#[derive(Debug)]
pub struct WorkloadRelease {
    /// The workload.
    pub workload: WorkloadName,
    /// Each change, in a sentence.
    pub changes: Vec<String>,
    /// What could not be put back, or what the release waits for.
    pub left: Option<String>,
    /// Whether tailfit no longer manages it.
    pub is_done: bool,
    /// Whether it is not done, and no further step can change that.
    is_stuck: bool,
    /// What it was last reported to wait for.
    waiting: Option<String>,
}

/// The release of one namespace.
pub struct Release {
    client: Client,
    kinds: Vec<ApiResource>,
    /// The namespace.
    pub namespace: String,
    /// What was paused, so that a running operator does not claim the workloads again.
    pub paused: Vec<WorkloadName>,
    /// Each workload that had a claim.
    pub workloads: Vec<WorkloadRelease>,
    /// What could not be listed, and so may still have a claim.
    pub unchecked: Vec<String>,
    messages: Vec<String>,
}

/// There are none if their definition has already been removed.
async fn objectives(client: &Client, namespace: Option<&str>) -> Listed<ObjectiveObject> {
    none_if_not_found(list(&api(client, namespace), "").await)
}

/// The pools whose mode changes workloads.
async fn acting_pools(
    client: &Client,
    namespace: Option<&str>,
    unchecked: &mut Vec<String>,
) -> Vec<Arc<PoolObject>> {
    let listed = list(&api::<PoolObject>(client, namespace), "").await;
    let mut all = or_unchecked(listed, &ApiResource::erase::<PoolObject>(&()), unchecked);
    all.retain(|it| it.0.iter().all(|it| it.spec.mode.unwrap_or_default() != PoolMode::Recommend));
    all
}

/// A kind that cannot be listed is noted, and does not keep the others from being handed back.
fn or_unchecked<K>(listed: Listed<K>, kind: &ApiResource, notes: &mut Vec<String>) -> Vec<Arc<K>> {
    listed.unwrap_or_else(|error| {
        let is_uninstalled = error.is_not_found() && kind.group != "apps";
        notes.extend((!is_uninstalled).then(|| format!("cannot list {}: {error}", kind.plural)));
        Vec::new()
    })
}

impl Scope<'_> {
    /// The kinds other than Deployment that are searched whether or not an objective names them.
    async fn kinds(&self, client: &Client) -> Result<Vec<ApiResource>, ApiError> {
        let mut kinds = vec![stateful_sets()];
        for (api_version, kind) in self.kinds {
            add_kind(&mut kinds, scalable(client, api_version, kind).await?);
        }
        Ok(kinds)
    }
}

impl Release {
    /// The namespaces that have an objective, a pool that acts, or a claim. The second list says what
    /// could not be listed, and so may hide other namespaces.
    pub async fn namespaces(
        client: &Client,
        scope: &Scope<'_>,
    ) -> Result<(BTreeSet<String>, Vec<String>)> {
        let mut unchecked = Vec::new();
        let objectives = objectives(client, None).await?;
        let mut found = BTreeSet::from_iter(objectives.iter().filter_map(|it| it.namespace()));
        let pools = acting_pools(client, None, &mut unchecked).await;
        found.extend(pools.iter().filter_map(|it| it.namespace()));
        let mut claimed = list(&workload_api(client, None, &deployments()), claim::LABEL).await?;
        for kind in scope.kinds(client).await? {
            let listed = list(&workload_api(client, None, &kind), claim::LABEL).await;
            claimed.extend(or_unchecked(listed, &kind, &mut unchecked));
        }
        found.extend(claimed.iter().filter_map(|it| it.namespace()));
        Ok((found, unchecked))
    }

    /// Pauses the services that `scope` names. If it names none, it pauses the objectives and pools that act.
    pub async fn begin(client: &Client, namespace: &str, scope: &Scope<'_>) -> Result<Self> {
        let Scope { services, selector, .. } = scope;
        let all = objectives(client, Some(namespace)).await?;
        let (selected, others): (Vec<_>, Vec<_>) =
            all.iter().partition(|it| selector.matches(it.labels()));
        let mut release = Self {
            client: client.clone(),
            namespace: namespace.into(),
            kinds: scope.kinds(client).await?,
            paused: Vec::new(),
            workloads: Vec::new(),
            unchecked: Vec::new(),
            messages: Vec::new(),
        };
        for named in selected.iter().flat_map(|it| named_workloads(it)) {
            release.discover(&named).await?;
        }
        if services.is_empty() {
            release.pause_all(&selected, selector).await?;
        }
        release.restore_claims().await?;
        let snapshot = release.snapshot().await?;
        ensure!(!snapshot.is_partial, "some kind of workload could not be listed; try again");
        let mut claims = snapshot.claims();
        claims.retain(|(_, claim)| match claim {
            Some(claim) => others.iter().all(|it| it.name_any() != claim.objective),
            None => selector.selects_all(),
        });
        // If services were named, `choose` fails unless it finds them all, so other kinds do not matter.
        release.unchecked.extend(snapshot.fault.clone().filter(|_| services.is_empty()));
        let chosen = choose(&claims, services).map_err(|error| match &snapshot.fault {
            Some(fault) => error.context(fault.clone()),
            None => error,
        });
        for name in chosen? {
            if let Some(workload) = snapshot.workload(&name).filter(|_| !services.is_empty()) {
                let pause = Change::SetPause(&workload, Some(RELEASED));
                let paused = actuator::apply(client, &pause).await;
                paused.with_context(|| format!("cannot pause {name}"))?;
                release.paused.push(name.clone());
            }
            release.workloads.push(WorkloadRelease::new(name));
        }
        Ok(release)
    }

    /// Pauses those of the `objectives`, and of the selected pools, that act.
    async fn pause_all(
        &mut self,
        objectives: &[&Arc<ObjectiveObject>],
        selector: &Selector,
    ) -> Result<()> {
        for objective in objectives {
            if ValidSpec::of(objective).iter().all(ValidSpec::asks_to_act) {
                self.pause::<ObjectiveObject>(objective).await?;
            }
        }
        let pools = acting_pools(&self.client, Some(&self.namespace), &mut self.unchecked).await;
        for pool in pools.iter().filter(|it| selector.matches(it.labels())) {
            self.pause::<PoolObject>(pool).await?;
        }
        Ok(())
    }

    async fn discover(&mut self, workload: &WorkloadName) -> Result<(), ApiError> {
        if workload.is_a(&deployments()) || self.kinds.iter().any(|it| workload.is_a(it)) {
            return Ok(());
        }
        match scalable(&self.client, &workload.api_version, &workload.kind).await {
            Err(error) if error.is_not_found() => {}
            Err(error) if error.is_refusal() => {
                self.unchecked.push(format!("cannot look up {}: {error}", workload.kind))
            }
            found => add_kind(&mut self.kinds, found?),
        }
        Ok(())
    }

    async fn snapshot(&self) -> Result<Snapshot, ApiError> {
        let mut snapshot = Snapshot::list(&self.client, &self.namespace, &self.kinds).await?;
        let mut wanted = Vec::from_iter(self.workloads.iter().map(|it| it.workload.clone()));
        wanted.extend(snapshot.claims().into_iter().map(|(name, _)| name));
        snapshot.read_scales(&self.client, &wanted).await;
        Ok(snapshot)
    }

    /// Writes again the claims that a rollback has replaced.
    async fn restore_claims(&self) -> Result<(), ApiError> {
        let snapshot = self.snapshot().await?;
        let claimed =
            snapshot.claims().into_iter().filter_map(|(name, _)| snapshot.workload(&name));
        for workload in claimed.filter(|it| claim::is_lost(&it.object.metadata)) {
            if let Some(claim) = rollback::best_claim(&self.client, &workload).await? {
                match actuator::set_claim(&self.client, &workload, Some(claim)).await {
                    // A running operator was faster.
                    Err(error) if error.is_conflict() => {}
                    written => written?,
                }
            }
        }
        Ok(())
    }

    async fn pause<K: Namespaced>(&mut self, object: &K) -> Result<()> {
        let name = WorkloadName::new(&ApiResource::erase::<K>(&()), &object.name_any());
        if !is_paused(object.meta()) {
            let patch = Patch::Merge(json!({"metadata": {"annotations": {PAUSE: RELEASED}}}));
            let objects = api::<K>(&self.client, Some(&self.namespace));
            let patched = objects.patch(&name.name, &PatchParams::default(), &patch).await;
            patched.map_err(ApiError::from).with_context(|| format!("cannot pause {name}"))?;
        }
        self.paused.push(name);
        Ok(())
    }

    /// Takes one step for each workload, and returns whether nothing more can be done. Unless it
    /// `may_wait`, it waits for no pod.
    pub async fn step(&mut self, may_wait: bool) -> Result<bool> {
        if self.workloads.iter().all(WorkloadRelease::has_ended) {
            return Ok(true);
        }
        let snapshot = self.snapshot().await?;
        for release in self.workloads.iter_mut().filter(|it| !it.has_ended()) {
            let workload = snapshot.workload(&release.workload);
            release.is_stuck = workload.as_ref().is_some_and(|it| it.claim.is_err());
            let waiting = |cause: String| Progress::Waiting(Some(cause));
            let progress = match workload.as_ref().map(|it| (it, &it.claim)) {
                None => waiting("It is gone, or cannot be read.".into()),
                Some((_, Err(unreadable))) => waiting(unreadable.clone()),
                Some((_, Ok(None))) => Progress::Done(None),
                Some((workload, Ok(Some(claim)))) => {
                    match release::advance(&self.client, workload, claim, may_wait).await {
                        Err(error) if error.is_conflict() => Progress::Waiting(None),
                        step => step.unwrap_or_else(|error| waiting(format!("Failed: {error}."))),
                    }
                }
            };
            if let Some(sentence) = release.record(progress) {
                self.messages
                    .push(format!("{} in {}: {sentence}", release.workload, self.namespace));
            }
        }
        Ok(self.workloads.iter().all(WorkloadRelease::has_ended))
    }

    /// A line for each thing that has happened since the last call.
    pub fn take_messages(&mut self) -> Vec<String> {
        std::mem::take(&mut self.messages)
    }

    /// Whether all that was asked for is known to be handed back.
    pub fn is_complete(&self) -> bool {
        self.unchecked.is_empty() && self.workloads.iter().all(|it| it.is_done)
    }
}

impl WorkloadRelease {
    fn new(workload: WorkloadName) -> Self {
        let changes = Vec::new();
        Self { workload, changes, left: None, waiting: None, is_done: false, is_stuck: false }
    }

    fn has_ended(&self) -> bool {
        self.is_done || self.is_stuck
    }

    /// Returns a sentence for the user, unless the step brought nothing new.
    fn record(&mut self, progress: Progress) -> Option<String> {
        match progress {
            Progress::Changed(change) => {
                self.changes.push(change.clone());
                self.left = None;
                Some(change)
            }
            Progress::Done(left) => {
                (self.left, self.is_done) = (left, true);
                Some("Handed back.".into())
            }
            Progress::Waiting(None) => None,
            Progress::Waiting(Some(cause)) => {
                self.left = Some(cause.clone());
                (self.waiting.replace(cause.clone()) != self.left).then_some(cause)
            }
        }
    }
}

/// The workloads of `services`, each of which may also be a workload's name. With none, all that are claimed.
fn choose(
    claims: &[(WorkloadName, Option<Claim>)],
    services: &[String],
) -> Result<BTreeSet<WorkloadName>> {
    let workloads = || claims.iter().map(|(it, _)| it.name.as_str());
    let numbered = || claims.iter().map(|(_, claim)| claim).enumerate();
    let traced = || numbered().filter_map(|(at, it)| Some((at, it.as_ref()?.service.as_str())));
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
