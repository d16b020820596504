//! What is advised for a workload and its containers.

use tailfit_core::{Container, Cores, Deployed, HpaTarget, Mebibytes};

use crate::hpa;

/// A change of less than this share is not worth a rollout.
pub(crate) const LEAST_CHANGE: f64 = 0.05;

/// The user's own margins, as shares. Each replaces the one that follows from the history.
#[derive(Clone, Copy, Debug, Default)]
pub struct Margins {
    /// On the busy level of CPU.
    pub cpu: Option<f64>,
    /// On the peak of memory.
    pub memory: Option<f64>,
}

/// Where the CPU of a workload's main container comes from.
#[derive(Clone, Debug, Default)]
pub enum CpuSource {
    /// Its history.
    #[default]
    Usage,
    /// A plan on the twin.
    Latency {
        /// The planned request.
        request: Cores,
        /// The planned HPA.
        hpa: Option<HpaTarget>,
        /// Why it has no less.
        reason: String,
    },
    /// The workload has its planned CPU already, so only memory is sized.
    Planned {
        /// False if each pod will serve more calls than in the history.
        may_cut_memory: bool,
    },
}

/// What a workload's advice rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// Its CPU was planned on the twin.
    Latency,
    /// Its history alone.
    Usage,
    /// Nothing, so it keeps its size.
    None,
}

/// What is wrong with a container as it runs today. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Risk {
    CrashLoop,
    OomKilled,
    Leak,
    NearMemoryLimit,
    Throttled,
    OverMemoryRequest,
    OverCpuRequest,
    NoRequest,
}

impl Risk {
    /// Listed in `docs/scan.md`.
    pub fn code(self) -> &'static str {
        match self {
            Self::CrashLoop => "crash-loop",
            Self::OomKilled => "oom-killed",
            Self::Leak => "leak",
            Self::NearMemoryLimit => "near-memory-limit",
            Self::Throttled => "throttled",
            Self::OverMemoryRequest => "over-memory-request",
            Self::OverCpuRequest => "over-cpu-request",
            Self::NoRequest => "no-request",
        }
    }
}

/// One container's advice.
#[derive(Clone, Debug, Default)]
pub struct ContainerAdvice {
    /// As it is today, if a manifest says.
    pub current: Option<Container>,
    /// As it should be. Without evidence, this is the same.
    pub advised: Container,
    /// Why, in sentences.
    pub reasons: Vec<String>,
    /// What is wrong today.
    pub risks: Vec<Risk>,
    /// Whether its history was enough for CPU or for memory.
    pub has_evidence: bool,
    /// The most memory that it was seen to use.
    pub memory_peak: Option<Mebibytes>,
}

/// One workload's advice.
#[derive(Clone, Debug)]
pub struct Advice {
    /// As it is today, if a manifest says.
    pub current: Option<Deployed>,
    /// What the advice rests on.
    pub basis: Basis,
    /// Its containers, with the main one first.
    pub containers: Vec<ContainerAdvice>,
    /// Its HPA as a patch leaves it.
    pub hpa: Option<HpaTarget>,
    /// Why a patch leaves it out, as the end of a sentence.
    pub withheld: Option<String>,
}

impl ContainerAdvice {
    pub(crate) fn new(name: &str, current: Option<&Container>) -> Self {
        let unknown = || Container { name: name.into(), ..Container::default() };
        let advised = current.cloned().unwrap_or_else(unknown);
        Self { current: current.cloned(), advised, ..Self::default() }
    }

    /// Whether it is in its workload's template, so that a patch can set it.
    pub fn is_in_template(&self) -> bool {
        self.current.as_ref().is_some_and(|it| it.role != tailfit_core::ContainerRole::Injected)
    }
}

impl Advice {
    /// The workload as a patch leaves it. `None` if no manifest describes it.
    pub fn patched(&self) -> Option<Deployed> {
        let mut new = self.current.clone()?;
        for container in new.containers_mut().filter(|_| self.withheld.is_none()) {
            let is_it = |it: &&ContainerAdvice| it.advised.name == container.name;
            if let Some(own) = self.containers.iter().find(is_it).filter(|it| it.is_in_template()) {
                container.clone_from(&own.advised);
            }
        }
        Some(new)
    }

    /// Whether a patch changes its pods.
    pub fn changes_pods(&self) -> bool {
        self.withheld.is_none()
            && (self.containers.iter())
                .any(|it| it.is_in_template() && it.current.as_ref() != Some(&it.advised))
    }

    /// Leaves it out of the patch. The first reason stays.
    pub fn withhold(&mut self, reason: impl Into<String>) {
        self.withheld.get_or_insert_with(|| reason.into());
        self.hpa = self.current.as_ref().and_then(hpa::unchanged);
    }
}

/// Such as `15%`.
pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
