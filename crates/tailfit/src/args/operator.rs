//! The flags of `operator`, `explain` and `release`.

use std::time::Duration;

use clap::Args;
use tailfit_k8s::connection::Connection;
use tailfit_k8s::selector::{self, Selector};

use super::live::duration;
use super::{Access, FormatArgs, Kernel, NodeArgs};

#[derive(Args)]
pub struct Operator {
    /// Print a CustomResourceDefinition, and end [default: latencyobjectives]
    #[arg(long, value_name = "RESOURCE", num_args = 0..=1, default_missing_value = "latencyobjectives")]
    pub print_crd: Option<Definition>,
    /// Keep only the objectives of this namespace [default: those of all]
    #[arg(long, short, value_name = "NAME", value_parser = label)]
    pub namespace: Option<String>,
    /// Keep only the objectives with these labels, such as team=shop
    #[arg(long, short = 'l', value_name = "LABELS", value_parser = selector::parse)]
    pub selector: Option<Selector>,
    /// Instances of one name elect a leader. Each selector needs a name of its own
    #[arg(long, value_name = "NAME", default_value = "tailfit", value_parser = label)]
    pub name: String,
    /// Where its lease and its models are kept [default: the namespace of its pod or its context]
    #[arg(long, value_name = "NAME", value_parser = label)]
    pub home: Option<String>,
    /// The kubeconfig's context [default: the current one, or else the pod's own account]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    pub listen: String,
    /// Prometheus, for objectives that name none. Credentials go to this address alone
    #[arg(long, value_name = "URL")]
    pub prometheus: Option<String>,
    /// Jaeger or Tempo, for objectives that name none. Credentials go to this address alone
    #[arg(long, value_name = "URL")]
    pub traces: Option<String>,
    /// The longest time between two trainings for one objective
    #[arg(long, value_name = "TIME", default_value = "6h", value_parser = duration)]
    pub retrain_every: Duration,
    /// Also warn of containers that are about to fail, with this model [default: shipped]
    #[arg(long, value_name = "MODEL", num_args = 0..=1, default_missing_value = "shipped", requires = "prometheus")]
    pub failures: Option<std::path::PathBuf>,
    #[command(flatten)]
    pub kernel: Kernel,
    #[command(flatten)]
    pub access: Access,
    #[command(flatten)]
    pub nodes: NodeArgs,
}

#[derive(Args)]
pub struct Place {
    /// The namespace [default: the context's]
    #[arg(long, short, value_name = "NAME", value_parser = label)]
    pub namespace: Option<String>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

#[derive(Args)]
pub struct Explain {
    /// A service as traces name it, or its workload
    pub service: String,
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct Release {
    /// Services or their workloads [default: all of the namespace]
    #[arg(value_name = "SERVICES")]
    pub services: Vec<String>,
    /// Hand back in every namespace
    #[arg(long, short = 'A', conflicts_with_all = ["services", "namespace"])]
    pub all_namespaces: bool,
    /// Hand back only for the objectives with these labels
    #[arg(long, short = 'l', value_name = "LABELS", value_parser = selector::parse)]
    pub selector: Option<Selector>,
    /// How long pods may take to start or be resized. After that they keep their size
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration)]
    pub wait: Duration,
    /// Also look at this kind, such as argoproj.io/v1alpha1/Rollout, if no objective names it any more
    #[arg(long, value_name = "GROUP/VERSION/KIND", value_parser = kind)]
    pub kind: Vec<(String, String)>,
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub format: FormatArgs,
}

/// A name as Kubernetes allows it.
fn label(text: &str) -> Result<String, String> {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    let is_sound = (1..=63).contains(&text.len())
        && text.chars().all(is_allowed)
        && text.trim_matches('-') == text;
    is_sound.then(|| text.into()).ok_or_else(|| "it must be up to 63 of a-z, 0-9 and -".into())
}

fn kind(text: &str) -> Result<(String, String), String> {
    let (version, kind) =
        text.rsplit_once('/').ok_or("it must be like argoproj.io/v1alpha1/Rollout")?;
    Ok((version.into(), kind.into()))
}

pub(super) fn account(text: &str) -> Result<(String, String), String> {
    let (namespace, name) = text.split_once('/').ok_or("it must be NAMESPACE/NAME")?;
    Ok((label(namespace)?, name.into()))
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub enum Definition {
    LatencyObjectives,
    FunctionPools,
}

impl Place {
    /// The cluster and the namespace.
    pub fn connect(&self) -> anyhow::Result<(Connection, String)> {
        let connection = Connection::new(self.context.as_deref())?;
        let namespace =
            self.namespace.clone().unwrap_or_else(|| connection.client.default_namespace().into());
        Ok((connection, namespace))
    }
}
