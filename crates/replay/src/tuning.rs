//! Finds a rival's cheapest setting that meets the objective.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tailfit_core::hash;
use tailfit_services::Progress;

use crate::{Entrant, Replay};

/// The attainment that a tuned rival must reach.
pub const TUNED_ATTAINMENT: f64 = 0.99;
/// Bisection ends once a setting that fails costs this nearly as much as one that passes.
const CLOSE: f64 = 0.98;
pub(crate) const MOST_TRIALS: usize = 8;
/// If no setting passes, the cheapest within this of the best is taken.
const NEAR_BEST: f64 = 0.01;

/// Settings from the cheapest, at zero, to the safest, at one.
pub(crate) type Family<'a> = Box<dyn Fn(f64) -> Entrant<'a> + Sync + 'a>;

/// One setting that was tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swept {
    /// The setting, in a few words.
    pub setting: String,
    /// What it cost.
    pub core_hours: f64,
    /// The share of windows that it met.
    pub attainment: f64,
}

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
        (!self.sweep.is_empty()).then(|| self.sweep.iter().any(Swept::passes))
    }
}

impl Swept {
    fn passes(&self) -> bool {
        self.attainment >= TUNED_ATTAINMENT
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
            bisect(|knob| {
                let entrant = family(knob);
                let score = self.play(&self.rehearsal, &entrant, seed, progress);
                Swept {
                    setting: entrant.setting,
                    core_hours: score.core_hours,
                    attainment: score.attainment,
                }
            })
        };
        let trials: Vec<Vec<(f64, Swept)>> = families.par_iter().map(search).collect();
        let numbered = |(family, trials): (usize, Vec<(f64, Swept)>)| {
            trials.into_iter().map(move |(knob, swept)| ((family, knob), swept))
        };
        let (places, sweep): (Vec<_>, Vec<_>) =
            trials.into_iter().enumerate().flat_map(numbered).unzip();
        let (family, knob) = places[chosen(&sweep)];
        Tuned { entrant: families[family](knob), sweep }
    }
}

fn bisect(mut trial: impl FnMut(f64) -> Swept) -> Vec<(f64, Swept)> {
    let mut trials = Vec::new();
    let [mut failing, mut passing] = [(0.0, None), (1.0, None)];
    while trials.len() < MOST_TRIALS {
        let knob = (failing.0 + passing.0) / 2.0;
        let swept = trial(knob);
        *(if swept.passes() { &mut passing } else { &mut failing }) =
            (knob, Some(swept.core_hours));
        trials.push((knob, swept));
        if failing.1.zip(passing.1).is_some_and(|(failing, passing)| failing >= passing * CLOSE) {
            break;
        }
    }
    trials
}

fn chosen(sweep: &[Swept]) -> usize {
    let best = sweep.iter().map(|it| it.attainment).fold(0.0, f64::max);
    let least = if best >= TUNED_ATTAINMENT { TUNED_ATTAINMENT } else { best - NEAR_BEST };
    let good = sweep.iter().enumerate().filter(|(_, it)| it.attainment >= least);
    good.min_by(|a, b| a.1.core_hours.total_cmp(&b.1.core_hours)).map_or(0, |(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tuned(attainment: impl Fn(f64) -> f64) -> Swept {
        let trial = |knob| Swept {
            setting: String::new(),
            core_hours: 1.0 + knob,
            attainment: attainment(knob),
        };
        let sweep: Vec<Swept> = bisect(trial).into_iter().map(|(_, swept)| swept).collect();
        sweep[chosen(&sweep)].clone()
    }

    #[test]
    fn it_comes_within_two_percent_of_the_cheapest_that_passes() {
        for edge in [0.03, 0.31, 0.77] {
            let found = tuned(|knob| if knob >= edge { 1.0 } else { 0.9 });
            assert!(found.passes() && found.core_hours * CLOSE <= 1.0 + edge, "{found:?}");
        }
    }

    #[test]
    fn if_none_passes_it_takes_the_cheapest_within_a_point_of_the_best() {
        assert_eq!(
            tuned(|knob| if knob > 0.6 { 0.95 + knob / 100.0 } else { 0.9 }).core_hours,
            1.75
        );
    }
}
