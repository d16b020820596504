//! Times a solver step, a prediction and its gradient, and describes it for PyTorch to repeat.

use std::fs;
use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use tailfit_core::{Millis, ServiceLoad};
use tailfit_services::model::{Method, Model};
use tailfit_services::solver::{Constraint, solve};

use crate::apps::Data;
use crate::store::Store;

const ROUNDS: usize = 12;

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let bench = data.boutique()?;
    let (system, objective) = (&bench.system, &bench.objective);
    let graf = store.file("model for timing", || {
        Ok(bench.train(Method::Graf, Some(2000), &bench.samples(store, 400, 0)?)?.to_bytes()?)
    })?;
    let mut networks = Vec::new();
    for file in [bench.model_file(store, objective, bench.rate)?, graf] {
        let mut model = Model::from_bytes(&fs::read(&file)?)?;
        let mut solved = || {
            let constraint = Constraint { model: &mut model, latency: objective.limit * 0.8 };
            solve(system, bench.rate, &mut [constraint], objective.limit / 2.0)
        };
        let solve_ms = least_time(5, || drop(black_box(solved())));
        let loads = system.loads(&solved(), bench.rate);
        let mut slopes = Vec::new();
        let step_ms = least_time(2000, || {
            black_box(model.predict(black_box(&loads)));
            model.slopes(&mut slopes);
        });
        let columns = |load: &ServiceLoad| [load.rps.0, load.replicas, load.cpu.0];
        networks.push(json!({
            "file": file,
            "loads": loads.iter().flatten().map(columns).collect::<Vec<_>>(),
            "latency_ms": model.predict(&loads),
            "cpu_slopes": slopes.iter().map(|slope| slope.cpu).collect::<Vec<_>>(),
            "step_ms": step_ms,
            "solve_ms": solve_ms,
        }));
    }
    println!("{}", json!(networks));
    Ok(())
}

/// The time of one call, in the fastest of several rounds of `calls`.
pub fn least_time(calls: u32, mut call: impl FnMut()) -> Millis {
    let round = |_| {
        let started = Instant::now();
        (0..calls).for_each(|_| call());
        Millis::from_seconds((started.elapsed() / calls).as_secs_f64())
    };
    (0..ROUNDS).map(round).fold(Millis(f64::INFINITY), Millis::min)
}
