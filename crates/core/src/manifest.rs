//! What tailfit needs to know of a Kubernetes workload, free of Kubernetes' own types.

use crate::{Cores, Mebibytes, Pods};

/// A workload as it is deployed today.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployed {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its namespace, if the manifest states one.
    pub namespace: Option<String>,
    /// Other names by which traces may know it: its app labels and `OTEL_SERVICE_NAME`.
    pub aliases: Vec<String>,
    /// Its replicas.
    pub replicas: u32,
    /// The container that serves requests.
    pub main: Container,
    /// Whether another container could as well be the one.
    pub main_is_guessed: bool,
    /// Whether a mesh is told to add a sidecar that the manifest does not show.
    pub has_injected_sidecar: bool,
    /// The other containers that run for the pod's whole life.
    pub sidecars: Vec<Container>,
    /// Whether no container states any request or limit, so that adding one changes its QoS class.
    pub best_effort: bool,
    /// Whether it was rebuilt from metrics, which show only part of an autoscaler.
    pub is_rebuilt: bool,
    /// The pods that a PodDisruptionBudget requires to stay up.
    pub min_available: u32,
    /// The autoscaler that owns its replicas.
    pub autoscaler: Option<Autoscaler>,
}

/// One container's resources.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    /// Its name.
    pub name: String,
    /// Its CPU request, which Kubernetes defaults to the limit.
    pub request: Option<Cores>,
    /// Its CPU limit.
    pub limit: Option<Cores>,
    /// Its memory request, which Kubernetes defaults to the limit.
    pub memory: Option<Mebibytes>,
}

/// Something that sets a workload's replicas.
#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaler {
    /// Its name.
    pub name: String,
    /// Which kind it is.
    pub kind: AutoscalerKind,
    /// The fewest replicas that it allows.
    pub min_replicas: u32,
    /// The most replicas that it allows.
    pub max_replicas: u32,
    /// The share of the CPU request at which it aims, if it scales on that.
    pub cpu_target: Option<f64>,
    /// Its metrics other than CPU, as JSON. A patch replaces the list, so it must repeat them.
    pub other_metrics: Vec<String>,
}

/// The kinds of [`Autoscaler`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AutoscalerKind {
    /// A HorizontalPodAutoscaler in `autoscaling/v1`.
    HpaV1,
    /// A HorizontalPodAutoscaler in `autoscaling/v2`.
    HpaV2,
    /// A KEDA ScaledObject.
    Keda,
}

impl Deployed {
    /// Its main container's pods, with a missing request as zero.
    pub fn pods(&self) -> Pods {
        let request = self.main.request.unwrap_or_default();
        Pods { replicas: self.replicas, request, limit: self.main.limit }
    }

    /// Makes its main container's request and limit equal, at the limit if it has one.
    pub fn guarantee(&mut self) {
        let cpu = self.main.limit.or(self.main.request);
        (self.main.request, self.main.limit) = (cpu, cpu);
    }

    /// Whether a patch can safely change the size of its pods. A patch to a custom resource, such
    /// as an Argo Rollout, would replace its containers, and KEDA's thresholds assume the size.
    pub fn can_be_resized(&self) -> bool {
        let is_keda = self.autoscaler.as_ref().is_some_and(|it| it.kind == AutoscalerKind::Keda);
        self.api_version.starts_with("apps/") && !is_keda
    }

    /// Whether its replicas may hold shards or votes, so that none can simply go.
    pub fn is_stateful(&self) -> bool {
        self.kind == "StatefulSet"
    }

    /// The CPU that the sidecars of one pod request.
    pub fn sidecar_cpu(&self) -> Cores {
        self.sidecars.iter().filter_map(|sidecar| sidecar.request).sum()
    }

    /// The memory that one pod requests, if its main container states any.
    pub fn memory(&self) -> Option<Mebibytes> {
        Some(self.main.memory? + self.sidecars.iter().filter_map(|sidecar| sidecar.memory).sum())
    }
}
