//! GRAF's sample collector, on the twin.

mod bounds;

use std::f64::consts::SQRT_2;

use rand::RngExt;
use rayon::prelude::*;
use tailfit_core::scoring::{Outcome, TIME_OUT};
use tailfit_core::{
    Allocation, Cores, Millis, Objective, ObjectiveError, Pods, Rps, Sample, Samples, Scope, hash,
    stats,
};
use tailfit_learn::{Random, random};
use tailfit_twin::LoadTest;

use crate::system::{between, time_for};
use crate::{Limits, System};
use tailfit_core::progress::{Progress, during};

/// A sample stops after this many CPU bursts, but lasts at least [`SHORTEST_SAMPLE`].
const SAMPLE_BUDGET: f64 = 1.5e6;
const SHORTEST_SAMPLE: Millis = Millis::from_seconds(20.0);
/// With many services, independent draws almost never give all of them much CPU, or all of them little, as
/// plans do. So each sample raises its draws to one exponent, from 1 / MOST_SKEW to sqrt(MOST_SKEW).
const MOST_SKEW: f64 = 6.0;
/// The share of draws that use more and smaller pods than needed, and the largest factor for that.
const SPLIT_SHARE: f64 = 0.3;
const MOST_SPLIT: f64 = 4.0;
/// In a space with ample draws, this share of the samples has them. In such a sample, each service has the
/// next chance of up to [`MOST_AMPLE`] times its upper bound.
const AMPLE_SAMPLES: f64 = 0.4;
const AMPLE_SERVICES: f64 = 0.75;
const MOST_AMPLE: f64 = 3.0;

/// How long each sample lasts, as a multiple of the requests that its percentile needs.
#[derive(Clone, Copy, Debug)]
pub struct Precision(f64);

impl Precision {
    /// For training, which gains more from many samples than from exact ones.
    pub const ROUGH: Self = Self(60.0);
    /// For samples that a model may be judged on.
    pub const FINE: Self = Self(200.0);
}

/// The loads and allocations from which samples are drawn.
pub struct Space<'a> {
    system: &'a System,
    objective: Objective,
    scope: Scope,
    /// The lightest and the heaviest load, a factor of two apart.
    pub rates: [Rps; 2],
    /// For each service under our control, at each of those loads, the least and the most CPU.
    pub bounds: Vec<Option<[[Cores; 2]; 2]>>,
    has_ample_draws: bool,
}

impl<'a> Space<'a> {
    /// Narrows the space to what matters for `objective` at loads around `rate`.
    pub fn around(
        system: &'a System,
        objective: &Objective,
        rate: Rps,
        progress: &dyn Progress,
    ) -> Result<Self, ObjectiveError> {
        let scope = objective.target.scope(&system.app)?;
        let rates = [rate / SQRT_2, rate * SQRT_2];
        // One seed for all, so that training and test samples come from the same space.
        let seed = hash::derive(0, "bounds");
        let find = |(service, limits): (usize, &Option<Limits>)| {
            let bounds = limits.map(|limits| {
                rates.map(|rate| bounds::find(system, service, &limits, objective, rate, seed))
            });
            progress.step();
            bounds
        };
        let bounds = during(progress, "Finding each service's bounds", system.limits.len(), || {
            system.limits.par_iter().enumerate().map(find).collect()
        });
        Ok(Self {
            system,
            objective: objective.clone(),
            scope,
            rates,
            bounds,
            has_ample_draws: false,
        })
    }

    /// Also draws past the upper bounds. A search never goes there, but most pods run there, so a model
    /// that is to judge them must have seen it.
    pub fn with_ample_draws(self) -> Self {
        Self { has_ample_draws: true, ..self }
    }

    /// The highest rate at which a sample of the shortest length fits its budget.
    pub fn highest_affordable_rate(system: &System) -> Rps {
        Rps(system.affordable(SAMPLE_BUDGET, Rps(1.0)) / SHORTEST_SAMPLE)
    }

    /// How many rough samples fit a budget of bursts.
    pub fn affordable_samples(&self, bursts: f64) -> usize {
        let rate = self.rates[0] * SQRT_2;
        (self.system.affordable(bursts, rate) / self.duration(rate, Precision::ROUGH)) as usize
    }

    fn duration(&self, rate: Rps, precision: Precision) -> Millis {
        let needed = self.objective.target.percentile.requests_needed() as f64;
        let for_one = time_for(needed, self.system.rate_in(&self.scope, rate));
        let affordable = self.system.affordable(SAMPLE_BUDGET, rate);
        (for_one * precision.0).min(affordable).max(SHORTEST_SAMPLE).max(for_one)
    }

