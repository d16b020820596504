//! A replay's runs, shared out among processes and put together again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tailfit_core::progress::{Progress, Silent, during};
use tailfit_core::prose::listed;
use tailfit_core::version;
use tailfit_inputs::Source;
use tailfit_replay::{Candidate, Replay, RunResult, Score};

use crate::args::Shard;
use crate::{files, output};

const VERSION: u32 = 1;

/// Which runs this process plays.
#[derive(Clone, Copy, Default)]
pub enum Share<'a> {
    #[default]
    All,
    /// Those of one shard, for this file.
    One(Shard, &'a Path),
    /// None, since these files have them.
    Merged(&'a [PathBuf]),
}

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    /// Of all that the runs depend on.
    fingerprint: String,
    shard: usize,
    shards: usize,
    /// Numbered by entrant, and then by stretch.
    runs: Vec<(usize, RunResult)>,
}

pub(super) struct Runs<'a, 'e> {
    pub replay: &'a Replay<'a>,
    pub entrants: Vec<&'e Candidate<'a>>,
    pub seed: u64,
    pub fingerprint: String,
}

impl<'a> Runs<'a, '_> {
    fn of(&self, Shard { index, count }: Shard) -> impl Iterator<Item = usize> + use<> {
        (index..self.entrants.len() * self.replay.stretches().len()).step_by(count)
    }

    /// Each entrant's score, with every run played here.
    pub fn score(&self, progress: &dyn Progress) -> Vec<Score> {
        let score = |entrant: &&Candidate<'a>| self.replay.score(entrant, self.seed, progress);
        let steps = self.entrants.len() * self.replay.steps_to_score();
        during(progress, "Replaying", steps, || self.entrants.par_iter().map(score).collect())
    }

    pub fn save(&self, shard: Shard, path: &Path, progress: &dyn Progress) -> Result<()> {
        let (numbers, stretches) = (Vec::from_iter(self.of(shard)), self.replay.stretches().len());
        let play = |run: &usize| {
            let entrant = self.entrants[run / stretches];
            (*run, self.replay.part(entrant, self.seed, run % stretches, progress))
        };
        let steps = numbers.len() * self.replay.steps_to_score() / stretches;
        let runs = during(progress, "Replaying", steps, || numbers.par_iter().map(play).collect());
        let fingerprint = self.fingerprint.clone();
        let file =
            File { version: VERSION, fingerprint, shard: shard.index, shards: shard.count, runs };
        files::save(path, &serde_json::to_vec(&file)?)?;
        let all = self.entrants.len() * stretches;
        output::note(&format!("Saved {} of {all} runs in {}", numbers.len(), path.display()));
        Ok(())
    }

    /// Each entrant's score, from the shards' files.
    pub fn merge(&self, paths: &[PathBuf]) -> Result<Vec<Score>> {
        let (mut runs, mut found, mut count) = (BTreeMap::new(), Vec::new(), None);
        for path in paths {
            let text = Source::from(path.as_path()).whole_text()?;
            let file = self.open(&text).with_context(|| path.display().to_string())?;
            let first = *count.get_or_insert(file.shards);
            ensure!(
                file.shards == first,
                "{}: is one of {} shards, and the first file one of {first}",
                path.display(),
                file.shards
            );
            found.push(file.shard);
            runs.extend(file.runs);
        }
        let count = count.unwrap_or(1);
        let missing = (0..count).filter(|it| !found.contains(it));
        let missing = listed(missing.map(|index| format!("{index}/{count}")));
        ensure!(missing.is_empty(), "--merge: no file has --shard {missing}");
        let (mut parts, stretches) = (runs.into_values(), self.replay.stretches().len());
        let score = |entrant: &&Candidate<'a>| {
            self.replay.score_parts(
                entrant,
                self.seed,
                parts.by_ref().take(stretches).collect(),
                &Silent,
            )
        };
        Ok(self.entrants.iter().map(score).collect())
    }

    fn open(&self, text: &str) -> Result<File> {
        #[derive(Deserialize)]
        struct SystemSummary {
            version: u64,
        }
        let foreign = "is damaged, or is not a file that --shard wrote";
        version::check(
            Some(serde_json::from_str::<SystemSummary>(text).context(foreign)?.version),
            VERSION,
        )?;
        let file: File = serde_json::from_str(text).context(foreign)?;
        ensure!(
            file.fingerprint == self.fingerprint,
            "is of another replay; give every shard and --merge the same files and flags, and one version of tailfit"
        );
        let is_whole = Shard::new(file.shard, file.shards)
            .is_some_and(|shard| file.runs.iter().map(|(run, _)| *run).eq(self.of(shard)));
        ensure!(is_whole && file.runs.iter().all(|(_, part)| self.replay.fits(part)), foreign);
        Ok(file)
    }
}
