//! Reproduces the figures of the benchmarks in `docs`, as Markdown tables.

mod apps;
mod experiments;
mod failures;
mod fidelity;
mod functions;
mod graph_worth;
mod models;
mod plans;
mod pod_sizers;
mod real;
mod replay;
mod replay_runner;
mod scenarios;
mod solver;
mod speed;
mod store;
mod table;
mod tightness;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use apps::Data;
use functions::Azure;
use store::Store;
use table::{print_header, spread};

#[derive(Parser)]
struct Cli {
    benchmark: Benchmark,
    /// The folder of public data sets
    #[arg(long, default_value = "../shared/data")]
    data: PathBuf,
    /// Finished parts are kept here, so that an interrupted run goes on. Delete it after any change to the code or the data
    #[arg(long, default_value = "target/bench")]
    store: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// The twin against the recorded latencies
    Fidelity,
    /// The three models on twin samples, by the number of samples
    Models,
    /// The three models on real samples
    Real,
    /// Whether 100 plans meet their objectives
    Plans,
    /// Plans against exhaustive search and against one utilisation target
    Tightness,
    /// Plans against rules that do not know the call graph
    GraphWorth,
    /// Our half of bench/solver_step.py, as JSON
    Solver,
    /// tailfit against the tools that also size pods, in closed loop
    PodSizers,
    /// The same where pods may burst, on nodes that are 70% busy
    Bursting,
    /// The same on a twin that differs from the model
    Mismatch,
    /// tailfit against the HPAs and the other rivals, in closed loop
    Replay,
    /// How soon a doubled load settles
    Surge,
    /// The other scenarios, and what changing the pod size is worth
    Scenarios,
    /// The experiments of GRAF's paper
    Experiments,
    /// Our half of bench/twin_speed.py, as JSON
    TwinSpeed,
    /// Our half of bench/training_step.py, as JSON
    TrainingStep,
    /// The shared policy against the tuned rivals
    FunctionRivals,
    /// The same in pools of 0.6 and 0.8 times the peak demand
    FunctionShort,
    /// The comparison of MA-PPO's paper, its learning curves, and the weights of its reward
    FunctionPaper,
    /// That comparison in the short pools
    FunctionPaperShort,
    /// Fifty functions, a new function, and a dead agent
    FunctionChanges,
    /// Writes the policy that comes with tailfit
    ShippedPolicy,
    /// Our half of bench/ppo_update.py, as JSON
    PpoUpdate,
    /// Warnings on families never trained on, beside predict_linear
    FailureFamilies,
    /// The protocol of EEGNet-SE's paper, on our recording
    FailurePaper,
    /// The networks of that paper, on as many windows as it had
    FailureLarge,
    /// The forecaster on slow leaks, on real runtimes and on the recording of jobs
    FailureLeaks,
    /// Writes the forecaster that comes with tailfit
    ShippedForecaster,
    /// Every method on the public sequences
    FailurePublic,
    /// Our half of bench/eegnet.py, as JSON
    Eegnet,
}

fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    let (data, store) = (Data(cli.data), Store::new(cli.store)?);
    match cli.benchmark {
        Benchmark::Fidelity => fidelity::run(&data),
        Benchmark::Models => models::run(&data, &store),
        Benchmark::Real => real::run(&data, &store),
        Benchmark::Plans => plans::run(&data, &store),
        Benchmark::Tightness => tightness::run(&data, &store),
        Benchmark::GraphWorth => graph_worth::run(&data, &store),
        Benchmark::Solver => solver::run(&data, &store),
        Benchmark::PodSizers => pod_sizers::guaranteed(&data, &store),
        Benchmark::Bursting => pod_sizers::bursting(&data, &store),
        Benchmark::Mismatch => pod_sizers::mismatched(&data, &store),
        Benchmark::Replay => replay::run(&data, &store),
        Benchmark::Surge => scenarios::surge(&data, &store),
        Benchmark::Scenarios => scenarios::run(&data, &store),
        Benchmark::Experiments => experiments::run(&data, &store),
        Benchmark::FunctionRivals => functions::rivals::run(&Azure::read(&data, &store)?),
        Benchmark::FunctionPaper => functions::paper::run(&Azure::read(&data, &store)?),
        Benchmark::FunctionShort => functions::short::run(&Azure::read(&data, &store)?),
        Benchmark::FunctionPaperShort => functions::paper::short(&Azure::read(&data, &store)?),
        Benchmark::FunctionChanges => functions::changes::run(&Azure::read(&data, &store)?),
        Benchmark::ShippedPolicy => Azure::read(&data, &store)?.ship(),
        Benchmark::PpoUpdate => functions::update::run(),
        Benchmark::FailureFamilies => failures::families::run(&store),
        Benchmark::FailurePaper => failures::paper::run(&store),
        Benchmark::FailureLarge => failures::large::run(&data, &store),
        Benchmark::FailureLeaks => failures::leaks::run(&data, &store),
        Benchmark::ShippedForecaster => failures::leaks::ship(&data, &store),
        Benchmark::FailurePublic => failures::public::run(&data, &store),
        Benchmark::Eegnet => failures::speed::run(&store),
        Benchmark::TwinSpeed => speed::twin(),
        Benchmark::TrainingStep => speed::training_step(&data, &store),
    }
}
