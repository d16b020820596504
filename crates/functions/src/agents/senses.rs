//! What an agent observes.

use tailfit_core::{Cores, Mebibytes, Rps};

use super::Method;
use super::moves::Move;
use crate::control::Memories;
use crate::{Reading, Sight};

/// Added to rates before their ratio is taken, so that one request is no surge.
const FEW: Rps = Rps(0.2);
/// The weights of the newest rate in a quick and in a slow mean.
const GAINS: [f64; 2] = [0.4, 0.05];
const USUAL_MEMORY: Mebibytes = Mebibytes(512.0);
/// No observation is further from zero.
const LARGEST: f64 = 3.0;

/// The paper's two measures of how a function fares, each from 0 to 1.
#[derive(Clone, Copy)]
pub(super) struct Health {
    /// The objective over the latency.
    pub preservation: f64,
    cpu: f64,
    memory: f64,
}

impl Health {
    /// A function with no container wastes nothing.
    pub fn of(sight: &Sight<'_>, reading: &Reading) -> Self {
        let Sight { function, setting, containers, .. } = *sight;
        let requested = setting.cpu * f64::from(containers);
        let share = |share: f64| if requested > Cores::ZERO { share.min(1.0) } else { 1.0 };
        Self {
            preservation: reading.latency.map_or(1.0, |it| (function.objective / it).min(1.0)),
            cpu: share(reading.used / requested),
            memory: share(function.memory / setting.memory),
        }
    }

    pub fn utilization(self) -> f64 {
        (self.cpu + self.memory) / 2.0
    }
}

#[derive(Clone, Default)]
struct Memory {
    /// The last rate, and its two means.
    rates: Option<(Rps, [Rps; 2])>,
}

/// The senses of all agents in a pool.
#[derive(Clone, Default)]
pub(super) struct Senses(Memories<Memory>);

impl Senses {
    /// `None` for a function whose metrics are missing. `last` has each one's last move.
    pub fn observe(
        &mut self,
        method: Method,
        sights: &[Sight<'_>],
        last: &[Move],
    ) -> Vec<Option<Vec<f32>>> {
        let shown = |(sight, last): (&Sight<'_>, &Move)| {
            let health = Health::of(sight, &sight.reading?);
            Some([
                last.containers.into(),
                last.vertical().into(),
                health.preservation,
                health.utilization(),
            ])
        };
        let shown: Vec<Option<[f64; 4]>> = sights.iter().zip(last).map(shown).collect();
        let totals: [f64; 4] =
            std::array::from_fn(|at| shown.iter().flatten().map(|it| it[at]).sum());
        let peers = shown.iter().flatten().count().saturating_sub(1).max(1) as f64;
        let own = self.0.map(sights, |memory, sight| Some(memory.observe(sight, &sight.reading?)));
        let whole = |(own, shown): (Option<Vec<f64>>, Option<[f64; 4]>)| {
            let (mut all, shown) = (own?, shown?);
            let means = totals.iter().zip(shown).map(|(total, own)| (total - own) / peers);
            all.splice(Method::Ppo.inputs()..Method::Ppo.inputs(), means);
            Some(
                all[..method.inputs()]
                    .iter()
                    .map(|it| it.clamp(-LARGEST, LARGEST) as f32)
                    .collect(),
            )
        };
        own.into_iter().zip(shown).map(whole).collect()
    }
}

impl Memory {
    /// The paper's seven figures, and then those that mean the same for any function.
    fn observe(&mut self, sight: &Sight<'_>, reading: &Reading) -> Vec<f64> {
        let (Sight { function, setting, .. }, rate) = (*sight, reading.rate);
        let (before, means) = self.rates.unwrap_or((rate, [rate; 2]));
        let means: [Rps; 2] = std::array::from_fn(|at| means[at] + (rate - means[at]) * GAINS[at]);
        self.rates = Some((rate, means));
        let (health, kept) = (Health::of(sight, reading), f64::from(setting.containers));
        // In standard deviations of the number that are busy.
        let spare = |busy: f64| (kept - busy) / (busy + 1.0).sqrt() / 2.0;
        let mean = function.durations.mean();
        vec![
            health.preservation,
            health.cpu,
            health.memory,
            ((rate + FEW) / (before + FEW)).ln(),
            setting.cpu.0,
            setting.memory / USUAL_MEMORY,
            kept.ln_1p() / 2.0,
            spare(function.busy_at(means[0])),
            spare(function.busy_at(means[1])),
            spare(reading.concurrency),
            (means[1] / FEW).ln_1p() / 3.0,
            (function.objective / mean).ln() / 2.0,
            (function.cold_start / function.objective).ln_1p(),
            reading.runtime.map_or(0.0, |it| (it / mean).ln()),
            f64::from(u8::from(setting.cpu > function.cpu[0])),
            f64::from(u8::from(setting.memory - function.memory >= crate::MEMORY_STEP)),
        ]
    }
}
