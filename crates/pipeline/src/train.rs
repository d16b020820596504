//! Trains a latency model for each objective, or takes it from a cache.

use std::fmt;
use std::io::Write;

use tailfit_core::progress::Progress;
use tailfit_core::{Objective, Rps};
use tailfit_services::model::Model;
use tailfit_services::plan::TrainingConfig;
use tailfit_services::{Limits, System};

use crate::Diagnostic;
use crate::error::Result;

/// Part of every cache key. Raise it whenever the twin, the collector or training would give another model.
const REVISION: u32 = 5;

/// More objectives than this share one training.
const MOST_TRAININGS: usize = 3;

/// Keeps the files of trained models between runs.
pub trait ModelCache {
    /// The file that was stored under `key`.
    fn get(&self, key: &str) -> Option<Vec<u8>>;
    /// Stores a file. A failure is only a warning.
    fn put(&self, key: &str, bytes: &[u8]) -> Result<(), Diagnostic>;
}

/// What to train for.
pub struct Trainer<'a> {
    pub objectives: &'a [Objective],
    pub seed: u64,
    pub cache: Option<&'a dyn ModelCache>,
    pub progress: &'a dyn Progress,
}

impl Trainer<'_> {
    /// A model for each objective, at loads around `rate`. A damaged model in the cache is replaced.
    pub fn models(
        &self,
        system: &System,
        rate: Rps,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Model>> {
        let mut model = |objective| -> Result<Model> {
            let config = TrainingConfig::new(system, objective, rate, self.seed);
            let Some(cache) = self.cache else { return Ok(config.train(system, self.progress)?) };
            let key = cache_key(system, &config);
            if let Some(model) = cache.get(&key).and_then(|bytes| Model::from_bytes(&bytes).ok()) {
                return Ok(model);
            }
            let mut model = config.train(system, self.progress)?;
            diagnostics.extend(cache.put(&key, &model.to_bytes()?).err());
            Ok(model)
        };
        let broadest = self.objectives.iter().min_by_key(|it| it.target.api.is_some());
        match broadest.filter(|_| self.objectives.len() > MOST_TRAININGS) {
            Some(broadest) => {
                let mut shared: Model = model(broadest)?;
                self.objectives
                    .iter()
                    .map(|it| Ok(shared.applied_to(&system.app, &it.target)?))
                    .collect()
            }
            None => self.objectives.iter().map(model).collect(),
        }
    }
}

/// A hash of everything that the model depends on.
fn cache_key(system: &System, config: &TrainingConfig) -> String {
    // Prices decide which allocation is chosen, but they do not change any latency.
    let unpriced = |limits| Limits { overhead: Default::default(), ..limits };
    let limits: Vec<_> = system.limits.iter().map(|limits| limits.map(unpriced)).collect();
    fingerprint(format_args!("{config:?} {limits:?} {:?}", system.app))
}

/// A hash of `inputs` and of the version of the code that works on them.
pub fn fingerprint(inputs: fmt::Arguments<'_>) -> String {
    let mut hasher = blake3::Hasher::new();
    // Writing to a hasher cannot fail.
    let _ = write!(hasher, "{} {REVISION} {inputs}", env!("CARGO_PKG_VERSION"));
    hasher.finalize().to_hex()[..32].to_owned()
}
