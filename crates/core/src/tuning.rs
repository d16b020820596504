//! Finds a controller's cheapest setting that reaches an attainment.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// The attainment that a tuned rival must reach.
pub const TUNED_ATTAINMENT: f64 = 0.99;
/// Bisection ends once a setting that fails costs this nearly as much as one that passes.
const CLOSE: f64 = 0.98;
/// The most settings that are tried in one family.
pub const MOST_TRIALS: usize = 8;
/// If no setting passes, take the cheapest whose attainment is within this of the best.
pub const NEAR_BEST: f64 = 0.01;

/// One setting that was tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// The setting, in a few words.
    pub setting: String,
    /// What it cost.
    pub core_hours: f64,
    /// Its attainment.
    pub attainment: f64,
}

/// Maps a knob to a setting, from the cheapest at zero to the safest at one.
pub type Family<'a, T> = Box<dyn Fn(f64) -> T + Sync + 'a>;

/// The cheapest setting of any family that reaches `goal`, and all that were tried. `trial` is given
/// a seed that differs from the scored run's `seed`. There must be at least one family.
pub fn tune<T>(
    families: &[Family<'_, T>],
    goal: f64,
    seed: u64,
    trial: impl Fn(T, u64) -> Trial + Sync,
) -> (T, Vec<Trial>) {
    let seed = crate::hash::derive(seed, "tuning");
    let search = |family: &Family<'_, T>| bisect(goal, |knob| trial(family(knob), seed));
    let (family, knob, sweep) = choose(goal, families.par_iter().map(search).collect());
    (families[family](knob), sweep)
}

/// The knobs that were tried, with their results.
fn bisect(goal: f64, mut trial: impl FnMut(f64) -> Trial) -> Vec<(f64, Trial)> {
    let mut trials = Vec::new();
    let [mut failing, mut passing] = [(0.0, None), (1.0, None)];
    while trials.len() < MOST_TRIALS {
        let knob = (failing.0 + passing.0) / 2.0;
        let swept = trial(knob);
        let end = if swept.attainment >= goal { &mut passing } else { &mut failing };
        *end = (knob, Some(swept.core_hours));
        trials.push((knob, swept));
        if failing.1.zip(passing.1).is_some_and(|(failing, passing)| failing >= passing * CLOSE) {
            break;
        }
    }
    trials
}

/// From the trials of one or more families of settings: the family and the knob of the cheapest
/// that reaches `goal`, and all that were tried.
fn choose(goal: f64, trials: Vec<Vec<(f64, Trial)>>) -> (usize, f64, Vec<Trial>) {
    let numbered = |(family, trials): (usize, Vec<(f64, Trial)>)| {
        trials.into_iter().map(move |(knob, swept)| ((family, knob), swept))
    };
    let (knobs, sweep): (Vec<_>, Vec<Trial>) =
        trials.into_iter().enumerate().flat_map(numbered).unzip();
    let best = sweep.iter().map(|it| it.attainment).fold(0.0, f64::max);
    let least = if best >= goal { goal } else { best - NEAR_BEST };
    let good = knobs.into_iter().zip(&sweep).filter(|(_, it)| it.attainment >= least);
    let cheapest = good.min_by(|a, b| a.1.core_hours.total_cmp(&b.1.core_hours));
    let (family, knob) = cheapest.map_or((0, 1.0), |(knob, _)| knob);
    (family, knob, sweep)
}

/// Whether a rival holds the objective, beside a controller that reached `ours`. It is held to no more than
/// that. One that `passed` its tuning counts even if the scored run was less lucky, since leaving it out would
/// flatter the other.
pub fn holds(attainment: f64, passed: Option<bool>, ours: f64) -> bool {
    attainment >= TUNED_ATTAINMENT.min(ours) || passed == Some(true)
}

/// Whether any setting reached [`TUNED_ATTAINMENT`]. `None` if none was tried.
pub fn reached(sweep: &[Trial]) -> Option<bool> {
    (!sweep.is_empty()).then(|| sweep.iter().any(|it| it.attainment >= TUNED_ATTAINMENT))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tuned(attainment: impl Fn(f64) -> f64) -> Trial {
        let trial = |knob| Trial {
            setting: String::new(),
            core_hours: 1.0 + knob,
            attainment: attainment(knob),
        };
        trial(choose(TUNED_ATTAINMENT, vec![bisect(TUNED_ATTAINMENT, trial)]).1)
    }

    #[test]
    fn it_comes_within_two_percent_of_the_cheapest_that_passes() {
        for edge in [0.03, 0.31, 0.77] {
            let found = tuned(|knob| if knob >= edge { 1.0 } else { 0.9 });
            assert!(found.attainment == 1.0 && found.core_hours * CLOSE <= 1.0 + edge, "{found:?}");
        }
    }

    #[test]
    fn if_none_passes_it_takes_the_cheapest_within_a_point_of_the_best() {
        let found = tuned(|knob| if knob > 0.6 { 0.95 + knob / 100.0 } else { 0.9 });
        assert_eq!(found.core_hours, 1.75);
    }
}
