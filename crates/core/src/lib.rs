//! The types that all other crates share: units, spans, applications, objectives and the guard.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod activation;
mod allocation;
mod app;
mod container_history;
pub mod control;
pub mod hash;
mod load_profile;
mod manifest;
pub mod matching;
pub mod naming;
mod nodes;
mod objective;
mod pool;
pub mod progress;
pub mod prose;
mod restarts;
mod runtime;
mod samples;
pub mod scoring;
mod sequences;
mod span;
pub mod stats;
mod traffic;
pub mod tuning;
mod units;
mod usage;
mod usage_history;
pub mod version;
mod warning;

pub use activation::{ActionLimits, Activation, Exit};
pub use allocation::{Allocation, Pods, ServiceId};
pub use app::{Api, App, Call, Detached, Request, Scope, Service, Step, Visit, Work};
pub use container_history::{ContainerRun, History, UsageSample};
pub use load_profile::LoadProfile;
pub use manifest::{
    Autoscaler, AutoscalerKind, Container, ContainerRole, CpuRange, CpuResources, Deployed,
    DisruptionBudget, HpaBehavior, HpaTarget, Labels, MAX_POD_CPU, MAX_REPLICAS, MemoryRange, Node,
    Placement, PodCount, PodSpec, Probes, Quota, ReplicasSource, Requirement, Resources,
    ScalingPolicy, ScalingRules, ScalingStep, SelectPolicy, Taint, TopologyRule,
};
pub use nodes::Nodes;
pub use objective::{Objective, ObjectiveError, Percentile, Target};
pub use pool::{CPU_STEP, FunctionConfig, PoolConfig};
pub use restarts::Restarts;
pub use runtime::{Command, CoreSetting, Heap, Language, MAX_SLOTS, Runtime, WarmUp};
pub use samples::{Sample, Samples, ServiceLoad};
pub use sequences::{COMPLETED, OUT_OF_MEMORY, RUNNING, Sequences, Window};
pub use span::{
    Name, Names, Proxy, Span, SpanHints, SpanId, SpanKind, SpanRef, SpanSink, TraceId, UserAgent,
};
pub use traffic::{CpuLevel, Histogram, Peak, Period, Route, Traffic};
pub use units::{CFS_PERIOD, Cores, DAY, HOUR, MINUTE, Mebibytes, Millis, Nanos, Rps};
pub use usage::{MIN_PLAUSIBLE_CPU_PER_CALL, PodUsage, Usage};
pub use usage_history::{ContainerId, PodHistory, Series, UsageHistory};
pub use warning::Warning;
