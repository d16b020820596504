//! A bookshop whose services really burn CPU, and the tools to load and resize it.

mod drive;
mod feed;
mod function;
mod kube_state;
mod metrics;
mod serve;
mod shop;
mod zipkin;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run one service of the shop
    Serve { service: String },
    /// Run a function, which serves one request at a time
    Function(function::Function),
    /// Call a function, and print each call's latency as JSON
    Call(drive::Load),
    /// Write records slowly, as the input of a job that may fail
    Feed(feed::Feed),
    /// Export the few series of kube-state-metrics that tailfit reads
    KubeState,
    /// Send the shop's mix of requests, and print their latency as JSON
    Load(drive::Load),
    /// Hold the shop's pods to a plan, or with no plan put them back as they were deployed
    Apply(drive::Apply),
}

fn main() -> anyhow::Result<()> {
    tailfit_sources::prepare_tls();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match Cli::parse().command {
        Command::Serve { service } => runtime()?.block_on(serve::run(&service)),
        Command::Function(args) => runtime()?.block_on(function::run(args)),
        Command::Call(args) => drive::call(&args),
        Command::Feed(args) => feed::run(&args),
        Command::KubeState => runtime()?.block_on(kube_state::run()),
        Command::Load(args) => drive::load(&args),
        Command::Apply(args) => drive::apply(&args),
    }
}
