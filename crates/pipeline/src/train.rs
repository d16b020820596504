//! Keeps the models that plans train for themselves.

use std::fmt::{self, Write};
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use tailfit_core::progress::Progress;
use tailfit_core::{Objective, Rps, Warning};
use tailfit_services::System;
use tailfit_services::model::Model;
use tailfit_services::plan::TrainingConfig;

use crate::args::CacheArgs;
use crate::files;

/// Raise it whenever the twin, the collector or training would give another model.
const REVISION: u32 = 3;

pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn new(args: &CacheArgs) -> Self {
        Self { folder: args.cache_dir.clone().or_else(|| Some(dirs::cache_dir()?.join("tailfit"))) }
    }

    /// A model for each objective, at loads around `rate`.
    pub fn models(
        &self,
        system: &System,
        objectives: &[Objective],
        rate: Rps,
        seed: u64,
        progress: &dyn Progress,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Model>> {
        let recipes =
            objectives.iter().map(|objective| TrainingConfig::new(system, objective, rate, seed));
        recipes.map(|recipe| self.model(system, &recipe, progress, warnings)).collect()
    }

    /// The recipe's model. One that is missing or damaged is trained, and kept if it can be.
    fn model(
        &self,
        system: &System,
        recipe: &TrainingConfig,
        progress: &dyn Progress,
        warnings: &mut Vec<Warning>,
    ) -> Result<Model> {
        let Some(folder) = &self.folder else { return Ok(recipe.train(system, progress)?) };
        let path = folder.join(format!("{}.safetensors", key(system, recipe)?));
        if let Some(model) = fs::read(&path).ok().and_then(|bytes| Model::from_bytes(&bytes).ok()) {
            return Ok(model);
        }
        let mut model = recipe.train(system, progress)?;
        let bytes = model.to_bytes()?;
        if let Err(error) =
            fs::create_dir_all(folder).map_err(Into::into).and_then(|()| files::save(&path, &bytes))
        {
            let message =
                format!("The model could not be cached in {}: {error}.", folder.display());
            warnings.push(Warning::new("cache-unwritable", message));
        }
        Ok(model)
    }
}

/// A hash of everything that the model depends on.
fn key(system: &System, recipe: &TrainingConfig) -> Result<String, fmt::Error> {
    // Prices decide among allocations, but not how slow any of them is.
    let unpriced = |limits| tailfit_services::Limits { overhead: Default::default(), ..limits };
    let limits: Vec<_> = system.limits.iter().map(|limits| limits.map(unpriced)).collect();
    fingerprint(format_args!("{recipe:?} {limits:?} {:?}", system.app))
}

/// A hash of `inputs` and of the code that works on them.
pub fn fingerprint(inputs: fmt::Arguments<'_>) -> Result<String, fmt::Error> {
    struct Hashing(blake3::Hasher);
    impl Write for Hashing {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.update(text.as_bytes());
            Ok(())
        }
    }
    let mut hashing = Hashing(blake3::Hasher::new());
    write!(hashing, "{} {REVISION} {inputs}", env!("CARGO_PKG_VERSION"))?;
    Ok(hashing.0.finalize().to_hex()[..32].to_owned())
}
