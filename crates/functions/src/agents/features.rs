//! Turns observations into the input features of the agents' networks.

use tailfit_core::{Cores, Mebibytes, Rps, stats};

use super::advice::{Advice, RateEstimates};
use super::{Method, Thrift};
use crate::control::PerFunction;
use crate::{Observation, Pool, Reading};

/// Added to rates before their ratio is taken, so that a single request does not look like a surge.
const RATE_OFFSET: Rps = Rps(0.2);
const USUAL_MEMORY: Mebibytes = Mebibytes(512.0);
/// Features are clamped to this distance from zero.
const FEATURE_LIMIT: f64 = 3.0;

/// The paper's measures of SLO preservation and of utilisation, each from 0 to 1.
#[derive(Clone, Copy)]
pub(super) struct Health {
    /// The objective over the latency.
    pub preservation: f64,
    cpu: f64,
    memory: f64,
}

impl Health {
    /// A function with no container wastes nothing.
    pub fn of(obs: &Observation<'_>, reading: &Reading) -> Self {
        let Observation { function, setting, containers, .. } = *obs;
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

/// One agent's network inputs.
#[derive(Clone, Default)]
pub(super) struct Features {
    pub inputs: Vec<f32>,
    /// For the shared policy.
    pub advice: Advice,
}

#[derive(Clone, Default)]
struct RateHistory {
    last_rate: Option<Rps>,
    rates: RateEstimates,
}

/// Computes the features of all agents in a pool.
#[derive(Clone)]
pub(super) struct FeatureExtractor {
    method: Method,
    pub thrift: Thrift,
    capacity: Cores,
    histories: PerFunction<RateHistory>,
}

impl FeatureExtractor {
    pub fn new(method: Method, pool: &Pool, thrift: Thrift) -> Self {
        Self { method, thrift, capacity: pool.cpu(), histories: PerFunction::default() }
    }

    /// Returns `None` for a function whose metrics are missing. `last` holds the direction of each agent's previous
    /// action.
    pub fn observe(
        &mut self,
        observations: &[Observation<'_>],
        last: &[[i8; 2]],
    ) -> Vec<Option<Features>> {
        let summarize = |(obs, last): (&Observation<'_>, &[i8; 2])| {
            let health = Health::of(obs, &obs.reading?);
            Some([last[0].into(), last[1].into(), health.preservation, health.utilization()])
        };
        let summaries = Vec::from_iter(observations.iter().zip(last).map(summarize));
        let totals: [f64; 4] =
            std::array::from_fn(|at| summaries.iter().flatten().map(|it| it[at]).sum());
        let peers = summaries.iter().flatten().count().saturating_sub(1).max(1) as f64;
        let used: Cores = observations.iter().filter_map(|it| Some(it.reading?.used)).sum();
        let pool =
            [2.0 * (used / self.capacity), stats::mean(observations.iter().filter_map(slowdown))];
        let mut summaries = summaries.into_iter();
        self.histories.map(observations, |history, obs| {
            let (summary, reading) = summaries.next().flatten().zip(obs.reading)?;
            let (mut all, mut advice) =
                (history.paper_features(obs, &reading).to_vec(), Advice::default());
            if self.method != Method::Ppo {
                all.extend(totals.iter().zip(summary).map(|(total, own)| (total - own) / peers));
            }
            if self.method == Method::Shared {
                history.rates.add(reading.rate);
                let features;
                (advice, features) = Advice::new(obs, &reading, &history.rates, self.thrift);
                let own = [obs.function.behind_gateway.into(), slowdown(obs).unwrap_or_default()];
                all.extend(features.into_iter().chain(pool).chain(own));
            }
            let inputs = all.iter().map(|it| it.clamp(-FEATURE_LIMIT, FEATURE_LIMIT) as f32);
            Some(Features { inputs: inputs.collect(), advice })
        })
    }
}

/// The logarithm of the measured runtime over the runtime with no contention. It is shrunk towards zero if there were
/// few runs.
fn slowdown(obs: &Observation<'_>) -> Option<f64> {
    let Reading { runtime, served, .. } = obs.reading?;
    let confidence = f64::from(served) / (f64::from(served) + 10.0);
    Some(confidence * (runtime? / obs.function.durations.mean()).max(0.1).ln())
}

impl RateHistory {
    /// The paper's seven features.
    fn paper_features(&mut self, obs: &Observation<'_>, reading: &Reading) -> [f64; 7] {
        let (health, rate) = (Health::of(obs, reading), reading.rate);
        let before = self.last_rate.replace(rate).unwrap_or(rate);
        [
            health.preservation,
            health.cpu,
            health.memory,
            ((rate + RATE_OFFSET) / (before + RATE_OFFSET)).ln(),
            obs.setting.cpu.0,
            obs.setting.memory / USUAL_MEMORY,
            f64::from(obs.setting.containers).ln_1p() / 2.0,
        ]
    }
}
