//! `tailfit sample`: training samples from the twin, or from a staging cluster.

mod cost;
mod journal;
mod live;
mod requests;
mod runner;
mod setup;

use anyhow::Result;
use tailfit_inputs::write_samples;
use tailfit_services::collector::{Precision, Space};

use crate::gather::read_workloads;
use crate::progress::Reporter;
use crate::{args, files};
use setup::{Setup, show};

pub fn run(args: &args::Sample) -> Result<()> {
    files::check_writable(&args.save, args.input.files(&args.cluster))?;
    if args.staging.live {
        return live::run(args);
    }
    let setup = Setup::new(args, read_workloads(&args.cluster.manifests)?)?;
    let progress = Reporter::default();
    let space = Space::around(&setup.system, &args.slo, setup.rate, &progress)?;
    let samples = space.collect(args.count as usize, Precision::FINE, args.seed.seed, &progress);
    files::save(&args.save, &write_samples(&samples)?)?;
    show(args, &setup, &space, samples.rows.len())
}
