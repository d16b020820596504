//! Containers and shares from a queueing formula: the plain rival that learning must beat.

use tailfit_core::{Millis, Rps};

use crate::control::{BRIEF_KEEP_ALIVE, PerFunction};
use crate::queueing_theory::{fewest_containers, missed_share};
use crate::{Controller, Observation, Setting};

const PERIOD: Millis = Millis::from_seconds(5.0);
/// The weight of the newest rate in the moving average. The estimate rises quickly and falls slowly.
const RISING_GAIN: f64 = 0.6;
const FALLING_GAIN: f64 = 0.1;
/// Under this, about one request in ten minutes, no container is kept.
const LEAST_RATE: Rps = Rps(0.002);

/// The choices that the formula does not make.
#[derive(Clone, Copy, Debug, Default)]
pub struct QueueingSettings {
    /// Whether a container requests its mean CPU use, instead of the minimum.
    pub shares_by_use: bool,
    /// Whether a request that finds all containers busy starts another.
    pub on_demand: bool,
    /// Whether an idle function keeps a container.
    pub keeps_one: bool,
}

/// It gives each function the fewest containers at which queueing makes few requests miss.
pub struct Queueing {
    missed_share: f64,
    settings: QueueingSettings,
    rates: PerFunction<Rps>,
}

impl Queueing {
    /// Queueing may make this share of requests miss.
    pub fn new(missed_share: f64, settings: QueueingSettings) -> Self {
        Self { missed_share, settings, rates: PerFunction::default() }
    }
}

impl Controller for Queueing {
    fn period(&self) -> Millis {
        PERIOD
    }

    fn decide(&mut self, observations: &[Observation<'_>]) -> Vec<Setting> {
        let QueueingSettings { shares_by_use, on_demand, keeps_one } = self.settings;
        self.rates.map(observations, |rate, &Observation { function, setting, reading, .. }| {
            let Some(reading) = reading else { return setting };
            let gain = if reading.rate < *rate { FALLING_GAIN } else { RISING_GAIN };
            *rate += (reading.rate - *rate) * gain;
            if *rate < LEAST_RATE && !keeps_one {
                return Setting::least(function);
            }
            let (load, most) = (function.busy_at(*rate), function.containers[1]);
            let fewest = fewest_containers(function, load, reading.concurrency);
            let is_enough = |count: &u32| missed_share(function, *count, load) <= self.missed_share;
            let containers = (fewest..most).find(is_enough).unwrap_or(most);
            let cpu =
                if shares_by_use { function.use_of_one(load, containers) } else { function.cpu[0] };
            Setting { containers, cpu, on_demand, keep_alive: BRIEF_KEEP_ALIVE, ..setting }
        })
    }
}
