//! The benchmarks for failures.

pub mod families;
pub mod large;
pub mod leaks;
pub mod paper;
pub mod public;
mod rule;
pub mod speed;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tailfit_core::Sequences;
use tailfit_core::progress::Silent;
use tailfit_failures::score::Predictions;
use tailfit_failures::{Method, TrainingConfig};
use tailfit_inputs::read_sequences;

use crate::spread;
use crate::store::Store;

const SEEDS: Range<u64> = 0..10;

fn recording() -> Result<Sequences> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/containers.csv.zst");
    Ok(read_sequences(&path.as_path().into())?)
}

/// One method alone, without calibration, which would not change any predicted label.
fn alone(method: Method) -> TrainingConfig {
    TrainingConfig { methods: vec![method], validates: false, ..TrainingConfig::auto(0) }
}

/// What one seed's model said of the test windows.
#[derive(Clone, Serialize, Deserialize)]
struct Run {
    labels: Vec<String>,
    thresholds: BTreeMap<String, f64>,
    probabilities: Vec<Vec<f64>>,
}

struct Split {
    name: String,
    training: Sequences,
    test: Sequences,
}

impl Split {
    fn runs(&self, config: &TrainingConfig, store: &Store) -> Result<Vec<Run>> {
        self.runs_of(SEEDS, config, store)
    }

    fn runs_of(
        &self,
        seeds: Range<u64>,
        config: &TrainingConfig,
        store: &Store,
    ) -> Result<Vec<Run>> {
        let run = |seed| {
            let config = TrainingConfig { seed, ..config.clone() };
            store.value(&format!("failures: {} {config:?}", self.name), || {
                let model = config.train(&self.training, &Silent)?.model;
                let probabilities = model.predict(&self.test)?;
                Ok(Run { probabilities, labels: model.labels, thresholds: model.thresholds })
            })
        };
        seeds.into_par_iter().map(run).collect()
    }

    fn predictions<'a>(&'a self, run: &'a Run) -> Predictions<'a> {
        let Run { labels, probabilities, .. } = run;
        Predictions { windows: &self.test.windows, labels, probabilities }
    }

    fn accuracy(&self, runs: &[Run]) -> String {
        spread(runs.iter().map(|it| self.predictions(it).confusion().accuracy()), 3)
    }

    /// The cells of accuracy and of macro-F1.
    fn cells(&self, runs: &[Run]) -> String {
        let macro_f1 = spread(runs.iter().map(|it| self.predictions(it).confusion().macro_f1()), 3);
        format!("{} | {macro_f1}", self.accuracy(runs))
    }

    /// The same cells for always predicting the most common training label.
    fn majority(&self) -> String {
        let mut counts: BTreeMap<&String, usize> = BTreeMap::new();
        for label in self.training.windows.iter().filter_map(|it| it.label.as_ref()) {
            *counts.entry(label).or_default() += 1;
        }
        let labels =
            counts.into_iter().max_by_key(|it| it.1).map(|it| it.0.clone()).into_iter().collect();
        let probabilities = vec![vec![1.0]; self.test.windows.len()];
        let run = Run { labels, thresholds: BTreeMap::new(), probabilities };
        let confusion = self.predictions(&run).confusion();
        format!("{:.3} | {:.3}", confusion.accuracy(), confusion.macro_f1())
    }

    fn print_sizes(&self) {
        let sizes = |it: &Sequences| {
            format!("{} windows of {} containers", it.windows.len(), it.containers())
        };
        println!("\nTrained on {}, and tested on {}.", sizes(&self.training), sizes(&self.test));
    }
}
