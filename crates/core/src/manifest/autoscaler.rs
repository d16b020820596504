//! What sets a workload's replicas.

use super::HpaBehavior;

/// A HorizontalPodAutoscaler, or KEDA's ScaledObject.
#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaler {
    /// Its name.
    pub name: String,
    /// The `apiVersion` of its manifest, which a Kustomize patch must repeat.
    pub api_version: String,
    /// Which kind it is.
    pub kind: AutoscalerKind,
    /// The fewest replicas that it allows.
    pub min_replicas: u32,
    /// The most replicas that it allows.
    pub max_replicas: u32,
    /// The highest `max_replicas` that a patch may give it.
    pub replica_ceiling: u32,
    /// Its target, as a share of the main container's CPU request. `None` if it does not scale on
    /// CPU.
    pub cpu_target: Option<f64>,
    /// The target as it is written, which may be a share of the whole pod's request.
    pub stated_cpu_target: Option<f64>,
    /// `None` if it states none, which Kubernetes treats differently from an empty one.
    pub behavior: Option<HpaBehavior>,
    /// Its metrics of the CPU of the main container or the whole pod, as JSON.
    pub cpu_metrics: Vec<String>,
    /// Its other metrics, as JSON. A patch replaces the list, so it must repeat them.
    pub other_metrics: Vec<String>,
    /// Whether a target for CPU is of the whole pod.
    pub counts_sidecars: bool,
    /// The containers other than the main one whose own CPU it scales on.
    pub scales_on_sidecars: Vec<String>,
    /// Whether one of its metrics is a share of a memory request.
    pub scales_on_memory: bool,
}

/// What a patch sets an HPA to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HpaTarget {
    /// The target CPU utilization.
    pub percent: u32,
    /// The fewest pods.
    pub min_replicas: u32,
    /// The most pods.
    pub max_replicas: u32,
    /// Whether the HPA keeps its own CPU metrics, in place of one at `percent`.
    pub keeps_metrics: bool,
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
    /// An HPA that may not scale up, that another controller writes, or of a removed API version.
    OtherHpa,
}

impl Autoscaler {
    /// The annotation that stores [`Autoscaler::replica_ceiling`] on an HPA, so that a second patch
    /// does not double `maxReplicas` again.
    pub const CEILING_ANNOTATION: &str = "tailfit.dev/max-replicas-ceiling";

    /// It adds pods only when use exceeds the target by this share of the target.
    pub fn tolerance(&self) -> f64 {
        self.behavior.as_ref().map_or(HpaBehavior::TOLERANCE, |it| it.up.tolerance)
    }

    /// Whether a patch can set its target.
    pub fn can_be_patched(&self) -> bool {
        matches!(self.kind, AutoscalerKind::HpaV1 | AutoscalerKind::HpaV2)
    }
}
