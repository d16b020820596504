//! Containers and shares from a queueing formula: the plain rival that learning must beat.

use tailfit_core::{Cores, Millis, Rps, stats};

use crate::control::Memories;
use crate::{Controller, Function, Setting, Sight};

const PERIOD: Millis = Millis::from_seconds(5.0);
/// The weight of the newest rate when it is above the estimate, and when it is below.
const GAINS: [f64; 2] = [0.6, 0.1];
/// Under this, about one request in ten minutes, no container is kept.
const LEAST_RATE: Rps = Rps(0.002);
const DURATION_POINTS: usize = 100;

/// It gives each function the fewest containers at which queueing makes few requests miss.
pub struct Queueing {
    missed_share: f64,
    rates: Memories<Rps>,
}

/// The chance that a request waits, where `load` of this many servers are busy on average.
pub fn erlang_c(servers: u32, load: f64) -> f64 {
    let blocked = (1..=servers)
        .fold(1.0, |blocked, count| load * blocked / (f64::from(count) + load * blocked));
    let utilization = (load / f64::from(servers)).min(1.0);
    blocked / (1.0 - utilization * (1.0 - blocked))
}

impl Queueing {
    /// Queueing may make this share of requests miss.
    pub fn new(missed_share: f64) -> Self {
        Self { missed_share, rates: Memories::default() }
    }
}

/// By Allen and Cunneen's approximation, among the requests that would be in time alone.
fn missed_share(function: &Function, containers: u32, load: f64) -> f64 {
    let durations = &function.durations;
    let burstiness = (1.0 + durations.variation().powi(2)) / 2.0;
    let mean_wait = durations.mean() * burstiness / (f64::from(containers) - load);
    let spare = durations.spread(DURATION_POINTS).map(|it| function.objective - it);
    let late = spare.filter(|it| *it >= Millis::ZERO).map(|it| (-(it / mean_wait)).exp());
    erlang_c(containers, load) * stats::mean(late)
}

impl Controller for Queueing {
    fn period(&self) -> Millis {
        PERIOD
    }

    fn decide(&mut self, sights: &[Sight<'_>]) -> Vec<Setting> {
        self.rates.map(sights, |rate, &Sight { function, setting, reading, .. }| {
            let Some(reading) = reading else { return setting };
            *rate += (reading.rate - *rate) * GAINS[usize::from(reading.rate < *rate)];
            if *rate < LEAST_RATE {
                return Setting::least(function);
            }
            // Requests that wait, or that run slowly, need containers too.
            let (load, most) = (function.busy_at(*rate), function.containers[1]);
            let fewest = load.max(reading.concurrency.min(2.0 * load)) as u32 + 1;
            let is_enough = |count: &u32| missed_share(function, *count, load) <= self.missed_share;
            let containers = (fewest..most).find(is_enough).unwrap_or(most);
            // A request up to a container's use costs nothing more.
            let used = Cores(load * function.cpu_fraction / f64::from(containers));
            Setting { containers, cpu: Cores::from_millicores(used.millicores()), ..setting }
        })
    }
}
