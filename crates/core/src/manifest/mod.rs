//! What tailfit needs to know of a Kubernetes workload, free of Kubernetes' own types.

mod admission;
mod autoscaler;
mod pod;

pub use admission::{CpuRange, DisruptionBudget, PodCount, Quota, Resources};
pub use autoscaler::{Autoscaler, AutoscalerKind};
pub use pod::{Container, CpuResources, PodSpec};

use crate::Pods;

/// The most replicas that an input may state.
pub const MAX_REPLICAS: u32 = 100_000;
/// The most cores that an input may state for one pod.
pub const MAX_POD_CPU: f64 = 1024.0;

/// A workload as it is deployed today.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployed {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`. This is the object that runs the pods.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its namespace, if the manifest states one.
    pub namespace: Option<String>,
    /// The Deployment that holds its pod template, if it has none of its own.
    pub template_in: Option<String>,
    /// The copy that Flagger runs in its place, after which its pods are named.
    pub primary: Option<String>,
    /// Other names by which traces may know it: `OTEL_SERVICE_NAME` and its app labels.
    pub aliases: Vec<String>,
    /// Its pods' `version` or `track` label.
    pub version: Option<String>,
    /// Its replicas.
    pub replicas: u32,
    /// What says how many there are.
    pub replicas_source: ReplicasSource,
    /// The container that serves requests.
    pub main: Container,
    /// Whether another container could as well be the one.
    pub main_is_guessed: bool,
    /// The rest of its pod.
    pub pod: PodSpec,
    /// The HTTP paths of its probes.
    pub probe_paths: Vec<String>,
    /// Whether no container states any request or limit, so that adding one changes its QoS class.
    pub best_effort: bool,
    /// Whether it was rebuilt from metrics, which show only part of an autoscaler.
    pub is_rebuilt: bool,
    /// Whether it is one pod with data of its own, which a second pod could corrupt or not reach.
    pub is_singleton: bool,
    /// The pods that a rollout adds before it removes any.
    pub surge: PodCount,
    /// The fewest replicas that its rollouts and its spread over zones were written for.
    pub spread_replicas: u32,
    /// Whether no two of its pods may share a zone, so that more pods may find no place.
    pub is_one_per_zone: bool,
    /// The controller that writes this object, and would undo a patch.
    pub controller: Option<String>,
    /// Whether a VerticalPodAutoscaler sets its requests.
    pub has_vpa: bool,
    /// The autoscaler that owns its replicas.
    pub autoscaler: Option<Autoscaler>,
    /// The fewest replicas at which its PodDisruptionBudgets allow an eviction.
    pub drainable_from: u32,
    /// The LimitRanges of its namespace.
    pub ranges: Vec<CpuRange>,
    /// The ResourceQuotas that its pods count towards.
    pub quotas: Vec<Quota>,
}

/// Where a workload's number of replicas comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplicasSource {
    /// Its manifest.
    #[default]
    Stated,
    /// The manifest has no `replicas`, so it is one unless something else sets it.
    Absent,
    /// Flagger, which keeps the workload itself at zero between releases.
    Flagger,
}

impl Deployed {
    /// Its pods, with the CPU that the main container can count on. A missing request is zero.
    pub fn pods(&self) -> Pods {
        self.pod.share_of(&self.main, self.replicas)
    }

    /// Makes its main container's request and limit equal, at the limit if it has one.
    pub fn guarantee(&mut self) {
        let Pods { request, limit, .. } = self.pods();
        let cpu = limit.or(Some(request).filter(|it| it.0 > 0.0));
        (self.main.request, self.main.limit) = (cpu, cpu);
        self.pod.shared = CpuResources::default();
    }

    /// Why a patch cannot safely change the size of its pods, if it cannot.
    pub fn why_size_is_fixed(&self) -> Option<&'static str> {
        if self.autoscaler.as_ref().is_some_and(|it| !it.can_be_patched()) {
            Some("its autoscaler's thresholds assume the present size")
        } else if self.has_vpa {
            Some("a VerticalPodAutoscaler sets its requests")
        } else if !self.api_version.starts_with("apps/") && self.template_in.is_none() {
            Some("a patch to a custom resource would replace its containers")
        } else {
            None
        }
    }

    /// Whether its replicas may hold shards or votes, so that none can simply go.
    pub fn is_stateful(&self) -> bool {
        self.kind == "StatefulSet"
    }
}
