//! Keeps trained models as files in `--cache-dir`.

use std::fs;
use std::path::PathBuf;

use tailfit_pipeline::{Diagnostic, ModelCache};

use crate::args::CacheArgs;
use crate::files;

fn folder(args: &CacheArgs) -> Option<PathBuf> {
    args.cache_dir.clone().or_else(|| Some(dirs::cache_dir()?.join("tailfit")))
}

impl ModelCache for CacheArgs {
    fn get(&self, key: &str) -> Option<Vec<u8>> {
        fs::read(folder(self)?.join(format!("{key}.safetensors"))).ok()
    }

    fn put(&self, key: &str, bytes: &[u8]) -> Result<(), Diagnostic> {
        let Some(folder) = folder(self) else { return Ok(()) };
        let save = |()| files::save(&folder.join(format!("{key}.safetensors")), bytes);
        fs::create_dir_all(&folder).map_err(Into::into).and_then(save).map_err(|error| {
            let cause = format!("The model could not be cached in {}: {error}.", folder.display());
            Diagnostic::new("cache-unwritable", cause)
        })
    }
}
