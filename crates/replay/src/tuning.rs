//! Finds a rival's cheapest setting that meets the objective.

use rayon::prelude::*;
use tailfit_core::hash;
use tailfit_core::tuning::{Swept, TUNED_ATTAINMENT, bisect, choose, reached};
use tailfit_services::Progress;

use crate::{Entrant, Replay};

/// Settings from the cheapest, at zero, to the safest, at one.
pub(crate) type Family<'a> = Box<dyn Fn(f64) -> Entrant<'a> + Sync + 'a>;

/// An entrant, and how its setting was chosen.
pub struct Tuned<'a> {
    /// With its chosen setting.
    pub entrant: Entrant<'a>,
    /// Every setting tried; empty if there was no choice.
    pub sweep: Vec<Swept>,
}

impl<'a> From<Entrant<'a>> for Tuned<'a> {
    fn from(entrant: Entrant<'a>) -> Self {
        Self { entrant, sweep: Vec::new() }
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
        let seed = hash::derive(self.seed, "tuning");
        let search = |family: &Family<'r>| {
            bisect(TUNED_ATTAINMENT, |knob| {
                let entrant = family(knob);
                let score = self.play(&self.rehearsal, &entrant, seed, progress);
                Swept {
                    setting: entrant.setting,
                    core_hours: score.core_hours,
                    attainment: score.attainment,
                }
            })
        };
        let (family, knob, sweep) =
            choose(TUNED_ATTAINMENT, families.par_iter().map(search).collect());
        Tuned { entrant: families[family](knob), sweep }
    }
}
