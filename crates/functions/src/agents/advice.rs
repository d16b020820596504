//! The shared policy's starting point: an estimate of a function's load, and the number of containers that a queueing
//! formula finds worth their cost. The policy learns an adjustment to that number.

use tailfit_core::Rps;

use super::method::{PERIOD, Thrift};
use crate::control::BRIEF_KEEP_ALIVE;
use crate::queueing_theory::{fewest_containers, missed_share, missed_when_cold};
use crate::{Function, Observation, Reading, Setting};

/// About one request a minute. It is added to rates before their ratio is taken.
pub(super) const RARE_RATE: Rps = Rps(0.02);
const FAST_GAIN: f64 = 0.3;
/// The decay of the steady rate's average, which then covers about four minutes.
const STEADY_DECAY: f64 = 0.98;
/// The peak rate halves in half an hour.
const PEAK_DECAY: f64 = 0.998;
/// The long mean is over about this many periods, which is four hours.
const LONG_MEAN_PERIODS: f64 = 2880.0;
/// The rate has changed if one period's count is this many standard deviations from the steady rate.
const COUNT_THRESHOLD: f64 = 3.5;
/// The same threshold for the fast mean.
const MEAN_THRESHOLD: f64 = 3.0;

/// One function's rate of requests over several lengths of time.
#[derive(Clone, Default)]
pub(super) struct RateEstimates {
    /// The mean since the rate last changed.
    steady: Rps,
    steady_for: f64,
    fast: Rps,
    peak: Rps,
    long: Rps,
    periods: f64,
    idle_for: f64,
}

impl RateEstimates {
    pub fn add(&mut self, rate: Rps) {
        self.periods = (self.periods + 1.0).min(LONG_MEAN_PERIODS);
        self.long += (rate - self.long) / self.periods;
        self.fast += (rate - self.fast) * FAST_GAIN.max(self.periods.recip());
        self.idle_for = if rate > Rps::ZERO { 0.0 } else { self.idle_for + 1.0 };
        // Counts are Poisson, so their variance is their mean.
        let noise = Rps((self.steady.0 * PERIOD.seconds() + 0.25).sqrt() / PERIOD.seconds());
        let fast_noise = noise * (FAST_GAIN / (2.0 - FAST_GAIN)).sqrt();
        if ((rate - self.steady) / noise).abs() > COUNT_THRESHOLD {
            (self.steady, self.fast, self.steady_for) = (rate, rate, 1.0);
        } else if ((self.fast - self.steady) / fast_noise).abs() > MEAN_THRESHOLD {
            (self.steady, self.steady_for) = (self.fast, FAST_GAIN.recip());
        } else {
            self.steady_for = self.steady_for * STEADY_DECAY + 1.0;
            self.steady += (rate - self.steady) / self.steady_for;
        }
        self.peak = (self.peak * PEAK_DECAY).max(self.steady);
    }

    /// Attainment counts a function's requests alike, so a busy period weighs more than a quiet one.
    fn weight(&self, rate: Rps) -> f64 {
        (rate + RARE_RATE) / (self.long + RARE_RATE)
    }
}

/// The queueing formula's recommendation for one function.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Advice {
    /// The requests that run at a time, on average.
    load: f64,
    pub containers: u32,
}

impl Advice {
    /// Also returns the policy's input features, which are scaled to mean the same for any function.
    pub fn new(
        obs: &Observation<'_>,
        reading: &Reading,
        rates: &RateEstimates,
        thrift: Thrift,
    ) -> (Self, [f64; 19]) {
        let Observation { function, containers: present, .. } = *obs;
        let rate = rates.steady.max(rates.long * 0.3);
        let (load, most) = (function.busy_at(rate), function.containers[1]);
        // The cost of these misses, in units of one container's cost.
        let worth =
            |missed: f64, rate: Rps| missed * rates.weight(rate) / (thrift.0 * function.cpu[0].0);
        let missed = |count: u32| missed_share(function, count, load);
        let mut count = fewest_containers(function, load, reading.concurrency).min(most);
        let mut around = [missed(count.saturating_sub(1)), missed(count), missed(count + 1)];
        while count < most && worth(around[1] - around[2], rate) > 1.0 {
            count += 1;
            around = [around[1], around[2], missed(count + 1)];
        }
        let ratio = |it: Rps| ((it + RARE_RATE) / (rate + RARE_RATE)).ln() / 2.0;
        let busy = load / function.capacity();
        let above = |it: f64| (it - busy) / (busy + 1.0).sqrt() / 2.0;
        let scaled = |worth: f64| (worth + 0.01).ln() / 3.0;
        let mean = function.durations.mean();
        let missed_at_peak = missed_share(function, count, function.busy_at(rates.peak));
        let features = [
            (thrift.0 / Thrift::USUAL.0).ln() / 2.0,
            ratio(reading.rate),
            ratio(rates.fast),
            ratio(rates.peak),
            ratio(rates.long),
            (rate / RARE_RATE).ln_1p() / 4.0,
            rates.idle_for.ln_1p() / 3.0,
            busy.ln_1p() / 2.0,
            above(count.into()),
            above(present.into()),
            above(reading.concurrency / function.capacity()),
            scaled(worth(around[0] - around[1], rate)),
            scaled(worth(around[1] - around[2], rate)),
            scaled(worth(missed_at_peak, rates.peak) / 20.0),
            scaled(worth(missed_when_cold(function), rate)),
            (function.objective / mean).ln() / 2.0,
            (function.cold_start / function.objective).ln() / 2.0,
            (mean / PERIOD).ln() / 4.0,
            function.cpu_fraction,
        ];
        (Self { load, containers: count }, features)
    }
}

/// An action of the shared policy: an adjustment to the advice.
#[derive(Clone, Copy, Debug)]
pub(super) struct Adjustment {
    /// In steps that grow with the load's standard deviation.
    containers: i8,
    on_demand: bool,
    /// Whether containers get more than the minimum CPU request.
    is_boosted: bool,
}

impl Adjustment {
    const STEPS: [i8; 6] = [-3, -1, 0, 1, 2, 4];
    pub const NONE: Self = Self { containers: 0, on_demand: true, is_boosted: false };
    pub const COUNT: usize = 4 * Self::STEPS.len();

    /// The action for this index of the actor's outputs.
    pub fn from_index(action: usize) -> Self {
        let containers = Self::STEPS[action / 4];
        Self { containers, on_demand: action & 1 != 0, is_boosted: action & 2 != 0 }
    }

    /// The sign of the change in containers, and of the change in their size.
    pub fn direction(self) -> [i8; 2] {
        [self.containers.signum(), self.is_boosted.into()]
    }

    pub fn apply(self, advice: Advice, function: &Function, present: Setting) -> Setting {
        let deviation = advice.load.sqrt() / function.capacity();
        let step = f64::from(self.containers) * (deviation / 3.0).max(1.0);
        let containers = (f64::from(advice.containers) + step).round() as u32;
        let boosted = (function.cpu[0] * 2.0).max(function.use_of_one(advice.load, containers));
        let cpu = if self.is_boosted { boosted } else { function.cpu[0] };
        let (on_demand, keep_alive) = (self.on_demand, BRIEF_KEEP_ALIVE);
        Setting { containers, on_demand, ceiling: None, keep_alive, cpu, ..present }
    }
}
