//! `tailfit failures`: which containers will fail, and how.

mod eval;
mod load;
mod predict;
mod record;
mod train;

use anyhow::Result;

use crate::args::failures::Command;
pub use load::live_model;

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::Record(args) => record::run(args),
        Command::Train(args) => train::run(args),
        Command::Eval(args) => eval::run(args),
        Command::Predict(args) => predict::run(args),
    }
}
