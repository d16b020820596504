//! A replay's runs, split among processes and merged again.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tailfit_core::progress::{Progress, Silent, during};
use tailfit_core::prose::listed;
use tailfit_core::version;
use tailfit_inputs::Source;
use tailfit_replay::{Candidate, Replay, RunResult, Score};

use crate::error::{Error, Result};

const VERSION: u32 = 1;

/// Which runs this process plays.
#[derive(Default)]
pub enum Sharding {
    /// All of them.
    #[default]
    None,
    /// Those of one shard.
    Play(Shard),
    /// None. It merges the files of all shards.
    Merge(Vec<Source>),
}

/// One of several equal parts of the runs.
#[derive(Clone, Copy)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    /// `index` counts from 0.
    pub fn new(index: usize, count: usize) -> Option<Self> {
        (index < count && count <= 10_000).then_some(Self { index, count })
    }
}

/// The runs of one shard.
pub struct ShardFile {
    /// What to save for the merge.
    pub bytes: Vec<u8>,
    /// How many runs the shard has.
    pub runs: usize,
    /// How many runs the whole replay has.
    pub all_runs: usize,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    /// A hash of everything that the runs depend on.
    fingerprint: String,
    shard: usize,
    shards: usize,
    /// Numbered by candidate, and then by stretch.
    runs: Vec<(usize, RunResult)>,
}

pub struct Runs<'a, 'e> {
    pub replay: &'a Replay<'a>,
    pub candidates: Vec<&'e Candidate<'a>>,
    pub seed: u64,
    pub fingerprint: String,
}

impl<'a> Runs<'a, '_> {
    fn of(&self, Shard { index, count }: Shard) -> impl Iterator<Item = usize> + use<> {
        (index..self.candidates.len() * self.replay.stretches().len()).step_by(count)
    }

    /// Each candidate's score, with every run played here.
    pub fn score(&self, progress: &dyn Progress) -> Vec<Score> {
        let score = |candidate: &&Candidate<'a>| self.replay.score(candidate, self.seed, progress);
        let steps = self.candidates.len() * self.replay.steps_to_score();
        during(progress, "Replaying", steps, || self.candidates.par_iter().map(score).collect())
    }

    pub fn play(&self, shard: Shard, progress: &dyn Progress) -> Result<ShardFile> {
        let (numbers, stretches) = (Vec::from_iter(self.of(shard)), self.replay.stretches().len());
        let play = |run: &usize| {
            let candidate = self.candidates[run / stretches];
            (*run, self.replay.part(candidate, self.seed, run % stretches, progress))
        };
        let steps = numbers.len() * self.replay.steps_to_score() / stretches;
        let runs = during(progress, "Replaying", steps, || numbers.par_iter().map(play).collect());
        let (fingerprint, Shard { index, count }) = (self.fingerprint.clone(), shard);
        let file = Contents { version: VERSION, fingerprint, shard: index, shards: count, runs };
        let bytes = serde_json::to_vec(&file).map_err(std::io::Error::from)?;
        Ok(ShardFile { bytes, runs: numbers.len(), all_runs: self.candidates.len() * stretches })
    }

    /// Each candidate's score, from the shards' files.
    pub fn merge(&self, files: &[Source]) -> Result<Vec<Score>> {
        let (mut runs, mut found, mut count) = (BTreeMap::new(), Vec::new(), None);
        for source in files {
            let file = self.open(&source.whole_text()?).map_err(Error::in_file(source))?;
            let first = *count.get_or_insert(file.shards);
            if file.shards != first {
                return Err(Error::in_file(source)(Error::ShardCountDiffers(file.shards, first)));
            }
            found.push(file.shard);
            runs.extend(file.runs);
        }
        let count = count.unwrap_or(1);
        let missing = (0..count).filter(|it| !found.contains(it));
        let missing = listed(missing.map(|index| format!("{index}/{count}")));
        if !missing.is_empty() {
            return Err(Error::MissingShards(missing));
        }
        let (mut parts, stretches) = (runs.into_values(), self.replay.stretches().len());
        let score = |candidate: &&Candidate<'a>| {
            let own = parts.by_ref().take(stretches).collect();
            self.replay.score_results(candidate, self.seed, own, &Silent)
        };
        Ok(self.candidates.iter().map(score).collect())
    }

    fn open(&self, text: &str) -> Result<Contents> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let header: Header = serde_json::from_str(text).map_err(|_| Error::DamagedShard)?;
        version::check(Some(header.version), VERSION)?;
        let file: Contents = serde_json::from_str(text).map_err(|_| Error::DamagedShard)?;
        if file.fingerprint != self.fingerprint {
            return Err(Error::ShardOfOtherReplay);
        }
        let is_whole = Shard::new(file.shard, file.shards)
            .is_some_and(|shard| file.runs.iter().map(|(run, _)| *run).eq(self.of(shard)));
        let fits = is_whole && file.runs.iter().all(|(_, part)| self.replay.fits(part));
        fits.then_some(file).ok_or(Error::DamagedShard)
    }
}
