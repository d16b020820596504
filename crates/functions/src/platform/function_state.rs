//! The simulator's state of one function: its queue, its containers and its counters.

use std::collections::VecDeque;

use tailfit_core::{Cores, Millis, Nanos, Rps, stats};

use super::arrivals::Arrivals;
use crate::{Function, Reading, Setting};

/// A request that has waited this long fails.
pub(crate) const TIMEOUT: Millis = Millis::from_seconds(60.0);

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub arrival: Nanos,
    /// Its duration with no contention for CPU.
    pub duration: Millis,
    /// See [`Arrivals::routing_draw`].
    pub routing_draw: f64,
}

impl Request {
    pub fn has_timed_out(&self, now: Nanos) -> bool {
        (now - self.arrival).millis() >= TIMEOUT
    }
}

/// Counters for the requests that arrived from time zero on.
#[derive(Clone, Default)]
pub(crate) struct Totals {
    pub arrived: usize,
    /// The latencies of served requests, in milliseconds.
    pub latencies: Vec<f64>,
    /// The requests that missed their objective only because of waiting or contention.
    pub made_late: u32,
    /// The CPU time that was used.
    pub used: Millis,
    /// Container time, times the larger of request and use.
    pub core_time: Millis,
    /// Container time, times the limit in mebibytes.
    pub memory_time: Millis,
}

/// Counters since the last reading.
#[derive(Default)]
pub(super) struct PeriodStats {
    arrived: u32,
    latencies: Vec<f64>,
    served: u32,
    runtime: Millis,
    pub served_by: u32,
    in_flight: Millis,
    pub used: Millis,
}

#[derive(Default)]
pub(super) struct FunctionState {
    pub arrivals: Arrivals,
    objective: Millis,
    pub setting: Setting,
    pub queue: VecDeque<Request>,
    /// In the order in which they became ready. Those that are starting are last.
    pub containers: Vec<usize>,
    /// A stack: the most recently used container is reused first, so that surplus containers stay idle and expire.
    pub idle: Vec<usize>,
    pub starting: usize,
    pub recent: PeriodStats,
    pub totals: Totals,
    in_flight: u32,
    updated: Nanos,
}

impl FunctionState {
    pub fn new(arrivals: Arrivals, function: &Function) -> Self {
        let setting = Setting::least(function);
        Self { arrivals, objective: function.objective, setting, ..Self::default() }
    }

    fn advance(&mut self, now: Nanos) {
        let passed = (now - std::mem::replace(&mut self.updated, now)).millis();
        self.recent.in_flight += passed * f64::from(self.in_flight);
    }

    pub fn admit(&mut self, request: Request) {
        self.expire(request.arrival);
        self.in_flight += 1;
        self.recent.arrived += 1;
        self.totals.arrived += usize::from(request.arrival.0 >= 0);
        self.queue.push_back(request);
    }

    fn expire(&mut self, now: Nanos) {
        self.advance(now);
        while self.queue.pop_front_if(|it| it.has_timed_out(now)).is_some() {
            self.fail(now);
        }
    }

    /// Counts a request that has timed out.
    pub fn fail(&mut self, now: Nanos) {
        self.advance(now);
        self.in_flight -= 1;
        self.recent.latencies.push(TIMEOUT.0);
        self.totals.made_late += 1;
    }

    pub fn finish(&mut self, request: Request, began: Nanos, now: Nanos) {
        self.advance(now);
        self.in_flight -= 1;
        let latency = (now - request.arrival).millis().0;
        self.recent.latencies.push(latency);
        self.recent.served += 1;
        self.totals.made_late +=
            u32::from(request.duration <= self.objective && latency > self.objective.0);
        self.recent.runtime += (now - began).millis();
        self.totals.latencies.extend((request.arrival.0 >= 0).then_some(latency));
    }

    /// Returns the metrics of the `period` that has just ended, and resets its counters.
    pub fn read(&mut self, period: Millis, now: Nanos) -> Reading {
        self.expire(now);
        let PeriodStats { arrived, mut latencies, served, runtime, served_by, in_flight, used } =
            std::mem::take(&mut self.recent);
        let waiting = self.queue.front().map(|it| (now - it.arrival).millis());
        let ended = stats::quantile(&mut latencies, 0.99).map(Millis);
        Reading {
            rate: Rps(f64::from(arrived) / period.seconds()),
            latency: ended.into_iter().chain(waiting).reduce(Millis::max),
            served,
            runtime: (served > 0).then(|| runtime / f64::from(served)),
            served_by,
            concurrency: in_flight / period,
            used: Cores(used / period),
        }
    }
}
