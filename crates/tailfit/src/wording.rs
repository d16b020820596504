//! The flags by which the command line names the pipeline's inputs.

use tailfit_pipeline::{Input, Wording};

pub const FLAGS: Wording = Wording(|input| {
    Some(match input {
        Input::Budget => "--budget",
        Input::Guaranteed => "--guaranteed",
        Input::CpuMargin => "--cpu-margin",
        Input::Entry => "--entry",
        Input::History => "--since",
        Input::LoadProfile => "--workload",
        Input::Manifests => "--manifests",
        Input::MaxTraces => "--max-traces",
        Input::Metrics => "--metrics",
        Input::MinPodCpu => "--min-pod-cpu",
        Input::Namespace => "--namespace",
        Input::NodeLoad => "--node-load",
        Input::Objective => "--slo",
        Input::OnlyServices => "--only",
        Input::PeakRate => "--peak-rps",
        Input::Prometheus => "--prometheus",
        Input::Queries => "--queries",
        Input::Rate => "--rps",
        Input::RootClass => "--class",
        Input::ServiceMap => "--map SERVICE=WORKLOAD",
        Input::Shard => "--shard",
        Input::TimeRange => "--since and --until",
        Input::Usage => "--usage",
        Input::UsageRate => "--usage-rps",
        Input::Windows => "--windows",
    })
});

/// An error with its causes and its advice. Add no context to an error of the pipeline: it is lost here.
pub fn describe(error: &anyhow::Error) -> String {
    error.downcast_ref().map_or_else(|| format!("{error:#}"), |error| FLAGS.error(error))
}
