//! Commands and flags. Scripts depend on all of them: add freely, and rename nothing.

mod config;
pub mod failures;
pub mod functions;
mod input;
mod live;
mod operator;
mod output;
mod parse;
mod replay;
mod scan;
mod services;

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

pub use input::{CacheArgs, Cluster, Facts, Input, Kernel, NodeArgs, Pairs, Prices, Rate};
pub use live::{Access, Live, Since, Staging, Wire};
pub use operator::{Definition, Explain, Operator, Release};
pub use output::{Format, FormatArgs, PlanFormat, PlanFormatArgs, Report, Seed};
pub use replay::Replay;
pub use scan::{Scan, ScanFormat, ScanRival};
pub use services::{Demo, Doctor, Eval, Graph, ModelCommand, Plan, Sample, Simulate, Train};

/// The cheapest replicas and pod sizes that meet a latency objective, end to end.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = "Start with: tailfit demo")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Read flags from this YAML file. Flags on the command line override it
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
    /// Parses the command line and the configuration file. On wrong usage it ends the process.
    pub fn read() -> anyhow::Result<Self> {
        let mut cli =
            Self::parse_from(config::completed(Self::command(), std::env::args_os().collect())?);
        if let Command::Plan(Plan { input, rate, .. })
        | Command::Simulate(Simulate { input, rate, .. })
        | Command::Sample(Sample { input, rate, .. }) = &mut cli.command
        {
            input.facts.planned_rps = rate.rps;
        }
        Ok(cli)
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Scan, plan and replay built-in samples, and write the report
    #[command(after_help = "Example:\n  tailfit demo --save news")]
    Demo(Demo),
    /// Advise CPU and memory for every workload of a cluster. It only reads
    #[command(after_help = "Example:\n  tailfit scan --report scan.html\n  \
        tailfit scan --namespace shop -o patch > patch.yaml\n  \
        tailfit scan --history history.csv --manifests manifests.yaml\n\n\
        Exit status: 0 done, 1 bad input or a failed source, 2 wrong usage, 4 what --fail-on-risk or --fail-on-saving asks for.")]
    Scan(Scan),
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
    /// Train or evaluate a latency model
    #[command(
        subcommand,
        after_help = "Example:\n  tailfit model eval shop.safetensors samples.csv"
    )]
    Model(ModelCommand),
    /// Share a pool of CPU among serverless functions
    #[command(
        subcommand,
        after_help = "Example:\n  tailfit functions replay pool.yaml --workload invocations.csv"
    )]
    Functions(functions::Command),
    /// Predict which containers will fail, and how
    #[command(
        subcommand,
        after_help = "Example:\n  tailfit failures predict shipped --prometheus http://localhost:9090"
    )]
    Failures(failures::Command),
    /// Check each live source, and say how to fix what is missing
    #[command(after_help = "Example:\n  tailfit doctor http://localhost:16686 \
        --prometheus http://localhost:9090 --namespace shop\n\n\
        Exit status: 0 no check failed, 1 one did, 2 wrong usage.")]
    Doctor(Doctor),
    /// Run the operator, which manages a cluster's LatencyObjectives and FunctionPools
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
    #[command(after_help = "Example:\n  \
        tailfit completions bash > ~/.local/share/bash-completion/completions/tailfit")]
    Completions { shell: clap_complete::Shell },
}
