//! The `tailfit` command line.

mod args;
mod cache;
mod connect;
mod demo;
mod doctor;
mod failures;
mod files;
mod functions;
mod gather;
mod graph;
mod model;
mod operator;
mod output;
mod page;
mod patch;
mod plan;
mod progress;
mod replay;
mod sample;
mod scan;
mod simulate;
mod text;
mod wording;

use std::process::ExitCode;

use clap::CommandFactory;

use args::failures::Command as Failures;
use args::functions::Command as Functions;
use args::{Cli, Command, ModelCommand};
use output::Finished;

fn main() -> ExitCode {
    match Cli::read().and_then(|cli| run(cli.command)) {
        Ok(Finished::Done) => ExitCode::SUCCESS,
        Ok(Finished::Failed) => ExitCode::FAILURE,
        Ok(Finished::Infeasible) => ExitCode::from(3),
        Ok(Finished::Findings) => ExitCode::from(4),
        Err(error) => {
            output::note(format!("error: {}", wording::describe(&error)));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<Finished> {
    match command {
        Command::Demo(args) => return demo::run(&args),
        Command::Scan(args) => return scan::run(&args),
        Command::Plan(args) => return plan::run(&args),
        Command::Replay(args) => return replay::run(&args),
        Command::Doctor(args) => return doctor::run(&args),
        Command::Release(args) => return operator::release::run(&args),
        Command::Operator(args) => operator::run(&args),
        Command::Explain(args) => operator::explain::run(&args),
        Command::Functions(Functions::Init(args)) => functions::init::run(&args),
        Command::Functions(Functions::Train(args)) => functions::train::run(&args),
        Command::Functions(Functions::Replay(args)) => functions::replay::run(&args),
        Command::Functions(Functions::Openwhisk(args)) => functions::openwhisk::run(&args),
        Command::Failures(Failures::Record(args)) => failures::record::run(&args),
        Command::Failures(Failures::Train(args)) => failures::train::run(&args),
        Command::Failures(Failures::Eval(args)) => failures::eval::run(&args),
        Command::Failures(Failures::Predict(args)) => failures::predict::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tailfit", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
        Command::Graph(args) => graph::run(&args),
        Command::Simulate(args) => simulate::run(&args),
        Command::Sample(args) => sample::run(&args),
        Command::Model(ModelCommand::Train(args)) => model::train(&args),
        Command::Model(ModelCommand::Eval(args)) => model::eval(&args),
    }
    .map(|()| Finished::Done)
}
