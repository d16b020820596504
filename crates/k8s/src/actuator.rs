//! The only code that changes a user's workloads, pods and HPAs.
//!
//! Each change carries the resource version that was read, so it fails with a conflict if the
//! object has changed since the decision was made.

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};
use tailfit_core::{Cores, Mebibytes};

use crate::hpa::Hpa;
use crate::kinds::{api, workload_api};
use crate::ownership::claim::{self, Claim, Entries, Growth};
use crate::ownership::pause::{self, PAUSE};
use crate::pod::{Amounts, WorkloadPod};
use crate::{Result, Workload};

/// One write.
#[derive(Debug)]
pub enum Change<'a> {
    /// Sets a workload's replicas through its scale subresource.
    Scale(&'a Workload, u32),
    /// Sets the replicas in a workload's own spec. With a container and its CPU, it also changes
    /// the template, which replaces the pods.
    SetSpec(&'a Workload, u32, Option<(&'a str, Amounts<Cores>)>),
    /// Sets the CPU of a pod's container in place.
    ResizeCpu(&'a Pod, &'a str, Amounts<Cores>),
    /// Sets the memory of a pod's container in place.
    ResizeMemory(&'a Pod, &'a str, Amounts<Mebibytes>),
    /// Sets an HPA's `minReplicas`.
    SetMinReplicas(&'a Hpa, u32),
    /// Deletes an HPA.
    DeleteHpa(&'a Hpa),
    /// Creates a workload's HPA from the saved manifest.
    CreateHpa(&'a Workload, &'a Hpa),
    /// Writes a workload's claim, or removes it.
    SetClaim(&'a Workload, Option<Box<Claim>>),
    /// Pauses a workload with this value, unless it is paused already. `None` lifts the pause.
    SetPause(&'a Workload, Option<&'a str>),
}

impl<'a> Change<'a> {
    /// Sets a pod's CPU request. Its limit follows from the workload's template.
    pub fn resize(workload: &Workload, pod: &'a WorkloadPod, request: Cores) -> Self {
        Self::ResizeCpu(&pod.object, &pod.container, pod.resized(workload.template(), request))
    }

    pub(crate) fn claim(workload: &'a Workload, claim: Option<Claim>) -> Self {
        Self::SetClaim(workload, claim.map(Box::new))
    }
}

/// Writes `claim` on the workload, or removes its claim.
pub async fn set_claim(client: &Client, workload: &Workload, claim: Option<Claim>) -> Result<()> {
    apply(client, &Change::claim(workload, claim)).await
}

/// Makes one change.
pub async fn apply(client: &Client, change: &Change<'_>) -> Result<()> {
    let params = PatchParams::default();
    let workloads =
        |it: &Workload| workload_api(client, it.object.namespace().as_deref(), &it.kind);
    let hpas = |it: &ObjectMeta| api::<Hpa>(client, it.namespace.as_deref());
    match *change {
        Change::Scale(workload, replicas) => {
            let patch = spec_patch(&workload.object.metadata, json!({"replicas": replicas}));
            let name = workload.object.name_any();
            workloads(workload).patch_scale(&name, &params, &Patch::Merge(patch)).await?;
        }
        Change::SetSpec(workload, replicas, cpu) => {
            let mut spec = json!({"replicas": replicas});
            if let Some((name, Amounts { request, limit })) = cpu {
                // In a patch, null removes a value.
                let [request, limit] =
                    [request, limit].map(|it| json!({"cpu": it.map(millicores)}));
                let resources = json!({"requests": request, "limits": limit});
                spec["template"] = json!({"spec": container(name, resources)});
            }
            let patch = Patch::Strategic(spec_patch(&workload.object.metadata, spec));
            workloads(workload).patch(&workload.object.name_any(), &params, &patch).await?;
        }
        Change::ResizeCpu(pod, container, cpu) => {
            resize(client, pod, container, resources("cpu", cpu, millicores)).await?;
        }
        Change::ResizeMemory(pod, container, memory) => {
            resize(client, pod, container, resources("memory", memory, Mebibytes::quantity))
                .await?;
        }
        Change::SetMinReplicas(hpa, replicas) => {
            let patch = Patch::Merge(spec_patch(&hpa.metadata, json!({"minReplicas": replicas})));
            hpas(&hpa.metadata).patch(&hpa.name_any(), &params, &patch).await?;
        }
        Change::DeleteHpa(hpa) => {
            let unchanged =
                Preconditions { uid: hpa.uid(), resource_version: hpa.resource_version() };
            let params = DeleteParams::default().preconditions(unchanged);
            hpas(&hpa.metadata).delete(&hpa.name_any(), &params).await?;
        }
        Change::CreateHpa(workload, hpa) => {
            hpas(&workload.object.metadata).create(&PostParams::default(), hpa).await?;
        }
        Change::SetClaim(workload, ref claim) => {
            let (before, after) = (workload.original_replicas(), workload.replicas);
            let has_grown = claim.is_none() && workload.hpas.is_empty() && after > before;
            let growth = has_grown.then_some(Growth { before, after });
            let version = workload.object.resource_version();
            annotate(client, workload, version, claim::entries(claim.as_deref(), growth)).await?;
        }
        Change::SetPause(workload, value) => {
            let differs = pause::is_paused(&workload.object.metadata) != value.is_some();
            let annotations = Entries::from_iter(differs.then(|| (PAUSE, value.map(Into::into))));
            let labels = pause::labels(&workload.kind, &workload.object, value.is_some());
            // Pausing is safe whatever has changed, so it must not fail on a conflict.
            let version = workload.object.resource_version().filter(|_| value.is_none());
            annotate(client, workload, version, (annotations, labels)).await?;
        }
    }
    Ok(())
}

fn spec_patch(object: &ObjectMeta, spec: Value) -> Value {
    json!({"metadata": {"resourceVersion": object.resource_version}, "spec": spec})
}

fn container(name: &str, resources: Value) -> Value {
    json!({"containers": [{"name": name, "resources": resources}]})
}

/// Leaves out an amount that is `None`, since a resize cannot remove one.
fn resources<T>(resource: &str, amounts: Amounts<T>, quantity: fn(T) -> String) -> Value {
    let sections = [("requests", amounts.request), ("limits", amounts.limit)].into_iter();
    sections.filter_map(|(key, amount)| Some((key, json!({resource: quantity(amount?)})))).collect()
}

fn millicores(cpu: Cores) -> String {
    format!("{}m", cpu.millicores())
}

async fn resize(client: &Client, pod: &Pod, name: &str, resources: Value) -> kube::Result<Pod> {
    let patch = Patch::Strategic(spec_patch(&pod.metadata, container(name, resources)));
    let pods = api::<Pod>(client, pod.metadata.namespace.as_deref());
    pods.patch_resize(&pod.name_any(), &PatchParams::default(), &patch).await
}

async fn annotate(
    client: &Client,
    workload: &Workload,
    version: Option<String>,
    (annotations, labels): (Entries, Entries),
) -> kube::Result<()> {
    let mut metadata = json!({"annotations": annotations, "labels": labels});
    version.into_iter().for_each(|it| metadata["resourceVersion"] = it.into());
    let patch = Patch::Merge(json!({"metadata": metadata}));
    let workloads = workload_api(client, workload.object.namespace().as_deref(), &workload.kind);
    workloads.patch(&workload.object.name_any(), &PatchParams::default(), &patch).await.map(drop)
}
