//! What tailfit needs to know of a Kubernetes workload, free of Kubernetes' own types.

mod admission;
mod autoscaler;
mod deployed;
mod hpa_behavior;
mod placement;
mod pod;
mod probes;
mod resources;

pub use admission::{CpuRange, DisruptionBudget, MemoryRange, PodCount, Quota};
pub use autoscaler::{Autoscaler, AutoscalerKind, HpaTarget};
pub use deployed::{Deployed, MAX_POD_CPU, MAX_REPLICAS, ReplicasSource};
pub use hpa_behavior::{HpaBehavior, ScalingPolicy, ScalingRules, ScalingStep, SelectPolicy};
pub use placement::{Labels, Node, Placement, Requirement, Taint, TopologyRule};
pub use pod::{Container, ContainerRole, PodSpec};
pub use probes::Probes;
pub use resources::{CpuResources, Resources};
