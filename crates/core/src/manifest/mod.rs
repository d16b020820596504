//! What tailfit needs to know of a Kubernetes workload, free of Kubernetes' own types.

mod admission;
mod autoscaler;
mod deployed;
mod pod;
mod probes;
mod resources;

pub use admission::{CpuRange, DisruptionBudget, PodCount, Quota};
pub use autoscaler::{Autoscaler, AutoscalerKind};
pub use deployed::{Deployed, MAX_POD_CPU, MAX_REPLICAS, ReplicasSource};
pub use pod::{Container, PodSpec};
pub use probes::Probes;
pub use resources::{CpuResources, Resources};
