//! Poisson arrivals. The n-th request of a seed is the same whatever the allocation.

use tailfit_core::{Rps, hash};

use crate::compiled_app::{Code, Program};

pub(crate) struct Arrivals {
    seed: u64,
    count: u64,
    /// The running sum of the APIs' rates, in requests a nanosecond.
    thresholds: Vec<f64>,
    /// At `since`, how many mean gaps were left until the next arrival.
    gaps_left: f64,
    since: i64,
    pub next: i64,
}

impl Arrivals {
    pub fn new(seed: u64) -> Self {
        let seed = hash::derive(seed, "arrivals");
        let gaps_left = gap(hash::mix(seed, 0));
        Self { seed, count: 0, thresholds: Vec::new(), gaps_left, since: 0, next: i64::MAX }
    }

    fn rate(&self) -> f64 {
        self.thresholds.last().copied().unwrap_or(0.0)
    }

    pub fn set_rates(&mut self, now: i64, rates: impl Iterator<Item = Rps>) {
        self.gaps_left = (self.gaps_left - (now - self.since) as f64 * self.rate()).max(0.0);
        self.since = now;
        let running_sum = |sum: &mut f64, rate: Rps| {
            *sum += rate.0.max(0.0) / 1e9;
            Some(*sum)
        };
        self.thresholds = rates.scan(0.0, running_sum).collect();
        self.schedule();
    }

    fn schedule(&mut self) {
        let wait = if self.rate() > 0.0 { self.gaps_left / self.rate() } else { f64::INFINITY };
        self.next = self.since.saturating_add(wait as i64);
    }

    /// The request that arrives at `next`: its key and its API.
    pub fn take(&mut self) -> (u64, usize) {
        let key = hash::mix(self.seed, self.count);
        let api = pick(&self.thresholds, hash::mix(key, u64::MAX - 1));
        self.count += 1;
        self.since = self.next;
        self.gaps_left = gap(hash::mix(self.seed, self.count));
        self.schedule();
        (key, api)
    }
}

/// Which of its API's recorded requests a request replays.
pub(crate) fn program(code: &Code, api: usize, key: u64) -> Program {
    let api = &code.apis[api];
    api.programs[pick(&api.thresholds, hash::mix(key, u64::MAX - 2))]
}

fn gap(key: u64) -> f64 {
    -hash::unit(key).ln()
}

fn pick(thresholds: &[f64], random: u64) -> usize {
    let last = thresholds.len() - 1;
    let point = hash::unit(random) * thresholds[last];
    thresholds.partition_point(|threshold| *threshold < point).min(last)
}
