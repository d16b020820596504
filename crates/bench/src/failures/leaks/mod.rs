//! Trains the forecaster, and judges it on slow leaks, on real runtimes and on the recording of jobs.

mod examples;
mod rivals;
mod runtimes;
mod scoring;
pub mod series;
pub mod services;
mod slow;

use std::path::Path;

use anyhow::Result;
use tailfit_core::{OUT_OF_MEMORY, Sequences};
use tailfit_failures::exhaustion::{Forecast, Forecaster, samples_of};
use tailfit_failures::score::ContainerScores;

use super::{families, recording};
use crate::apps::Data;
use crate::store::{Store, write_whole};
use crate::{print_header, spread};
use scoring::probabilities;

const SEEDS: u64 = 3;

/// The training part and the test part of each source.
struct Sources {
    series: [Vec<series::Series>; 2],
    services: [Vec<services::Run>; 2],
    jobs: [Sequences; 2],
}

impl Sources {
    fn read(data: &Data) -> Result<Self> {
        let jobs = families::split("by family", &recording()?);
        let jobs = [jobs.training, jobs.test];
        Ok(Self { series: series::read(data)?, services: services::read()?, jobs })
    }

    fn trained(&self, seed: u64, store: &Store) -> Result<Forecaster> {
        let path = store.file(&format!("failures: forecaster {seed}"), || {
            let examples = examples::all(&self.series[0], &self.services[0], &self.jobs[0], seed);
            Ok(Forecaster::train(&examples, seed).to_bytes()?)
        })?;
        Ok(Forecaster::from_bytes(&std::fs::read(path)?)?)
    }
}

pub fn ship(data: &Data, store: &Store) -> Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../failures/src/exhaustion/shipped.safetensors");
    write_whole(&path, &Sources::read(data)?.trained(0, store)?.to_bytes()?)
}

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let sources = Sources::read(data)?;
    let forecasters =
        (0..SEEDS).map(|seed| sources.trained(seed, store)).collect::<Result<Vec<_>>>()?;
    slow::report(&sources.series[1], &forecasters)?;
    runtimes::report(&sources.services[1], &forecasters);
    report_jobs(&sources.jobs[1], &forecasters);
    Ok(())
}

fn report_jobs(jobs: &Sequences, forecasters: &[Forecaster]) {
    let scores = |forecaster: &Forecaster| {
        let mut own = forecaster.clone();
        let each = jobs.windows.iter().map(|it| own.forecast(&samples_of(&jobs.channels, it)?));
        ContainerScores::new(
            &jobs.windows,
            OUT_OF_MEMORY,
            probabilities(&Vec::from_iter(each)).into_iter(),
        )
    };
    let all = Vec::from_iter(forecasters.iter().map(scores));
    print_header(&["The recording of jobs", "Recall", "Precision", "False alarms"]);
    let own = Vec::from_iter(all.iter().map(|it| it.tally(Forecast::THRESHOLD)));
    let matched =
        Vec::from_iter(all.iter().map(|it| families::at_recall(it, families::FOREST_RECALL).1));
    for (name, tallies) in [("The forecaster", own), ("At the forest's recall", matched)] {
        let recall = spread(tallies.iter().map(|it| it.recall().unwrap_or(0.0)), 2);
        let precision = spread(tallies.iter().map(|it| it.precision().unwrap_or(0.0)), 2);
        println!(
            "| {name} | {recall} | {precision} | {} |",
            spread(tallies.iter().map(|it| it.false_alarms as f64), 1)
        );
    }
}
