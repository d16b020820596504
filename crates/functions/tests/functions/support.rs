//! Invented functions, and a controller that changes nothing.

use tailfit_core::{Cores, LoadProfile, Mebibytes, Millis, Rps, Runtime};
use tailfit_functions::*;

/// Exponential, with this mean in milliseconds.
pub fn exponential(mean: f64) -> Durations {
    let shares = (-30..=30).map(|at| 1.0 / (1.0 + (-f64::from(at) / 3.0).exp()));
    Durations::through(&Vec::from_iter(shares.map(|it| (it, Millis(-mean * (1.0 - it).ln())))))
        .unwrap()
}

pub fn constant(time: f64) -> Durations {
    Durations::through(&[(0.5, Millis(time))]).unwrap()
}

/// Half of each run is CPU, and the objective is 1.5 times the p99.
pub fn function(name: &str, durations: Durations) -> Function {
    Function {
        name: name.into(),
        objective: durations.quantile(0.99) * 1.5,
        durations,
        cpu_fraction: 0.5,
        memory: Mebibytes(100.0),
        cold_start: Millis(500.0),
        containers: [0, 100],
        cpu: [CPU_STEP, Cores(1.0)],
        behind_gateway: true,
        priority: 0,
        runtime: Runtime::default(),
    }
}

pub fn pool(cores: f64, functions: impl Into<Vec<Function>>) -> Pool {
    Pool {
        nodes: 1,
        system_cpu: Cores::ZERO,
        node_cpu: Cores(cores),
        node_memory: Mebibytes(16_384.0),
        functions: functions.into(),
    }
}

/// Each row has a rate for each function, and lasts `seconds`.
pub fn workload(pool: &Pool, seconds: f64, rows: &[&[f64]]) -> LoadProfile {
    let time = |row: usize| Millis::from_seconds(seconds * row as f64);
    let row = |(at, rates): (usize, &&[f64])| (time(at), rates.iter().copied().map(Rps).collect());
    LoadProfile {
        columns: pool.functions.iter().map(|it| it.name.clone()).collect(),
        rows: rows.iter().enumerate().map(row).collect(),
        end: time(rows.len()),
    }
}

/// Containers and their request, for each function.
pub struct Fixed(pub Vec<(u32, f64)>);

impl Controller for Fixed {
    fn period(&self) -> Millis {
        Millis::from_seconds(5.0)
    }

    fn decide(&mut self, observations: &[Observation<'_>]) -> Vec<Setting> {
        let each = observations.iter().zip(&self.0);
        each.map(|(obs, &(containers, cpu))| Setting { containers, cpu: Cores(cpu), ..obs.setting })
            .collect()
    }
}

pub fn play(pool: &Pool, workload: &LoadProfile, mut controller: impl Controller) -> Score {
    replay(pool, workload, &mut controller, &[], 0).unwrap()
}

pub fn observation(function: &Function, containers: u32, reading: Reading) -> Observation<'_> {
    let setting = Setting { containers, ..Setting::least(function) };
    Observation { function, setting, containers, ready: containers, reading: Some(reading) }
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value / expected - 1.0).abs() <= share, "{value} is not {expected}");
}
