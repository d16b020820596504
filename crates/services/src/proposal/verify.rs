//! Simulates the result of a patch: its pods, with each HPA at the fewest replicas that it tolerates.

use tailfit_core::{Allocation, Millis, Rps};

use super::{PatchSettings, Proposer};
use crate::check::{Run, Verdict};
use crate::model::Model;
use crate::plan::{FIRST_VERIFICATION, Planner, VERIFIED_MISSES};

/// How many of the loads under the planned one are simulated: those that the models find worst.
const LOWER_LOADS: usize = 2;

/// How settings did over all the loads that were tried.
pub(super) struct Verification {
    /// The run at the planned load, and each objective's verdict at the load where it did worst.
    pub result: (Run, Vec<Verdict>),
    pub passes: bool,
}

impl Proposer<'_> {
    fn fewest(&self, settings: &PatchSettings, rate: Rps) -> Allocation {
        settings.with(|hpa, id| hpa.fewest(self.system, id, rate))
    }

    /// Pods are busiest just before an HPA adds one, so only those loads can be worse than the planned one.
    fn worst_lower_loads(&self, settings: &PatchSettings, models: &mut [Model]) -> Vec<Rps> {
        let hpas = settings.hpas.iter().enumerate().filter_map(|(id, it)| Some((id, it.as_ref()?)));
        let rates = hpas.flat_map(|(id, hpa)| hpa.thresholds(self.system, id, self.rate));
        let scored = |rate: Rps| {
            let loads = self.system.loads(&self.fewest(settings, rate), rate);
            let each = models.iter_mut().zip(self.objectives);
            let shares = each.map(|(model, it)| model.predict(&loads) / it.limit);
            (shares.fold(0.0, f64::max), rate)
        };
        let mut ranked: Vec<(f64, Rps)> = rates.map(scored).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.into_iter().take(LOWER_LOADS).map(|it| it.1).collect()
    }

    pub(super) fn verify(
        &self,
        planner: &Planner<'_>,
        settings: &PatchSettings,
        models: &mut [Model],
    ) -> Verification {
        let (run, mut verdicts) =
            planner.judge(&self.fewest(settings, self.rate), FIRST_VERIFICATION);
        let mut passes = verdicts.iter().all(Verdict::is_met)
            && self.is_near_best(planner, self.rate, &verdicts);
        for rate in self.worst_lower_loads(settings, models) {
            // An objective may be too rare to measure at a low load.
            let lower = Planner::new(self.system, rate, self.objectives, self.seed, self.progress);
            let Some(lower) = lower.ok().filter(|_| passes) else { continue };
            let found = lower.judge(&self.fewest(settings, rate), FIRST_VERIFICATION).1;
            passes = self.is_near_best(&lower, rate, &found);
            for (worst, found) in verdicts.iter_mut().zip(found).filter(|it| it.1.is_met()) {
                worst.latency = Millis::max(worst.latency, found.latency);
                worst.attainment = worst.attainment.min(found.attainment);
            }
        }
        Verification { result: (run, verdicts), passes }
    }

    /// Windows that miss with ample CPU too are no fault of the settings.
    fn is_near_best(&self, planner: &Planner<'_>, rate: Rps, verdicts: &[Verdict]) -> bool {
        if verdicts.iter().all(|it| it.attainment >= 1.0 - VERIFIED_MISSES) {
            return true;
        }
        let best = planner.judge(&self.system.ample(rate), FIRST_VERIFICATION).1;
        let mut pairs = verdicts.iter().zip(best);
        pairs.all(|(it, best)| it.attainment >= best.attainment - VERIFIED_MISSES)
    }
}
