//! Finds a rival's cheapest setting that meets the objective.

use rayon::prelude::*;
use tailfit_core::progress::Progress;
use tailfit_core::tuning::{self, TUNED_ATTAINMENT, Trial, reached};

use crate::{Candidate, Replay, Score};

pub(crate) type Family<'a> = tuning::Family<'a, Candidate<'a>>;

/// A candidate, and how its setting was chosen.
pub struct Tuned<'a> {
    /// With its chosen setting.
    pub candidate: Candidate<'a>,
    /// Every setting tried; empty if there was no choice.
    pub sweep: Vec<Trial>,
}

impl<'a> From<Candidate<'a>> for Tuned<'a> {
    fn from(candidate: Candidate<'a>) -> Self {
        Self { candidate, sweep: Vec::new() }
    }
}

impl Tuned<'_> {
    /// Whether any setting reached [`TUNED_ATTAINMENT`], if there was a choice.
    pub fn reached(&self) -> Option<bool> {
        reached(&self.sweep)
    }
}

impl Replay<'_> {
    /// There must be at least one family.
    pub(crate) fn tune<'r>(
        &'r self,
        families: &[Family<'r>],
        progress: &dyn Progress,
    ) -> Tuned<'r> {
        let trial = |candidate: Candidate<'r>, seed| {
            let play = |index| self.play_one(&self.tuning, &candidate, seed, index, progress);
            let parts = (0..self.tuning.stretches.len()).into_par_iter().map(play).collect();
            let Score { core_hours, attainment, .. } = self.total(&self.tuning, parts);
            Trial { setting: candidate.setting, core_hours, attainment }
        };
        let (candidate, sweep) = tuning::tune(families, TUNED_ATTAINMENT, self.seed, trial);
        Tuned { candidate, sweep }
    }
}
