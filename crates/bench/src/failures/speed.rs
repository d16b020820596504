//! Our half of bench/eegnet.py: a trained network, its inputs and outputs, and its times on one thread.

use anyhow::Result;
use serde_json::json;
use tailfit_core::hash;
use tailfit_failures::eegnet::{Activation, Architecture, BATCH, Case, Dataset, Layout};
use tailfit_inputs::write_sequences;
use tailfit_learn::Parameters;
use tailfit_learn::file::{self, Format};

use super::paper;
use crate::solver::least_time;
use crate::store::Store;

const CONTAINERS: u64 = 10_000;
const STEPS: usize = 200;

pub fn run(store: &Store) -> Result<()> {
    let layout = Layout { channels: 6, steps: 60, classes: 4 };
    let architecture = Architecture { layout, has_excitation: true, activation: Activation::Elu };
    let values = |number: u64| {
        (0..360).map(move |at| {
            (2.0 * hash::unit(hash::mix(number, at)) - (number % 4) as f64 * 0.1 - 1.0) as f32
        })
    };
    let cases: Vec<Case> =
        (0..CONTAINERS).map(|it| Case { values: values(it).collect(), length: 60 }).collect();
    let dataset = Dataset { layout, examples: cases.iter().zip((0..4).cycle()).collect() };
    let training = least_time(5, || drop(architecture.train_for(&dataset, STEPS, 0)));
    let (mut parameters, all) =
        (architecture.train_for(&dataset, STEPS, 0), Vec::from_iter(&cases));
    let (scoring, count) =
        (least_time(7, || drop(architecture.scores(&parameters, &all))), parameters.values.len());

    let outputs =
        architecture.scores(&parameters, &all).concat().into_iter().map(|it| it as f32).collect();
    let inputs = (0..CONTAINERS).flat_map(values).collect();
    parameters.append("test", &Parameters::of([("inputs", inputs), ("outputs", outputs)]));
    let bytes = file::write(Format { kind: "benchmark", version: 1 }, &(), &parameters)?;
    let weights = hash::text(&format!("{:?}", &parameters.values[..count]));
    let tensors = store.file(&format!("eegnet {weights}"), || Ok(bytes))?;
    let split = paper::split()?;
    let [early, late] = [("early", &split.training), ("late", &split.test)]
        .map(|(key, it)| store.file(key, || Ok(write_sequences(it)?)));
    let result = json!({
            "tensors": tensors, "parameters": count, "batch": BATCH, "early": early?, "late": late?,
            "scoring_ms": scoring, "step_ms": training / STEPS as f64,
    });
    println!("{result}");
    Ok(())
}
