//! Why the pipeline stopped, and what the user can do about it.

use tailfit_core::prose::counted;
use tailfit_core::{Millis, Objective, Rps};
use tailfit_sources::TimeRange;

use crate::{Input, Remedy};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Show it with [`Wording::error`](crate::Wording::error), which adds its sources and its remedy.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{file}")]
    InFile { file: String, source: Box<Error> },
    #[error("the manifests have no workload in the namespace {0:?}")]
    EmptyNamespace(String),
    #[error("pairing services with workloads needs manifests")]
    PairsWithoutManifests,
    #[error("kubectl top shows no requests")]
    NoUsageRate,
    #[error("has pods of {service} in {namespaces}")]
    PodsInSeveralNamespaces { service: String, namespaces: String },
    #[error("has the pods of {service} in {listed}, but its traces are from {traced}")]
    PodsInOtherNamespace { service: String, listed: String, traced: String },
    #[error("has no pod of {services}")]
    NoPodMatches { services: String, namespaces: String },
    #[error("the traces do not span enough time to show a rate")]
    NoRate,
    #[error("the input shows {0}, which cannot be simulated")]
    RateOutOfRange(Rps),
    #[error("no service is left to plan. {0}")]
    NothingToPlan(String),
    #[error("a patch needs the real manifests that it patches")]
    PatchWithoutManifests,
    #[error("metrics show only part of an HPA, so a patch needs the real manifests")]
    PatchOfRebuiltHpa,
    #[error("no patch is written for {services}, since {cause}.")]
    PatchLacksEvidence { services: String, cause: String, remedy: Remedy },
    #[error("the metrics do not count a minute of requests at the front door")]
    NoLoadProfile,
    #[error("every rate is zero")]
    ZeroLoad,
    #[error("a peak of {0} cannot be simulated")]
    PeakOutOfRange(Rps),
    #[error("no service with pods is named {name:?}; there are {services}")]
    UnknownService { name: String, services: String },
    #[error("is damaged, or is not the file of a shard")]
    DamagedShard,
    #[error(
        "is of another replay; give every shard and the merge the same files and flags, and one version of tailfit"
    )]
    ShardOfOtherReplay,
    #[error("is one of {0} shards, and the first file one of {1}")]
    ShardCountDiffers(usize, usize),
    #[error("the merge lacks a shard")]
    MissingShards(String),
    #[error("{name:?} is not in the traces, which have {services}")]
    AllocationOfUnknownService { name: String, services: String },
    #[error("{0:?} is listed twice")]
    AllocatedTwice(String),
    #[error("no request was served: a service on every path has no pods")]
    NothingServed,
    #[error("there are no request metrics")]
    NoMetrics,
    #[error("the metrics count no calls to {entry:?} {range}, only to {services}")]
    EntryNotCounted { entry: String, range: TimeRange, services: String },
    #[error("the traces show no service {entry:?}, only {services}")]
    EntryNotTraced { entry: String, services: String },
    #[error("there are {} for {objective}, which needs {needed}", counted(*.traces, "trace"))]
    TooFewTraces { objective: Objective, traces: usize, needed: usize },
    #[error("no CPU can meet {objective}, since the least is {least}; tailfit plan shows why")]
    Unreachable { objective: Objective, least: Millis },
    #[error("today's pods would be overloaded at {0}, so there is no latency to keep")]
    OverloadedToday(Rps),
    #[error("{server} has no container_memory_working_set_bytes in the six hours up to {end:.0}; check that it scrapes the kubelets' cAdvisor", end = .range.end)]
    NoContainerMetrics { server: String, range: TimeRange },
    #[error("no Prometheus with containers' metrics was found in the cluster.{0}")]
    NoPrometheus(String),
    #[error("there is no workload to scan in {0}")]
    NothingToScan(String),
    #[error("{target} names {} of the scan; write it as [NAMESPACE/]WORKLOAD[:CONTAINER]", counted(*.count, "container"))]
    HelmTarget { target: String, count: usize },
    #[error("the path {0} is given twice, or holds another path")]
    HelmPathTwice(String),
    #[error(transparent)]
    Read(#[from] tailfit_inputs::InputError),
    #[error(transparent)]
    Fetch(#[from] tailfit_sources::SourceError),
    #[error(transparent)]
    Encode(#[from] std::io::Error),
    #[error(transparent)]
    Version(#[from] tailfit_core::version::Newer),
    #[error(transparent)]
    Repair(#[from] tailfit_traces::RecordingError),
    #[error(transparent)]
    Calibrate(#[from] tailfit_traces::CalibrationError),
    #[error(transparent)]
    Bind(#[from] tailfit_core::matching::MatchError),
    #[error(transparent)]
    Objective(#[from] tailfit_core::ObjectiveError),
    #[error(transparent)]
    Check(#[from] tailfit_services::check::CheckError),
    #[error(transparent)]
    Model(#[from] tailfit_services::model::ModelError),
    #[error(transparent)]
    Replay(#[from] tailfit_replay::ReplayError),
    #[error(transparent)]
    Patch(#[from] tailfit_k8s::patch::PatchError),
}

impl Error {
    /// For `map_err`: says in which file the problem is.
    pub(crate) fn in_file<E: Into<Self>>(file: impl ToString) -> impl FnOnce(E) -> Self {
        move |error| Self::InFile { file: file.to_string(), source: Box::new(error.into()) }
    }

    /// What the user can do about the error.
    pub(crate) fn remedy(&self) -> Option<Remedy> {
        Some(match self {
            Self::InFile { source, .. } => source.remedy()?,
            Self::PairsWithoutManifests => Input::ServiceMap.remedy("give them, or leave out {}"),
            Self::NoUsageRate => Input::UsageRate.remedy("give their rate at that time with {}"),
            Self::PodsInSeveralNamespaces { .. } => Input::Namespace.remedy("choose with {}"),
            Self::PodsInOtherNamespace { listed, .. } => {
                Input::Namespace.remedy(format!("if that is meant, give {{}} {listed}"))
            }
            Self::NoPodMatches { namespaces, .. } => {
                Input::ServiceMap.remedy(match namespaces.as_str() {
                    "" => "pair them with {}".into(),
                    _ => format!(
                        "check that {namespaces} is the right namespace, or pair them with {{}}"
                    ),
                })
            }
            Self::NoRate | Self::RateOutOfRange(_) => Input::Rate.remedy("give a rate with {}"),
            Self::PatchWithoutManifests | Self::PatchOfRebuiltHpa => {
                Input::Manifests.remedy(GIVE_MANIFESTS)
            }
            Self::PatchLacksEvidence { remedy, .. } => remedy.clone(),
            Self::OverloadedToday(_) => Input::Objective.remedy("give an objective with {}"),
            Self::NoPrometheus(_) => Input::Prometheus.remedy("Give its address with {}."),
            Self::NoLoadProfile => Input::LoadProfile.remedy("give the load with {}"),
            Self::PeakOutOfRange(_) => Input::PeakRate.remedy("give one with {}"),
            Self::UnknownService { .. } => Input::OnlyServices.remedy("check {}"),
            Self::DamagedShard => Input::Shard.remedy("give a file that {} wrote"),
            Self::MissingShards(shards) => {
                Input::Shard.remedy(format!("no file has {{}} {shards}"))
            }
            Self::EntryNotCounted { .. } => Input::Entry.remedy("check {}"),
            Self::TooFewTraces { .. } => Input::History.remedy("wait, or raise {}"),
            _ => return None,
        })
    }
}

pub const GIVE_MANIFESTS: &str =
    "give {}, such as from `kubectl get deploy,sts,hpa,pdb,limitrange,quota -o json`";
