//! Where the shared policy learns: ever new pools, made by varying the given functions, with a
//! reward that is what a replay scores.

use std::ops::RangeInclusive;

use tailfit_core::{LoadProfile, Millis, Rps, hash, stats};

use super::advice::{Advice, Departure, RARE};
use super::features::Senses;
use super::method::{Method, PERIOD, Thrift};
use crate::platform::Platform;
use crate::ppo::{Ending, Environment};
use crate::{Function, Pool, USUAL_HEADROOM};

const TENANTS: usize = 5;
/// A faster function is slowed down to this, which keeps as many containers busy with fewer events.
const FASTEST: Rps = Rps(8.0);
/// And no function keeps more than this many busy.
const MOST_BUSY: f64 = 60.0;
/// The share of an agent's reward that is the mean of all agents' rewards.
const TEAM_SHARE: f64 = 0.5;
/// The most that one period costs an agent, so that a rare disaster does not swamp an update.
const WORST_LOSS: f64 = 30.0;

struct Dice(u64);

impl Dice {
    fn share(&mut self) -> f64 {
        self.0 = hash::mix(self.0, 0);
        hash::unit(self.0)
    }

    /// Evenly on a logarithmic scale.
    fn within(&mut self, range: RangeInclusive<f64>) -> f64 {
        range.start() * (range.end() / range.start()).powf(self.share())
    }

    fn among<'a, T>(&mut self, all: &'a [T]) -> &'a T {
        &all[(self.share() * all.len() as f64) as usize]
    }
}

/// A function of the given pool, and its rates alone.
pub(super) type Specimen = (Function, LoadProfile);

/// One of `specimens` as it is, or else with another's rates and with other figures.
fn varied(specimens: &[Specimen], dice: &mut Dice) -> Specimen {
    let (mut function, mut rates) = dice.among(specimens).clone();
    let mut stretch = 1.0;
    if dice.share() < 0.75 {
        rates = dice.among(specimens).1.clone();
        rates.scale(dice.within(0.03..=6.0));
        stretch = dice.within(0.1..=4.0);
        function.objective = function.durations.quantile(0.99) * stretch * dice.within(1.2..=4.0);
        function.cpu_fraction = dice.within(0.3..=1.2).min(1.0);
        function.cold_start = Millis(dice.within(150.0..=5000.0));
    }
    let slowing = (rates.mean(Millis::ZERO, rates.end) / FASTEST).max(1.0);
    function.durations = function.durations.stretched(stretch * slowing);
    (function.objective, function.cold_start) =
        (function.objective * slowing, function.cold_start * slowing);
    rates.scale(slowing.recip());
    rates.scale((MOST_BUSY / function.busy_at(rates.peak())).min(1.0));
    (function, rates)
}

/// An episode in one such pool.
pub(super) struct Practice<'a> {
    specimens: &'a [Specimen],
    dice: Dice,
    platform: Platform,
    end: Millis,
    senses: Senses,
    /// The requests that each function has in a period, over the whole workload.
    usual_requests: Vec<f64>,
    /// What each has lost so far, in cores for a period.
    lost: Vec<f64>,
    advice: Vec<Advice>,
    observations: Vec<Vec<f32>>,
}

impl<'a> Practice<'a> {
    /// There must be a specimen, and all must have the same rows.
    pub fn new(specimens: &'a [Specimen], seed: u64) -> Self {
        let mut dice = Dice(seed);
        let has_gateway = dice.share() < 0.7;
        let (mut functions, rates): (Vec<Function>, Vec<LoadProfile>) =
            (0..TENANTS).map(|_| varied(specimens, &mut dice)).unzip();
        for (number, function) in functions.iter_mut().enumerate() {
            function.name = number.to_string();
            function.behind_gateway = has_gateway;
            function.containers = [(!has_gateway).into(), function.containers[1].max(1000)];
        }
        let (length, whole) = (Millis::from_seconds(dice.within(1200.0..=4800.0)), rates[0].end);
        let from = (whole - length).max(Millis::ZERO) * dice.share();
        let row = |(at, (start, _)): (usize, &(Millis, _))| {
            (*start, rates.iter().map(|it| it.rows[at].1[0]).collect())
        };
        let columns = functions.iter().map(|it| it.name.clone()).collect();
        let workload = LoadProfile {
            columns,
            rows: rates[0].rows.iter().enumerate().map(row).collect(),
            end: whole,
        };
        let workload = workload.part(from, from + length);
        let (nodes, node_cpu, node_memory) = Default::default();
        let pool = Pool { nodes, node_cpu, node_memory, functions };
        let pool = pool.sized_for(&workload, USUAL_HEADROOM * dice.within(1.0..=2.0));
        let usual_requests =
            |it: &LoadProfile| (it.mean(Millis::ZERO, whole) + RARE).0 * PERIOD.seconds();
        let mut practice = Self {
            specimens,
            senses: Senses::new(Method::Shared, &pool, Thrift(dice.within(Thrift::RANGE))),
            end: workload.end.min(whole),
            platform: Platform::new(pool, workload, PERIOD, dice.0),
            dice,
            usual_requests: rates.iter().map(usual_requests).collect(),
            lost: vec![0.0; TENANTS],
            advice: Vec::new(),
            observations: Vec::new(),
        };
        practice.advance(&[[0; 2]; TENANTS]);
        practice
    }

    fn advance(&mut self, last: &[[i8; 2]]) {
        self.platform.run(PERIOD);
        let seen = self.senses.observe(&self.platform.sights(), last).into_iter().flatten();
        (self.observations, self.advice) = seen.map(|it| (it.inputs, it.advice)).unzip();
    }
}

impl Environment for Practice<'_> {
    fn observations(&self) -> &[Vec<f32>] {
        &self.observations
    }

    /// What no action could change is left out: the CPU that runs use, and runs that are late alone.
    fn step(&mut self, actions: &[usize]) -> (Vec<f32>, Option<Ending>) {
        let departures = actions.iter().map(|it| Departure::number(*it));
        let sights = self.platform.sights();
        let wishes = sights.iter().zip(&self.advice).zip(departures.clone());
        let wishes: Vec<_> = wishes
            .map(|((sight, advice), it)| it.from(*advice, sight.function, sight.setting))
            .collect();
        self.platform.set(&wishes);
        self.advance(&Vec::from_iter(departures.map(Departure::direction)));
        let thrift = self.senses.thrift.0;
        let all = self.platform.totals().zip(&self.usual_requests).zip(&mut self.lost);
        let own = all.map(|((totals, usual), lost)| {
            let now = (totals.core_time - totals.used) / PERIOD
                + f64::from(totals.made_late) / usual / thrift;
            (std::mem::replace(lost, now) - now).max(-WORST_LOSS)
        });
        let own: Vec<f64> = own.collect();
        let team = stats::mean(own.iter().copied());
        let rewards = own.iter().map(|own| (own + (team - own) * TEAM_SHARE) as f32 / 4.0);
        (rewards.collect(), (self.platform.now() >= self.end).then_some(Ending::Truncated))
    }

    fn reset(&mut self) {
        *self = Self::new(self.specimens, hash::mix(self.dice.0, 1));
    }
}
