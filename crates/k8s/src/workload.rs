//! A Deployment, or anything else with a scale subresource, with its pods and its HPAs.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::DeploymentCondition;
use kube::ResourceExt;
use kube::api::ApiResource;
use tailfit_core::prose::counted;
use tailfit_core::{Cores, Deployed, Millis, Pods};

use crate::hpa::Hpa;
use crate::kinds::WorkloadName;
use crate::managed_fields::ReplicaField;
use crate::ownership::claim::{self, Claim};
use crate::pod::{PodExt, WorkloadPod, has_pod_level_resources, restarts_to_resize};
use crate::time::since_epoch;
use crate::workload_object::WorkloadObject;

/// Pods that request no CPU are counted at what one thread can use.
const UNSTATED_REQUEST: Cores = Cores(1.0);

/// A workload at one moment.
#[derive(Clone, Debug)]
pub struct Workload {
    /// Its kind.
    pub kind: ApiResource,
    /// The object as it was read.
    pub object: Arc<WorkloadObject>,
    /// What its template and its namespace's policies say.
    pub deployed: Deployed,
    /// The replicas in its spec.
    pub replicas: u32,
    /// Its pods, without those that have ended, are terminating, or are unschedulable.
    pub pods: Vec<WorkloadPod>,
    /// The pods that the scheduler has found no node for. They serve nothing and reserve nothing.
    pub unschedulable: Vec<WorkloadPod>,
    /// Whether a rollout or a canary is under way.
    pub is_rolling_out: bool,
    /// Whether an Argo Rollout runs pods of this Deployment's template, as with `workloadRef`.
    pub has_argo_pods: bool,
    /// The HPAs that scale it.
    pub hpas: Vec<Arc<Hpa>>,
    /// Its claim, or why that cannot be read.
    pub claim: Result<Option<Claim>, String>,
}

/// Why some pods of a workload do not run.
pub struct PodShortfall {
    /// True if the pods cannot even be created, and false if they find no node.
    pub is_refused: bool,
    /// The cause, for people.
    pub sentence: String,
    /// When it began.
    pub since: Millis,
}

impl Workload {
    /// Its kind and name.
    pub fn name(&self) -> WorkloadName {
        WorkloadName::new(&self.kind, &self.object.name_any())
    }

    /// Its claim, if it has one that can be read.
    pub fn claim(&self) -> Option<&Claim> {
        self.claim.as_ref().ok()?.as_ref()
    }

    /// Its `spec.replicas`.
    pub fn replica_field(&self) -> ReplicaField<'_> {
        ReplicaField { metadata: &self.object.metadata, name: "replicas", value: self.replicas }
    }

    /// How many pods are ready.
    pub fn ready_pods(&self) -> u32 {
        self.pods.iter().filter(|pod| pod.ready_since.is_some()).count() as u32
    }

    /// How many pods have a node, without a rollout's surge.
    pub fn scheduled_pods(&self) -> u32 {
        self.replicas.min(self.pods.iter().filter(|pod| pod.is_scheduled()).count() as u32)
    }

    /// The replicas that it had before tailfit changed them.
    pub fn original_replicas(&self) -> u32 {
        let before_growth = || claim::replicas_before_growth(&self.object.metadata, self.replicas);
        self.claim().map(|it| it.replicas).or_else(before_growth).unwrap_or(self.replicas)
    }

    /// Its replicas, and the size at which a new pod starts.
    pub fn template(&self) -> Pods {
        let main = &self.deployed.main;
        // A LimitRange may give pods a request that their template lacks.
        let request = main.request.or_else(|| self.pods.iter().find_map(|pod| pod.request));
        let request = request.unwrap_or(UNSTATED_REQUEST);
        Pods { replicas: self.replicas, request, limit: main.limit }
    }

    /// The CPU that its pods request together.
    pub fn requested(&self) -> Cores {
        self.pods.iter().filter_map(|pod| pod.request).sum()
    }

    /// Why its pods cannot be resized in place, if they cannot.
    pub fn why_not_resizable(&self) -> Option<&'static str> {
        let template = self.object.spec.template.iter().map(|it| &it.spec);
        let mut specs = self.pods.iter().map(|pod| &pod.object.spec).chain(template).flatten();
        let mut containers = self.pods.iter().filter_map(|it| it.object.container(&it.container));
        Some(if specs.any(has_pod_level_resources) {
            "Only replicas change, because its pods set spec.resources, which a resize must not exceed."
        } else if self.deployed.main.request.is_none() {
            "Only replicas change, because its template requests no CPU. Adding a request needs a rollout, so add one to the template."
        } else if containers.any(|it| restarts_to_resize(it, "cpu")) {
            "Only replicas change, because its resizePolicy would restart the container."
        } else if self.pods.iter().any(|pod| pod.object.is_sized_by_vpa()) {
            "Only replicas change, because a VerticalPodAutoscaler sizes its pods."
        } else if self.kind.group != "apps" {
            "Only replicas change, because tailfit resizes only the pods of Deployments and StatefulSets."
        } else {
            return None;
        })
    }

    /// The condition which says that its controller cannot create pods, as under a ResourceQuota.
    pub(crate) fn replica_failure(&self) -> Option<&DeploymentCondition> {
        self.object.status.iter().flat_map(|it| &it.conditions).find(|it| {
            it.type_ == "ReplicaFailure"
                && it.status == "True"
                && it.reason.as_deref() != Some("FailedDelete")
        })
    }

    /// What the workload and its pods report about pods that do not run.
    pub fn shortfall(&self) -> Option<PodShortfall> {
        let created = |pod: &&WorkloadPod| pod.object.metadata.creation_timestamp.clone();
        if let Some(oldest) = self.unschedulable.iter().min_by_key(created) {
            let pods = counted(self.unschedulable.len(), "pod");
            // The rest of the scheduler's message is about preemption.
            let cause = oldest.why_unschedulable()?.split(". ").next()?.trim_end_matches('.');
            let sentence = format!("{pods} cannot be scheduled: {cause}.");
            let since = oldest.created().unwrap_or_default();
            return Some(PodShortfall { is_refused: false, sentence, since });
        }
        let failure = self.replica_failure()?;
        let cause = failure.message.as_deref().unwrap_or_default();
        let sentence = format!("Its pods cannot be created: {cause}.");
        let since =
            failure.last_transition_time.as_ref().map_or(Millis::ZERO, |it| since_epoch(it.0));
        Some(PodShortfall { is_refused: true, sentence, since })
    }
}
