//! The flags of the commands that size services.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use tailfit_core::{Objective, Percentile};
use tailfit_services::model::Method;

use super::parse::within;
use super::{
    CacheArgs, Cluster, Facts, FormatArgs, Input, Live, NodeArgs, Pairs, PlanFormatArgs, Rate,
    Report, Seed, Staging, operator,
};

#[derive(Subcommand)]
pub enum ModelCommand {
    /// Train a latency model on samples
    #[command(after_help = "Example:\n  tailfit model train samples.csv --traces traces.jsonl \
        --usage usage.csv --save model.safetensors")]
    Train(Box<Train>),
    /// Show a model's error on samples
    #[command(after_help = "Example:\n  tailfit model eval model.safetensors samples.csv")]
    Eval(Eval),
}

#[derive(Args)]
pub struct Demo {
    /// Also save its files in this folder, to try the other commands on
    #[arg(long, value_name = "FOLDER")]
    pub save: Option<PathBuf>,
    /// Where to write the report [default: tailfit-demo.html]
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    #[command(flatten)]
    pub cache: CacheArgs,
    #[command(flatten)]
    pub seed: Seed,
    #[command(flatten)]
    pub format: PlanFormatArgs,
}

#[derive(Args)]
pub struct Graph {
    #[command(flatten)]
    pub pairs: Pairs,
    /// Kubernetes manifests, whose probe paths show which traces are health probes. May be repeated
    #[arg(long, value_name = "FILE")]
    pub manifests: Vec<PathBuf>,
    /// Print the call graph for Graphviz
    #[arg(long, conflicts_with_all = ["output", "json"])]
    pub dot: bool,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct Plan {
    /// An objective, such as p95=300ms, or /checkout:p99=1s for one API [default: within 10% of today's p95]. May be repeated
    #[arg(long, value_name = "[API:]pNN=LATENCY")]
    pub slo: Vec<Objective>,
    #[command(flatten)]
    pub rate: Rate,

    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub cluster: Cluster,
    /// Assume that calls cost this much more CPU than was measured, such as 0.2 for 20% [default: 0.1 to 0.5 with metrics, by their length and drift; else 0.1 with manifests, or 0]
    #[arg(long, value_name = "SHARE", help_heading = "Pods and prices", value_parser = |text: &str| within(text.parse().ok(), 0.0..=2.0))]
    pub cpu_margin: Option<f64>,
    /// A history table, from which memory and untraced workloads are sized [default: from --prometheus, if --since is a day or more]
    #[arg(long, value_name = "FILE", help_heading = None::<&str>)]
    pub history: Option<PathBuf>,
    /// A trained model [default: train one on the twin, and cache it]
    #[arg(long, value_name = "FILE", help_heading = None::<&str>)]
    pub model: Option<PathBuf>,
    #[command(flatten)]
    pub cache: CacheArgs,
    #[command(flatten)]
    pub seed: Seed,
    #[command(flatten)]
    pub format: PlanFormatArgs,
    #[command(flatten)]
    pub report: Report,
    #[command(flatten)]
    pub nodes: NodeArgs,
}

#[derive(Args)]
pub struct Simulate {
    /// A plan's JSON, or manifests with their requests and limits
    #[arg(long, value_name = "FILE")]
    pub allocation: PathBuf,
    #[command(flatten)]
    pub rate: Rate,
    #[command(flatten)]
    pub pairs: Pairs,
    /// Leave the recorded throttling in, to compare the twin with the traces
    #[arg(long)]
    pub keep_stalls: bool,
    #[command(flatten)]
    pub seed: Seed,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub format: FormatArgs,
    #[command(flatten)]
    pub nodes: NodeArgs,
}

#[derive(Args)]
pub struct Sample {
    /// The objective whose percentile is measured, and which sets the bounds
    #[arg(long, value_name = "[API:]pNN=LATENCY")]
    pub slo: Objective,
    /// How many samples to take
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub count: u32,
    /// Where to write them, as CSV
    #[arg(long, value_name = "FILE")]
    pub save: PathBuf,
    #[command(flatten)]
    pub rate: Rate,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub cluster: Cluster,
    #[command(flatten)]
    pub staging: Staging,
    #[command(flatten)]
    pub seed: Seed,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct Train {
    /// The samples, as CSV
    pub samples: PathBuf,
    /// Traces of the same application. May be repeated
    #[arg(long, required = true, num_args = 1, value_name = "TRACES")]
    pub traces: Vec<PathBuf>,
    /// Where to write the model
    #[arg(long, value_name = "FILE")]
    pub save: PathBuf,
    /// queueing-gnn (ours), graf (the paper's) or graf-no-mpnn (the paper's without message passing)
    #[arg(long, default_value_t = Method::QueueingGnn)]
    pub method: Method,
    /// The percentile that the samples measured [default: what the file says, or else p95]
    #[arg(long, value_name = "pNN")]
    pub percentile: Option<Percentile>,
    /// Fine-tune this model instead of starting afresh
    #[arg(long, value_name = "MODEL", conflicts_with = "method")]
    pub from: Option<PathBuf>,
    /// Optimiser steps [default: the method's own]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub steps: Option<u32>,
    #[command(flatten)]
    pub pairs: Pairs,
    #[command(flatten)]
    pub facts: Facts,
    #[command(flatten)]
    pub seed: Seed,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct Eval {
    /// The model
    pub model: PathBuf,
    /// The samples, as CSV
    pub samples: PathBuf,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("cluster").multiple(true))]
pub struct Doctor {
    /// The URL of Jaeger or Tempo, or trace files
    #[arg(value_name = "TRACES")]
    pub traces: Vec<PathBuf>,
    /// Also check that you may do what sample --live does in --namespace
    #[arg(long, requires = "namespace", group = "cluster")]
    pub kubernetes: bool,
    /// Also check what the operator needs for --namespace: permissions, resizing and pod metrics
    #[arg(long, requires = "namespace", group = "cluster")]
    pub operator: bool,
    /// The operator's account, such as tailfit/tailfit [default: check your own permissions]
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "operator", value_parser = operator::account)]
    pub service_account: Option<(String, String)>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME", requires = "cluster")]
    pub context: Option<String>,
    #[command(flatten)]
    pub pairs: Pairs,
    #[command(flatten)]
    pub live: Live,
    #[command(flatten)]
    pub format: FormatArgs,
}
