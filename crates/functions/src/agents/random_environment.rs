//! The environment of the shared policy. Each episode has a new random pool, made by varying the given functions. The
//! reward is the cost and the misses that a replay scores.

use std::ops::RangeInclusive;

use tailfit_core::{Cores, LoadProfile, Millis, Rps, hash, stats};

use super::advice::{Adjustment, Advice, RARE_RATE};
use super::features::FeatureExtractor;
use super::method::{Method, PERIOD, Thrift};
use crate::platform::Platform;
use crate::ppo::{Ending, Environment};
use crate::{Function, Pool, Rationing, USUAL_HEADROOM};

const FUNCTIONS: usize = 5;
/// A function with a higher rate gets this rate and longer runs. That keeps as many containers busy, with fewer events
/// to simulate.
const MAX_RATE: Rps = Rps(8.0);
/// Rates are scaled down until no function keeps more than this many containers busy.
const MOST_BUSY: f64 = 60.0;
/// The share of an agent's reward that is the mean of all agents' rewards.
const TEAM_SHARE: f64 = 0.5;
/// Caps an agent's loss in one period, so that a rare outlier does not dominate an update.
const MAX_LOSS: f64 = 30.0;

/// The share of episodes in which the pool is short, and its size then, as a multiple of the peak demand.
const SHORT_SHARE: f64 = 0.3;
const SHORT_HEADROOM: RangeInclusive<f64> = 0.6..=1.0;
/// The share of varied functions whose containers serve several requests at once.
const CONCURRENT_SHARE: f64 = 0.2;

struct Rng(u64);

impl Rng {
    fn uniform(&mut self) -> f64 {
        self.0 = hash::mix(self.0, 0);
        hash::unit(self.0)
    }

    fn log_uniform(&mut self, range: RangeInclusive<f64>) -> f64 {
        range.start() * (range.end() / range.start()).powf(self.uniform())
    }

    fn choose<'a, T>(&mut self, all: &'a [T]) -> &'a T {
        &all[(self.uniform() * all.len() as f64) as usize]
    }
}

/// A function of the given pool, with its own request rates.
pub(super) type Template = (Function, LoadProfile);

/// A random template. Three times in four, it gets random rates, durations, objective and cold start.
fn random_variant(templates: &[Template], rng: &mut Rng) -> Template {
    let (mut function, mut rates) = rng.choose(templates).clone();
    let mut stretch = 1.0;
    if rng.uniform() < 0.75 {
        rates = rng.choose(templates).1.clone();
        rates.scale(rng.log_uniform(0.03..=6.0));
        stretch = rng.log_uniform(0.1..=4.0);
        function.objective =
            function.durations.quantile(0.99) * stretch * rng.log_uniform(1.2..=4.0);
        function.cpu_fraction = rng.log_uniform(0.3..=1.2).min(1.0);
        function.cold_start = Millis(rng.log_uniform(150.0..=5000.0));
        if rng.uniform() < CONCURRENT_SHARE {
            function.runtime.slots = Some(rng.log_uniform(2.0..=32.0) as u32);
            function.runtime.cores = *rng.choose(&[Some(1), Some(2), None]);
        }
    }
    let slowdown = (rates.mean(Millis::ZERO, rates.end) / MAX_RATE).max(1.0);
    function.durations = function.durations.stretched(stretch * slowdown);
    (function.objective, function.cold_start) =
        (function.objective * slowdown, function.cold_start * slowdown);
    rates.scale(slowdown.recip());
    rates.scale((MOST_BUSY / function.busy_at(rates.peak())).min(1.0));
    (function, rates)
}

/// An episode in one random pool.
pub(super) struct RandomEnvironment<'a> {
    templates: &'a [Template],
    rng: Rng,
    platform: Platform,
    end: Millis,
    extractor: FeatureExtractor,
    rationing: Rationing,
    /// Each function's mean number of requests in a period.
    usual_requests: Vec<f64>,
    /// Each function's cumulative loss, in cores times periods.
    lost: Vec<f64>,
    advice: Vec<Advice>,
    observations: Vec<Vec<f32>>,
}

