//! Plays a workload under one controller, and scores it.

use std::ops::Range;

use tailfit_core::{Cores, LoadProfile, MINUTE, Mebibytes, Millis, stats};

use crate::platform::{Platform, TIMEOUT, Totals};
use crate::{Controller, Pool, PoolError};

/// Controllers run this long at the first rates before scoring starts.
const WARM_UP: Millis = Millis::from_seconds(300.0);
const TIMELINE_POINTS: f64 = 240.0;

/// A time in which one function's metrics are missing.
#[derive(Clone, Debug)]
pub struct Blackout {
    /// The function's name.
    pub function: String,
    /// From the start of the workload.
    pub during: Range<Millis>,
}

/// How one function fared.
#[derive(Clone, Debug, PartialEq)]
pub struct FunctionScore {
    /// Its name.
    pub name: String,
    /// The requests that came.
    pub requests: usize,
    /// The share of them that were served within its objective, if there were any.
    pub attainment: Option<f64>,
    /// Infinite if over one in a hundred failed.
    pub p99: Option<Millis>,
    /// The mean over time of each container's request or use, whichever is more.
    pub cpu: Cores,
    /// The mean over time of its containers' limits.
    pub memory: Mebibytes,
}

/// How a controller did.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    /// In the pool's order.
    pub functions: Vec<FunctionScore>,
    /// The peak of the CPU requests of all containers together.
    pub peak_requested: Cores,
    /// The cost in each [`timeline_step`].
    pub timeline: Vec<Cores>,
}

impl Score {
    /// The mean over the functions that had requests.
    pub fn attainment(&self) -> f64 {
        stats::mean(self.functions.iter().filter_map(|it| it.attainment))
    }

    /// The mean cost of all functions together.
    pub fn cpu(&self) -> Cores {
        self.functions.iter().map(|it| it.cpu).sum()
    }

    /// The cost, with the cores that its misses are worth where this share of one function's requests is worth a core.
    pub fn loss(&self, thrift: f64) -> Cores {
        let missed: f64 = self.functions.iter().filter_map(|it| Some(1.0 - it.attainment?)).sum();
        self.cpu() + Cores(missed / thrift)
    }
}

/// The time between two points of a timeline. It is whole minutes, so that every controller's period divides it.
pub fn timeline_step(workload: &LoadProfile) -> Millis {
    MINUTE * (workload.end / MINUTE / TIMELINE_POINTS).ceil().max(1.0)
}

/// Replays `workload` under `controller`. The same seed gives every controller the same requests.
pub fn replay(
    pool: &Pool,
    workload: &LoadProfile,
    controller: &mut dyn Controller,
    blackouts: &[Blackout],
    seed: u64,
) -> Result<Score, PoolError> {
    pool.check()?;
    let mut platform = Platform::new(pool.clone(), workload.clone(), WARM_UP, seed);
    let mut run_until = |platform: &mut Platform, end: Millis| {
        while platform.now().nanos() < end.nanos() {
            platform.run(controller.period().min(end - platform.now()));
            let mut observations = platform.observations();
            for obs in &mut observations {
                let hides = |it: &Blackout| {
                    it.function == obs.function.name && it.during.contains(&platform.now())
                };
                obs.reading.take_if(|_| blackouts.iter().any(hides));
            }
            let desired = controller.decide(&observations);
            platform.set(&desired);
        }
    };
    let (step, mut timeline) = (timeline_step(workload), Vec::new());
    for index in 1..=(workload.end / step) as u32 {
        let before = platform.billed();
        run_until(&mut platform, step * index.into());
        timeline.push(Cores((platform.billed() - before) / step));
    }
    run_until(&mut platform, workload.end);
    let cost = |it: &Totals| {
        (Cores(it.core_time / workload.end), Mebibytes(it.memory_time / workload.end))
    };
    let costs: Vec<(Cores, Mebibytes)> = platform.totals().map(cost).collect();
    // Let the requests in flight finish or time out.
    run_until(&mut platform, workload.end + TIMEOUT);

    let peak_requested = platform.peak_requested;
    let all = pool.functions.iter().zip(platform.totals()).zip(costs);
    let functions = all.map(|((function, totals), (cpu, memory))| {
        let (requests, mut latencies) = (totals.arrived, totals.latencies.clone());
        let within = latencies.iter().filter(|it| **it <= function.objective.0).count();
        latencies.resize(requests, f64::INFINITY);
        let attainment = (requests > 0).then(|| within as f64 / requests as f64);
        let p99 = stats::quantile(&mut latencies, 0.99).map(Millis);
        FunctionScore { name: function.name.clone(), requests, attainment, p99, cpu, memory }
    });
    Ok(Score { functions: functions.collect(), peak_requested, timeline })
}
