//! The record of a live run, from which it is resumed and the cluster is put back.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tailfit_core::{Millis, Pods, Rps, version};
use tailfit_inputs::Source;
use tailfit_k8s::staging::WorkloadState;
use tailfit_pipeline::RATES;

use crate::files;

pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Journal {
    pub version: u32,
    pub context: String,
    pub namespace: String,
    /// The percentile and API that are measured.
    pub target: String,
    /// The services, in the order of `original` and of each experiment.
    pub services: Vec<String>,
    pub original: Vec<WorkloadState>,
    /// Whether the cluster may differ from `original`. It is set before the first change.
    pub changed: bool,
    pub experiments: Vec<Experiment>,
}

#[derive(Serialize, Deserialize)]
pub struct Experiment {
    pub rate: Rps,
    /// Each service's calls and pods.
    pub services: Vec<(Rps, Pods)>,
    pub state: State,
    /// For each service, what a call cost. It is empty if that was not measured.
    #[serde(default)]
    pub cpu_per_call: Vec<Option<Millis>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Waiting,
    Skipped,
    LatencyMs(Millis),
}

impl Journal {
    /// The journal is kept beside the file of samples.
    pub fn path(samples: &Path) -> PathBuf {
        samples.with_added_extension("journal")
    }

    pub fn open(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let read = || {
            let text = Source::from(path).whole_text()?;
            let stated = serde_json::from_str::<serde_json::Value>(&text)?["version"].as_u64();
            version::check(Some(stated.context("it has no version")?), VERSION)?;
            let journal: Self = serde_json::from_str(&text)?;
            let is_whole = |it: &Experiment| {
                it.services.len() == journal.services.len() && RATES.contains(&it.rate.0)
            };
            ensure!(journal.experiments.iter().all(is_whole), "an experiment is damaged");
            Ok(Some(journal))
        };
        read().with_context(|| format!("{}: is not a journal that can be resumed", path.display()))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        files::save(path, &serde_json::to_vec_pretty(self)?)
    }

    pub fn waiting(&self) -> impl Iterator<Item = (usize, &Experiment)> {
        self.experiments.iter().enumerate().filter(|(_, it)| it.state == State::Waiting)
    }
}
