//! Commands and flags. Scripts depend on all of them: add freely, and rename nothing.

mod config;
pub mod failures;
pub mod functions;
mod live;
mod operator;
mod replay;

use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tailfit_core::{Cores, Millis, Objective, Percentile, Rps};
use tailfit_inputs::quantity;
use tailfit_services::fleet::Policy;
use tailfit_services::model::Method;

pub use live::{Access, Live, Since, Staging, Wire};
pub use operator::{Definition, Explain, Operator, Place, Release};
pub use replay::{Replay, Shard};

/// The rates that the twin can simulate in reasonable time and memory.
pub const RATES: RangeInclusive<f64> = 0.001..=200_000.0;

/// The cheapest replicas and pod sizes that meet a latency objective, end to end.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = "Start with: tailfit demo")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Take the flags that are not given from this YAML file
    #[arg(
        long = "config",
        value_name = "FILE",
        env = "TAILFIT_CONFIG",
        global = true,
        help_heading = "Configuration"
    )]
    config_file: Option<PathBuf>,
}

impl Cli {
    /// From the command line and the configuration file. On wrong usage it ends the process.
    pub fn read() -> anyhow::Result<Self> {
        let mut cli = Self::parse_from(config::completed(std::env::args_os().collect())?);
        if let Command::Plan(Plan { input, rate, .. })
        | Command::Simulate(Simulate { input, rate, .. })
        | Command::Sample(Sample { input, rate, .. }) = &mut cli.command
        {
            input.facts.usage_rps = input.facts.usage_rps.or(rate.rps);
        }
        Ok(cli)
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Plan and replay a built-in application, and write the report
    #[command(after_help = "Example:\n  tailfit demo --save shop")]
    Demo(Demo),
    /// Show the services, calls, APIs and throttling in traces, and where the tail's time goes
    #[command(after_help = "Example:\n  tailfit graph traces.jsonl")]
    Graph(Graph),
    /// Find the cheapest allocation that meets the objectives
    #[command(after_help = "Example:\n  tailfit plan traces.jsonl --usage usage.csv \
        --manifests manifests.yaml --rps 300 --slo p95=300ms\n  \
        tailfit plan http://localhost:16686 --prometheus http://localhost:9090 --namespace shop \
        --since 24h --slo p95=300ms\n\n\
        Exit status: 0 done, 1 bad input or a failed source, 2 wrong usage, 3 the objective cannot be met.")]
    Plan(Plan),
    /// Play a workload in closed loop under tailfit and under your HPA, and compare them
    #[command(after_help = "Example:\n  tailfit replay traces.jsonl --usage usage.csv \
        --manifests manifests.yaml --workload workload.csv --slo p95=300ms --report replay.html\n\n\
        Exit status: 0 done, 1 bad input or a failed source, 2 wrong usage, 3 the objective cannot be met.")]
    Replay(Replay),
    /// Show the latency of a given allocation on the twin
    #[command(after_help = "Example:\n  tailfit simulate traces.jsonl --usage usage.csv \
        --allocation plan.json --rps 300")]
    Simulate(Simulate),
    /// Collect training samples from the twin, or from a staging cluster
    #[command(after_help = "Example:\n  tailfit sample traces.jsonl --usage usage.csv \
        --slo p95=300ms --rps 300 --count 500 --save samples.csv")]
    Sample(Sample),
    /// Train or judge a latency model
    #[command(subcommand)]
    Model(ModelCommand),
    /// Share a pool of CPU among serverless functions
    #[command(subcommand)]
    Functions(functions::Command),
    /// Say which containers will fail, and how
    #[command(subcommand)]
    Failures(failures::Command),
    /// Check each live source, and say how to mend what is missing
    #[command(after_help = "Example:\n  tailfit doctor http://localhost:16686 \
        --prometheus http://localhost:9090 --namespace shop\n\n\
        Exit status: 0 no check failed, 1 one did, 2 wrong usage.")]
    Doctor(Doctor),
    /// Keep the LatencyObjectives and FunctionPools of a Kubernetes cluster
    #[command(after_help = "Example:\n  tailfit operator --namespace shop \
        --prometheus http://localhost:9090 --traces http://localhost:16686")]
    Operator(Operator),
    /// Show the operator's recent decisions about a service
    #[command(after_help = "Example:\n  tailfit explain checkout --namespace shop")]
    Explain(Explain),
    /// Give workloads their HPAs and pod sizes back, and pause the operator for them
    #[command(after_help = "Example:\n  tailfit release --namespace shop\n\n\
        Exit status: 0 all were handed back, 1 one was not, 2 wrong usage.")]
    Release(Release),
    /// Print the script that completes commands and flags in a shell
    #[command(
        after_help = "Example:\n  tailfit completions bash > ~/.local/share/bash-completion/completions/tailfit"
    )]
    Completions { shell: clap_complete::Shell },
}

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
    /// Also save its traces, usage, manifests and workload in this folder, to try the other commands on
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
    /// An objective, such as p95=300ms, or /checkout:p99=1s for one API. May be repeated
    #[arg(long, required = true, value_name = "[API:]pNN=LATENCY")]
    pub slo: Vec<Objective>,
    #[command(flatten)]
    pub rate: Rate,

    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub cluster: Cluster,
    /// Size for this share more CPU than was measured [default: 0.1 with metrics, else 0]
    #[arg(long, value_name = "SHARE", help_heading = "Pods and prices", value_parser = |text: &str| within(text.parse().ok(), 0.0..=2.0))]
    pub cpu_margin: Option<f64>,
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
    /// What the samples measured [default: what the file says, or else p95]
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
    /// Also check that kubectl may do what sample --live does in --namespace
    #[arg(long, requires = "namespace", group = "cluster")]
    pub kubernetes: bool,
    /// Also check what the operator needs for --namespace: permissions, resizing and pod metrics
    #[arg(long, requires = "namespace", group = "cluster")]
    pub operator: bool,
    /// The operator's account, such as tailfit/tailfit [default: check your own permissions]
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "operator", value_parser = operator::account)]
    pub service_account: Option<(String, String)>,
    /// The kubectl context [default: the current one]
    #[arg(long, value_name = "NAME", requires = "cluster")]
    pub context: Option<String>,
    #[command(flatten)]
    pub pairs: Pairs,
    #[command(flatten)]
    pub live: Live,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct Input {
    /// Trace files or folders (Jaeger, OTLP, Tempo or Zipkin), - for standard input, the URL of
    /// Jaeger or Tempo, or otlp://HOST:PORT to take pushed traces
    #[arg(required = true, value_name = "TRACES")]
    pub traces: Vec<PathBuf>,
    #[command(flatten)]
    pub facts: Facts,
}

