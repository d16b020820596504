//! `tailfit functions`: a pool of CPU that serverless functions share.

mod init;
mod load;
mod openwhisk;
mod replay;
mod result;
mod train;

use anyhow::Result;

use crate::args::functions::Command;

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::Init(args) => init::run(args),
        Command::Train(args) => train::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Openwhisk(args) => openwhisk::run(args),
    }
}
