//! Warnings whose advice names an input by its type, so that each caller can use its own name for it.

use tailfit_core::Warning;

/// Something that a user gives to the pipeline, with a flag or in a field of a resource.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Input {
    Budget,
    CpuMargin,
    /// The service at which users' requests begin.
    Entry,
    Guaranteed,
    /// How far back the traces and metrics go.
    History,
    LoadProfile,
    Manifests,
    MaxTraces,
    /// Which producer's request metrics are used.
    Metrics,
    MinPodCpu,
    Namespace,
    NodeLoad,
    Objective,
    /// The services that tailfit controls in a replay.
    OnlyServices,
    PeakRate,
    Prometheus,
    Queries,
    Rate,
    /// The class of a root span, such as a probe.
    RootClass,
    /// Which workload runs a service.
    ServiceMap,
    Shard,
    /// The start and the end of the traces and metrics.
    TimeRange,
    Usage,
    UsageRate,
    Windows,
}

impl Input {
    /// Advice about this input. `{}` in `text` stands for the input's name.
    pub(crate) fn remedy(self, text: impl Into<String>) -> Remedy {
        Remedy { input: Some(self), text: text.into() }
    }
}

/// What the user can do about a problem.
#[derive(Clone, Debug, PartialEq)]
pub struct Remedy {
    /// The input to give or to change, if there is one.
    pub input: Option<Input>,
    pub(crate) text: String,
}

impl From<&str> for Remedy {
    fn from(text: &str) -> Self {
        Self { input: None, text: text.into() }
    }
}

/// A problem that does not stop the pipeline.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    /// Listed in `docs/reference.md`.
    pub code: &'static str,
    /// What is wrong, in whole sentences.
    pub cause: String,
    /// What to do about it.
    pub remedy: Option<Remedy>,
}

impl Diagnostic {
    /// A diagnostic without a remedy.
    pub fn new(code: &'static str, cause: impl Into<String>) -> Self {
        Self { code, cause: cause.into(), remedy: None }
    }

    pub(crate) fn with(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    /// Converts the warnings of a lower crate.
    pub(crate) fn all(warnings: Vec<Warning>) -> impl Iterator<Item = Self> {
        warnings.into_iter().map(|it| Self::new(it.code, it.message))
    }
}