#[derive(Args)]
pub struct Facts {
    /// Measured CPU use for each service, as CSV or as the output of `kubectl top pods`
    #[arg(long, value_name = "FILE")]
    pub usage: Option<PathBuf>,
    /// The front door's requests a second while `kubectl top pods` ran [default: --rps]
    #[arg(long, value_name = "N", requires = "usage", value_parser = |text: &str| within(text.parse().ok(), RATES).map(Rps))]
    pub usage_rps: Option<Rps>,
    /// Measured rates, latency and throttling, as --save-inputs writes them
    #[arg(long, value_name = "FILE", conflicts_with = "prometheus")]
    pub traffic: Option<PathBuf>,
    #[command(flatten)]
    pub kernel: Kernel,
    #[command(flatten)]
    pub live: Live,
}

#[derive(Args)]
pub struct Kernel {
    /// Your nodes' CONFIG_HZ. The twin then lets a pod run half a tick past its quota, as Linux does
    /// [default: hold every quota exactly, which is safe on any kernel]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(100..=1000))]
    kernel_hz: Option<u32>,
}

impl Kernel {
    /// How far past its quota a pod may run.
    pub fn overrun(&self) -> Millis {
        self.kernel_hz.map_or(Millis::ZERO, |ticks| Millis::from_seconds(0.5 / f64::from(ticks)))
    }
}

impl Facts {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.usage.iter().chain(&self.traffic).chain(&self.live.queries)
    }
}

