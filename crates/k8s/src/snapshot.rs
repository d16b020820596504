//! The workloads, pods, HPAs and policies of one namespace at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::core::v1::{LimitRange, Pod, PodTemplateSpec};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, TypeMeta};
use kube::core::{Selector, SelectorExt};
use kube::{Client, ResourceExt};
use tailfit_core::Deployed;

use crate::hpa::Hpa;
use crate::kinds::{Listed, WorkloadName, api, controller_of, deployments, list, workload_api};
use crate::manifests::describe;
use crate::ownership::claim::{self, Claim};
use crate::pod::{ARGO_TEMPLATE_HASH, PodExt, WorkloadPod};
use crate::workload_object::WorkloadObject;
use crate::{Result, Workload, selector};

/// Everything that a decision about a workload rests on.
#[derive(Default)]
pub struct Snapshot {
    workloads: Vec<(ApiResource, Arc<WorkloadObject>)>,
    pods: Vec<Arc<Pod>>,
    hpas: Vec<Arc<Hpa>>,
    budgets: Vec<Arc<PodDisruptionBudget>>,
    limit_ranges: Vec<Arc<LimitRange>>,
    scales: BTreeMap<WorkloadName, Scale>,
    /// Why some kind of workload cannot be read. Work on the other kinds goes on.
    pub fault: Option<String>,
    /// True while some kind of workload is missing for a reason that should pass in a moment.
    pub is_partial: bool,
}

impl Snapshot {
    /// Lists the namespace from the API server. `kinds` are those of workloads other than Deployments.
    pub async fn list(client: &Client, namespace: &str, kinds: &[ApiResource]) -> Result<Self> {
        let scope = Some(namespace);
        let mut snapshot = Self::list_deployments(client, namespace).await?;
        let budgets = list(&api(client, scope), "").await;
        snapshot.add_policies(budgets, list(&api(client, scope), "").await)?;
        for kind in kinds {
            snapshot.add_kind(kind, list(&workload_api(client, scope, kind), "").await);
        }
        Ok(snapshot)
    }

    /// Only the Deployments, with their pods and HPAs.
    pub(crate) async fn list_deployments(client: &Client, namespace: &str) -> Result<Self> {
        let scope = Some(namespace);
        Ok(Self::new(
            list(&workload_api(client, scope, &deployments()), "").await?,
            list(&api(client, scope), "").await?,
            list(&api(client, scope), "").await?,
        ))
    }

    pub(crate) fn new(
        workloads: Vec<Arc<WorkloadObject>>,
        mut pods: Vec<Arc<Pod>>,
        hpas: Vec<Arc<Hpa>>,
    ) -> Self {
        pods.retain(|it| it.is_alive());
        let workloads = workloads.into_iter().map(|it| (deployments(), it)).collect();
        Self { workloads, pods, hpas, ..Self::default() }
    }

    pub(crate) fn add_policies(
        &mut self,
        budgets: Listed<PodDisruptionBudget>,
        limit_ranges: Listed<LimitRange>,
    ) -> Result<()> {
        self.budgets = budgets?;
        self.limit_ranges = match limit_ranges {
            // The API server enforces LimitRanges anyway, so an account that may not list them goes on.
            Err(error) if error.is_refusal() => Vec::new(),
            listed => listed?,
        };
        Ok(())
    }

    pub(crate) fn add_kind(&mut self, kind: &ApiResource, listed: Listed<WorkloadObject>) {
        match listed {
            Ok(_) if *kind == deployments() => {}
            Ok(objects) => self.workloads.extend(objects.into_iter().map(|it| (kind.clone(), it))),
            Err(error) if !error.is_refusal() => self.is_partial = true,
            Err(error) => {
                let earlier = self.fault.take().map(|it| it + "; ").unwrap_or_default();
                self.fault = Some(format!("{earlier}cannot list {}: {error}", kind.plural));
            }
        }
    }

    /// Only the scale subresource says where a custom kind keeps its replicas and its selector. So a
    /// workload of such a kind cannot be read until it has been among the `wanted` ones.
    pub async fn read_scales(&mut self, client: &Client, wanted: &[WorkloadName]) {
        for (kind, object) in &self.workloads {
            let name = WorkloadName::new(kind, &object.name_any());
            if kind.group != "apps" && wanted.contains(&name) {
                let workloads = workload_api(client, object.namespace().as_deref(), kind);
                self.scales.extend(workloads.get_scale(&name.name).await.map(|it| (name, it)));
            }
        }
    }

    /// The names of all workloads.
    pub fn names(&self) -> impl Iterator<Item = WorkloadName> {
        self.workloads.iter().map(|(kind, it)| WorkloadName::new(kind, &it.name_any()))
    }

