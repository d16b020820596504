//! The flags of `scan`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use tailfit_core::{Objective, Rps};

use super::live::since;
use super::parse::{rate, within};
use super::{Access, CacheArgs, Prices, Report, Seed, Since};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ScanFormat {
    Table,
    Json,
    Csv,
    Markdown,
    Patch,
    HelmValues,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ScanRival {
    Krr,
    Vpa,
}

#[derive(Args)]
pub struct Scan {
    /// Trace files, or the URL of Jaeger or Tempo [default: any that the cluster runs]
    #[arg(value_name = "TRACES")]
    pub traces: Vec<PathBuf>,
    /// Scan only this namespace. May be repeated
    #[arg(long, short, value_name = "NAME", value_delimiter = ',')]
    pub namespace: Vec<String>,
    /// Scan all namespaces, which is the default
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    all_namespaces: bool,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME", conflicts_with = "history")]
    pub context: Option<String>,
    /// Take the history from here [default: the Prometheus or VictoriaMetrics that the cluster runs]
    #[arg(long, value_name = "URL")]
    pub prometheus: Option<String>,
    /// Take the history from this table, and connect to no cluster
    #[arg(long, value_name = "FILE", conflicts_with = "prometheus")]
    pub history: Option<PathBuf>,
    /// Take the workloads, and any nodes, from this file or folder [default: from the cluster]. May be repeated
    #[arg(long, value_name = "FILE")]
    pub manifests: Vec<PathBuf>,
    /// How far back from --until to fetch, such as 7d
    #[arg(long, value_name = "TIME", default_value = "14d", conflicts_with = "history", value_parser = since)]
    pub since: Since,
    /// When to fetch up to, as a time or as how long ago [default: now]
    #[arg(long, value_name = "TIME", conflicts_with = "history", value_parser = since)]
    pub until: Option<Since>,
    /// Request this share more CPU than the history calls for [default: 0.07, and more for under a week]
    #[arg(long, value_name = "SHARE", allow_negative_numbers = true, value_parser = |text: &str| within(text.parse().ok(), -0.5..=2.0))]
    pub cpu_margin: Option<f64>,
    /// Request this share more memory than the peak [default: 0.04 to 0.15, and more for under a week]
    #[arg(long, value_name = "SHARE", value_parser = |text: &str| within(text.parse().ok(), 0.0..=2.0))]
    pub memory_margin: Option<f64>,
    /// The rules to score in the backtest
    #[arg(long, value_name = "RULES", value_delimiter = ',', default_value = "krr,vpa")]
    pub against: Vec<ScanRival>,
    #[command(flatten)]
    pub latency: Latency,
    #[command(flatten)]
    pub prices: Prices,
    /// The price of a node for an hour [default: that of its CPU and memory]
    #[arg(long, value_name = "PRICE", help_heading = "Pods and prices", value_parser = |text: &str| within(text.parse().ok(), 0.0..=1e6))]
    pub node_price: Option<f64>,
    #[command(flatten)]
    pub output: ScanOutput,
    #[command(flatten)]
    pub report: Report,
    #[command(flatten)]
    pub access: Access,
    #[command(flatten)]
    pub cache: CacheArgs,
    #[command(flatten)]
    pub seed: Seed,
}

#[derive(Args)]
#[command(next_help_heading = "Traced applications")]
pub struct Latency {
    /// An objective for every traced application, such as p95=300ms [default: within 10% of today's p95]. May be repeated
    #[arg(long, value_name = "[API:]pNN=LATENCY")]
    pub slo: Vec<Objective>,
    /// Look for no traces, and size everything by its use
    #[arg(long, conflicts_with = "traces")]
    pub no_traces: bool,
    /// What each service's calls cost, as for plan [default: from Prometheus]
    #[arg(long, value_name = "FILE", requires = "traces")]
    pub usage: Option<PathBuf>,
    /// Measured rates and latency, as for plan [default: from Prometheus]
    #[arg(long, value_name = "FILE", requires = "traces")]
    pub traffic: Option<PathBuf>,
    /// Front-door requests a second [default: the peak in the metrics]
    #[arg(long, value_name = "N", requires = "traces", value_parser = rate)]
    pub rps: Option<Rps>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct ScanOutput {
    /// How to print the result. A patch is for kubectl or Kustomize
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ScanFormat,
    /// Short for -o json
    #[arg(long, conflicts_with = "output")]
    json: bool,
    /// Where a container's resources are in your chart's values, such as web=frontend.resources. May be repeated
    #[arg(long, value_name = "[NAMESPACE/]WORKLOAD[:CONTAINER]=PATH", required_if_eq("output", "helm-values"), value_parser = helm_path)]
    pub helm_path: Vec<(String, Vec<String>)>,
    /// Exit with 4 if any container has a risk
    #[arg(long)]
    pub fail_on_risk: bool,
    /// Exit with 4 if the patch would save more than this share of the price of the requests, such as 0.2
    #[arg(long, value_name = "SHARE", value_parser = |text: &str| within(text.parse().ok(), 0.0..=1.0))]
    pub fail_on_saving: Option<f64>,
}

impl ScanOutput {
    pub fn format(&self) -> ScanFormat {
        if self.json { ScanFormat::Json } else { self.output }
    }
}

fn helm_path(text: &str) -> Result<(String, Vec<String>), String> {
    let (target, path) = text.split_once('=').ok_or("it must look like web=frontend.resources")?;
    let keys = Vec::from_iter(path.trim().trim_start_matches('.').split('.').map(String::from));
    match keys.iter().any(|it| it.is_empty() || it.contains(['[', ']'])) {
        // Helm replaces a whole list, so a value inside one would delete the list's other items.
        true => {
            Err("its path must be keys with dots between them, and cannot lead into a list".into())
        }
        false => Ok((target.trim().into(), keys)),
    }
}