#[derive(Args)]
pub struct Rate {
    /// Front-door requests a second [default: the peak in the metrics, or else what the traces show]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = |text: &str| within(text.parse().ok(), RATES).map(Rps))]
    pub rps: Option<Rps>,
}

#[derive(Args, Clone, Default)]
pub struct Pairs {
    /// Use only the workloads and metrics of this namespace
    #[arg(long, short, value_name = "NAME")]
    pub namespace: Option<String>,
    /// Pair a service in the traces with a workload, given as NAME or NAMESPACE/NAME. May be repeated
    #[arg(long, value_name = "SERVICE=WORKLOAD", value_parser = pair)]
    pub map: Vec<(String, String)>,
}

#[derive(Args)]
#[command(next_help_heading = "Pods and prices")]
pub struct Cluster {
    /// Kubernetes manifests, as a file or folder of YAML or JSON. May be repeated
    #[arg(long, value_name = "FILE")]
    pub manifests: Vec<PathBuf>,
    #[command(flatten)]
    pub pairs: Pairs,
    /// The size of today's pods, where no manifest says
    #[arg(long, value_name = "CORES", default_value_t = Policy::default().pod_cpu, value_parser = pod_size)]
    pub pod_cpu: Cores,
    /// Change only replicas
    #[arg(long)]
    pub keep_pod_size: bool,
    /// The smallest pod to plan, such as 100m. Raise it for services that need CPU to start
    #[arg(long, value_name = "CORES", default_value_t = Policy::default().min_pod_cpu, value_parser = pod_size)]
    pub min_pod_cpu: Cores,
    /// The highest share of its request that a pod may use
    #[arg(long, value_name = "SHARE", default_value_t = Policy::default().max_utilization, value_parser = |text: &str| within(text.parse().ok(), 0.05..=0.99))]
    pub max_utilization: f64,
    /// The price of a core for an hour
    #[arg(long, value_name = "PRICE", default_value_t = Policy::default().core_hour_price, value_parser = |text: &str| within(text.parse().ok(), 1e-6..=1e6))]
    pub cpu_price: f64,
    /// The price of a GiB for an hour
    #[arg(long, value_name = "PRICE", default_value_t = Policy::default().gibibyte_hour_price, value_parser = |text: &str| within(text.parse().ok(), 0.0..=1e6))]
    pub memory_price: f64,
}

#[derive(Args)]
pub struct CacheArgs {
    /// Where trained models are kept [default: tailfit in the user's cache folder]
    #[arg(long, value_name = "FOLDER", env = "TAILFIT_CACHE_DIR", help_heading = None::<&str>)]
    pub cache_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct Report {
    /// Also write a report: one HTML file, which needs no network
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub report: Option<PathBuf>,
}

#[derive(Args)]
pub struct Seed {
    /// The same seed gives the same result
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = None::<&str>)]
    pub seed: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct FormatArgs {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Short for -o json
    #[arg(long, conflicts_with = "output")]
    json: bool,
}

impl FormatArgs {
    pub fn get(&self) -> Format {
        if self.json { Format::Json } else { self.output }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum PlanFormat {
    Table,
    Json,
    Patch,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct PlanFormatArgs {
    /// How to print the plan. A patch is for kubectl or Kustomize
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: PlanFormat,
    /// Short for -o json
    #[arg(long, conflicts_with = "output")]
    json: bool,
}

impl PlanFormatArgs {
    pub fn get(&self) -> PlanFormat {
        if self.json { PlanFormat::Json } else { self.output }
    }
}

fn within(number: Option<f64>, range: RangeInclusive<f64>) -> Result<f64, String> {
    let problem = || format!("it must be a number from {} to {}", range.start(), range.end());
    number.filter(|number| range.contains(number)).ok_or_else(problem)
}

fn pod_size(text: &str) -> Result<Cores, String> {
    within(quantity::parse(text), 0.01..=1024.0)
        .map(|cores| Cores::from_millicores(Cores(cores).millicores()))
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (service, workload) = text.rsplit_once('=').ok_or("it must look like SERVICE=WORKLOAD")?;
    Ok((service.trim().into(), workload.trim().into()))
}