    /// Draws `count` samples between the bounds, and only then measures them.
    pub fn collect(
        &self,
        count: usize,
        precision: Precision,
        seed: u64,
        progress: &dyn Progress,
    ) -> Samples {
        let seed = hash::derive(seed, "samples");
        self.collect_from(count, precision, seed, progress, |random| self.draw(random))
    }

    /// The same for loads and allocations that `draw` chooses.
    pub(crate) fn collect_from(
        &self,
        count: usize,
        precision: Precision,
        seed: u64,
        progress: &dyn Progress,
        draw: impl Fn(&mut Random) -> (Rps, Allocation) + Sync,
    ) -> Samples {
        let sample = |index: usize| {
            let seed = hash::mix(seed, index as u64);
            let (rate, allocation) = draw(&mut random(seed));
            let sample = self.measure(rate, &allocation, precision, seed);
            progress.step();
            sample
        };
        Samples {
            services: self.services(),
            live: false,
            percentile: Some(self.objective.target.percentile),
            api: self.objective.target.api.clone(),
            rows: during(progress, "Sampling the twin", count, || {
                (0..count).into_par_iter().map(sample).collect()
            }),
        }
    }

    /// The services that are sampled.
    pub fn services(&self) -> Vec<String> {
        let services = self.system.app.services.iter().zip(&self.bounds);
        services.filter(|(_, bounds)| bounds.is_some()).map(|(it, _)| it.name.clone()).collect()
    }

    /// Loads and allocations to measure on a real cluster. Asking for more only adds draws at the end.
    pub fn draws(&self, count: usize, seed: u64) -> impl Iterator<Item = (Rps, Allocation)> {
        let seed = hash::derive(seed, "live samples");
        (0..count as u64).map(move |index| self.draw(&mut random(hash::mix(seed, index))))
    }

    /// The load a share `along` of the way through the range.
    pub(crate) fn rate_at(&self, along: f64) -> Rps {
        self.rates[0] + (self.rates[1] - self.rates[0]) * along
    }

    fn draw(&self, random: &mut Random) -> (Rps, Allocation) {
        let along: f64 = random.random();
        let rate = self.rate_at(along);
        let skew = MOST_SKEW.powf(random.random_range(-1.0..0.5));
        let is_ample = self.has_ample_draws && random.random_bool(AMPLE_SAMPLES);
        let allocation = self.system.allocate(|id, limits| {
            let [light, heavy] = self.bounds[id].unwrap_or_default();
            let range = [0, 1].map(|end| light[end] + (heavy[end] - light[end]) * along);
            if is_ample && random.random_bool(AMPLE_SERVICES) {
                let total = range[1] * MOST_AMPLE.powf(random.random());
                return limits.round_up(total.min(self.system.ample_cpu(id, rate, limits)));
            }
            let position = random.random::<f64>().powf(skew);
            draw_pods(limits, between(self.system.load(id, rate), range, position), random)
        });
        (rate, allocation)
    }

    fn measure(
        &self,
        rate: Rps,
        allocation: &Allocation,
        precision: Precision,
        seed: u64,
    ) -> Sample {
        let outcomes = LoadTest { rate, duration: self.duration(rate, precision), seed }
            .run(&self.system.compiled_app, &self.system.with_ceilings(allocation));
        let in_scope = outcomes.iter().filter(|outcome| self.scope.0[outcome.api]);
        let mut latencies: Vec<f64> = in_scope.map(Outcome::millis).collect();
        let latency = stats::quantile(&mut latencies, self.objective.target.percentile.fraction());
        Sample {
            latency: latency.map_or(TIME_OUT, Millis).min(TIME_OUT).max(Millis(0.001)),
            run: None,
            cpu_per_call: Vec::new(),
            services: self.system.loads(allocation, rate).into_iter().flatten().collect(),
        }
    }
}

/// Mostly the fewest pods that hold `total`, as plans have; sometimes more and smaller ones.
fn draw_pods(limits: &Limits, total: Cores, random: &mut Random) -> Pods {
    let fewest = limits.round_up(total).replicas;
    let split =
        if random.random_bool(SPLIT_SHARE) { MOST_SPLIT.powf(random.random()) } else { 1.0 };
    let most = ((total / limits.min_cpu) as u32).min(limits.max_replicas).max(fewest);
    let replicas = ((f64::from(fewest) * split).round() as u32).min(most);
    Pods::guaranteed(replicas, limits.size(total / f64::from(replicas)))
}
