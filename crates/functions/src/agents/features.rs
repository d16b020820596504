//! What an agent observes.

use tailfit_core::{Cores, Mebibytes, Rps, stats};

use super::advice::{Advice, Rates};
use super::{Method, Thrift};
use crate::control::Memories;
use crate::{Observation, Pool, Reading};

/// Added to rates before their ratio is taken, so that one request is no surge.
const FEW: Rps = Rps(0.2);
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
    pub fn of(sight: &Observation<'_>, reading: &Reading) -> Self {
        let Observation { function, setting, containers, .. } = *sight;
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

/// What one agent observes.
#[derive(Clone, Default)]
pub(super) struct Features {
    pub inputs: Vec<f32>,
    /// For the shared policy.
    pub advice: Advice,
}

#[derive(Clone, Default)]
struct Memory {
    last_rate: Option<Rps>,
    rates: Rates,
}

/// The senses of all agents in a pool.
#[derive(Clone)]
pub(super) struct Senses {
    method: Method,
    pub thrift: Thrift,
    capacity: Cores,

    memories: Memories<Memory>,
}

impl Senses {
    pub fn new(method: Method, pool: &Pool, thrift: Thrift) -> Self {
        Self { method, thrift, capacity: pool.cpu(), memories: Memories::default() }
    }

    /// `None` for a function whose metrics are missing. `last` has the direction of each one's last
    /// horizontal and vertical action.
    pub fn observe(
        &mut self,
        sights: &[Observation<'_>],
        last: &[[i8; 2]],
    ) -> Vec<Option<Features>> {
        let shown = |(sight, last): (&Observation<'_>, &[i8; 2])| {
            let health = Health::of(sight, &sight.reading?);
            Some([last[0].into(), last[1].into(), health.preservation, health.utilization()])
        };
        let shown: Vec<Option<[f64; 4]>> = sights.iter().zip(last).map(shown).collect();
        let totals: [f64; 4] =
            std::array::from_fn(|at| shown.iter().flatten().map(|it| it[at]).sum());
        let peers = shown.iter().flatten().count().saturating_sub(1).max(1) as f64;
        let used: Cores = sights.iter().filter_map(|it| Some(it.reading?.used)).sum();
        let pool = [2.0 * (used / self.capacity), stats::mean(sights.iter().filter_map(slowing))];
        let mut shown = shown.into_iter();
        self.memories.map(sights, |memory, sight| {
            let (shown, reading) = shown.next().flatten().zip(sight.reading)?;
            let (mut all, mut advice) = (memory.paper(sight, &reading).to_vec(), Advice::default());
            if self.method != Method::Ppo {
                all.extend(totals.iter().zip(shown).map(|(total, own)| (total - own) / peers));
            }
            if self.method == Method::Shared {
                memory.rates.add(reading.rate);
                let figures;
                (advice, figures) = Advice::new(sight, &reading, &memory.rates, self.thrift);
                all.extend(figures.into_iter().chain(pool).chain([
                    sight.function.behind_gateway.into(),
                    slowing(sight).unwrap_or_default(),
                ]));
            }
            Some(Features {
                inputs: all.iter().map(|it| it.clamp(-LARGEST, LARGEST) as f32).collect(),
                advice,
            })
        })
    }
}

/// The logarithm of how much longer runs took than they do alone, shrunk where they were few.
fn slowing(sight: &Observation<'_>) -> Option<f64> {
    let Reading { runtime, served, .. } = sight.reading?;
    let trust = f64::from(served) / (f64::from(served) + 10.0);
    Some(trust * (runtime? / sight.function.durations.mean()).max(0.1).ln())
}

impl Memory {
    /// The paper's seven figures.
    fn paper(&mut self, sight: &Observation<'_>, reading: &Reading) -> [f64; 7] {
        let (health, rate) = (Health::of(sight, reading), reading.rate);
        let before = self.last_rate.replace(rate).unwrap_or(rate);
        [
            health.preservation,
            health.cpu,
            health.memory,
            ((rate + FEW) / (before + FEW)).ln(),
            sight.setting.cpu.0,
            sight.setting.memory / USUAL_MEMORY,
            f64::from(sight.setting.containers).ln_1p() / 2.0,
        ]
    }
}
