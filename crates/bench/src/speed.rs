//! Times the twin and a training step, and describes them for a peer to repeat.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use tailfit_core::scoring::Outcome;
use tailfit_core::{
    Allocation, Api, App, Cores, Millis, Pods, Rps, Service, Step, Visit, hash, stats,
};
use tailfit_services::model::Method;
use tailfit_twin::{CompiledApp, LoadTest};

use crate::apps::Data;
use crate::solver::least_time;
use crate::store::Store;

/// A chain of queues: the servers of each, and its mean service time in milliseconds.
const QUEUES: [(u32, f64); 5] = [(1, 1.0), (2, 2.5), (1, 1.4), (4, 5.0), (1, 0.6)];
const RATE: Rps = Rps(500.0);
/// Two lengths of training, whose difference leaves out the cost of setting up.
const LONG_STEPS: usize = 49;
const SHORT_STEPS: usize = 9;

pub fn twin() -> Result<()> {
    let request = |index: u64| {
        let visit = |callee: Option<Visit>, (service, (_, mean)): (usize, &(u32, f64))| {
            let draw = hash::unit(hash::mix(hash::mix(0, index), service as u64));
            let mut steps = vec![Step::cpu(Millis(-mean * draw.ln()))];
            steps.extend(callee.map(|callee| Step::call(Millis::ZERO, callee)));
            Some(Visit::new(service, "serve", steps))
        };
        QUEUES.iter().enumerate().rev().fold(None, visit)
    };
    let services = (0..QUEUES.len()).map(|index| Service::named(format!("queue{index}"))).collect();
    let apis = vec![Api::uniform("all", 1.0, (0..20_000).filter_map(request).collect())];
    let app = App::new(services, apis);
    let pods =
        QUEUES.iter().map(|(servers, _)| Some(Pods::guaranteed(1, Cores((*servers).into()))));
    let (compiled_app, allocation) = (CompiledApp::new(&app), Allocation(pods.collect()));

    let started = Instant::now();
    let outcomes = LoadTest { rate: RATE, duration: Millis::from_seconds(4000.0), seed: 0 }
        .run(&compiled_app, &allocation);
    let per_second = outcomes.len() as f64 / started.elapsed().as_secs_f64();
    let mean_ms = stats::mean(outcomes.iter().map(Outcome::millis));
    let result = json!({ "queues": QUEUES, "rps": RATE, "requests_per_second": per_second, "mean_ms": mean_ms });
    println!("{result}");
    Ok(())
}

pub fn training_step(data: &Data, store: &Store) -> Result<()> {
    let bench = data.boutique()?;
    let samples = bench.samples(store, 400, 0)?;
    let train = |steps| bench.train(Method::Graf, Some(steps), &samples);
    let file = store.file("model for timing its training", || Ok(train(1)?.to_bytes()?))?;
    let [long, short] = [LONG_STEPS, SHORT_STEPS].map(|steps| least_time(1, || drop(train(steps))));
    let step_ms = (long - short) / (LONG_STEPS - SHORT_STEPS) as f64;
    println!("{}", json!({ "file": file, "step_ms": step_ms }));
    Ok(())
}