impl<'a> RandomEnvironment<'a> {
    /// There must be at least one template, and all must have rows at the same times.
    pub fn new(templates: &'a [Template], seed: u64) -> Self {
        let mut rng = Rng(seed);
        let has_gateway = rng.uniform() < 0.7;
        let (mut functions, rates): (Vec<Function>, Vec<LoadProfile>) =
            (0..FUNCTIONS).map(|_| random_variant(templates, &mut rng)).unzip();
        for (number, function) in functions.iter_mut().enumerate() {
            function.name = number.to_string();
            function.behind_gateway = has_gateway;
            function.containers = [(!has_gateway).into(), function.containers[1].max(1000)];
        }
        let (length, whole) =
            (Millis::from_seconds(rng.log_uniform(1200.0..=4800.0)), rates[0].end);
        let from = (whole - length).max(Millis::ZERO) * rng.uniform();
        let row = |(at, (start, _)): (usize, &(Millis, _))| {
            (*start, rates.iter().map(|it| it.rows[at].1[0]).collect())
        };
        let columns = functions.iter().map(|it| it.name.clone()).collect();
        let rows = rates[0].rows.iter().enumerate().map(row).collect();
        let workload = LoadProfile { columns, rows, end: whole }.part(from, from + length);
        let (nodes, node_cpu, node_memory) = Default::default();
        let pool =
            Pool { nodes, node_cpu, node_memory, system_cpu: Pool::USUAL_SYSTEM_CPU, functions };
        let is_short = rng.uniform() < SHORT_SHARE;
        let headroom =
            if is_short { SHORT_HEADROOM } else { USUAL_HEADROOM..=2.0 * USUAL_HEADROOM };
        let pool = pool.sized_for(&workload, rng.log_uniform(headroom));
        // A short pool must still hold one container of each function.
        let least: Cores = pool.functions.iter().map(|it| it.cpu[0]).sum();
        let pool = Pool { node_cpu: pool.node_cpu.max(least), ..pool };
        let usual_requests =
            |it: &LoadProfile| (it.mean(Millis::ZERO, whole) + RARE_RATE).0 * PERIOD.seconds();
        let thrift = Thrift(rng.log_uniform(Thrift::RANGE));
        let mut environment = Self {
            templates,
            extractor: FeatureExtractor::new(Method::Shared, &pool, thrift),
            rationing: Rationing::new(&pool),
            end: workload.end.min(whole),
            platform: Platform::new(pool, workload, PERIOD, rng.0),
            rng,
            usual_requests: rates.iter().map(usual_requests).collect(),
            lost: vec![0.0; FUNCTIONS],
            advice: Vec::new(),
            observations: Vec::new(),
        };
        environment.advance(&[[0; 2]; FUNCTIONS]);
        environment
    }

    fn advance(&mut self, last: &[[i8; 2]]) {
        self.platform.run(PERIOD);
        let features =
            self.extractor.observe(&self.platform.observations(), last).into_iter().flatten();
        (self.observations, self.advice) = features.map(|it| (it.inputs, it.advice)).unzip();
    }
}

impl Environment for RandomEnvironment<'_> {
    fn observations(&self) -> &[Vec<f32>] {
        &self.observations
    }

    /// The reward leaves out what no action could change: the CPU that runs use, and runs that would be late even with
    /// no wait.
    fn step(&mut self, actions: &[usize]) -> (Vec<f32>, Option<Ending>) {
        let adjustments = actions.iter().map(|it| Adjustment::from_index(*it));
        let observations = self.platform.observations();
        let desired = observations.iter().zip(&self.advice).zip(adjustments.clone());
        let desired =
            desired.map(|((obs, advice), it)| it.apply(*advice, obs.function, obs.setting));
        let desired = self.rationing.apply(&observations, Vec::from_iter(desired));
        self.platform.set(&desired);
        self.advance(&Vec::from_iter(adjustments.map(Adjustment::direction)));
        let thrift = self.extractor.thrift.0;
        let all = self.platform.totals().zip(&self.usual_requests).zip(&mut self.lost);
        let own = all.map(|((totals, usual), lost)| {
            let now = (totals.core_time - totals.used) / PERIOD
                + f64::from(totals.made_late) / usual / thrift;
            (std::mem::replace(lost, now) - now).max(-MAX_LOSS)
        });
        let own: Vec<f64> = own.collect();
        let team = stats::mean(own.iter().copied());
        let rewards = own.iter().map(|own| (own + (team - own) * TEAM_SHARE) as f32 / 4.0);
        (rewards.collect(), (self.platform.now() >= self.end).then_some(Ending::Truncated))
    }

    fn reset(&mut self) {
        *self = Self::new(self.templates, hash::mix(self.rng.0, 1));
    }
}