    /// Each workload that is claimed, with the claim if that can be read.
    pub fn claims(&self) -> Vec<(WorkloadName, Option<Claim>)> {
        let objects = self.names().zip(self.workloads.iter().map(|(_, it)| &it.metadata));
        let claimed = objects.filter(|(_, metadata)| claim::is_claimed(metadata));
        claimed.map(|(name, metadata)| (name, Claim::on(metadata).ok().flatten())).collect()
    }

    /// `None` if the workload is gone, or cannot be read.
    pub fn workload(&self, wanted: &WorkloadName) -> Option<Workload> {
        let (kind, object) = self.workloads.iter().find(|(kind, it)| {
            it.metadata.name.as_ref() == Some(&wanted.name) && kind.kind == wanted.kind
        })?;
        let (replicas, selector) = self.scale_of(kind, object)?;
        let is_selected =
            |pod: &&Arc<Pod>| !selector.selects_all() && selector.matches(pod.labels());
        let selected = self.pods.iter().filter(is_selected);
        let (own, canaries): (Vec<&Arc<Pod>>, Vec<&Arc<Pod>>) =
            selected.partition(|pod| kind.group != "apps" || is_created_by(pod, &wanted.name));
        let revisions: BTreeSet<&str> = own.iter().map(|pod| pod.revision()).collect();
        let deployed = self.describe(kind, object, replicas, own.first().map(|it| &***it))?;
        let pods = own.iter().map(|pod| WorkloadPod::new(pod, &deployed.main.name));
        let (unschedulable, pods) = pods.partition(|pod| pod.why_unschedulable().is_some());
        let hpas = self.hpas.iter().filter(|it| it.scales(&wanted.kind, &wanted.name));
        let mut workload = Workload {
            kind: kind.clone(),
            object: object.clone(),
            deployed,
            replicas,
            pods,
            unschedulable,
            has_argo_pods: canaries.iter().any(|pod| pod.labels().contains_key(ARGO_TEMPLATE_HASH)),
            is_rolling_out: revisions.len() > 1 || !canaries.is_empty(),
            hpas: hpas.cloned().collect(),
            claim: Claim::on(&object.metadata),
        };
        // A rollout whose first pod is refused shows only in the workload's status.
        let mut status = object.status.iter();
        let has_old_pods =
            status.any(|it| it.replicas.unwrap_or(0) > it.updated_replicas.unwrap_or(0));
        workload.is_rolling_out |= has_old_pods && workload.replica_failure().is_some();
        Some(workload)
    }

    fn scale_of(&self, kind: &ApiResource, object: &WorkloadObject) -> Option<(u32, Selector)> {
        if kind.group == "apps" {
            let selector = object.spec.selector.clone().unwrap_or_default().try_into().ok()?;
            return Some((object.spec.replicas.unwrap_or(1).try_into().ok()?, selector));
        }
        let scale = self.scales.get(&WorkloadName::new(kind, &object.name_any()))?;
        let selector = scale.status.as_ref().and_then(|it| it.selector.as_deref());
        // At zero replicas, the field is absent.
        let replicas = scale.spec.as_ref().and_then(|it| it.replicas).unwrap_or(0);
        Some((replicas.try_into().ok()?, selector::parse(selector.unwrap_or_default()).ok()?))
    }

    /// A custom kind may have no pod template. One of its pods then stands in for that.
    fn describe(
        &self,
        kind: &ApiResource,
        object: &WorkloadObject,
        replicas: u32,
        pod: Option<&Pod>,
    ) -> Option<Deployed> {
        let mut object = object.clone();
        // The items of a list do not say what kind they are.
        object.types =
            Some(TypeMeta { api_version: kind.api_version.clone(), kind: kind.kind.clone() });
        if let Some(pod) = pod.filter(|_| object.spec.template.is_none()) {
            object.spec.replicas = replicas.try_into().ok();
            let metadata = Some(pod.metadata.clone());
            object.spec.template = Some(PodTemplateSpec { metadata, spec: pod.spec.clone() });
        }
        let budgets = Vec::from_iter(self.budgets.iter().map(Arc::as_ref));
        describe(&object, &[], &budgets, &Vec::from_iter(self.limit_ranges.iter().map(Arc::as_ref)))
    }
}

/// A Deployment names each of its ReplicaSets after itself and the template's hash.
fn is_created_by(pod: &Pod, workload: &str) -> bool {
    let rest = controller_of(&pod.metadata).and_then(|(_, owner)| owner.strip_prefix(workload));
    rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-') == Some(pod.revision()))
}
