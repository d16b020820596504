//! Keeps finished parts of a benchmark, so that a long one can be resumed.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tailfit_core::hash;

pub struct Store(PathBuf);

impl Store {
    pub fn new(folder: PathBuf) -> Result<Self> {
        fs::create_dir_all(&folder)?;
        Ok(Self(folder))
    }

    /// The file kept for `key`, made by `make` if there is none.
    pub fn file(&self, key: &str, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<PathBuf> {
        let path = self.0.join(format!("{:016x}", hash::text(key)));
        if !path.exists() {
            write_whole(&path, &make()?)?;
        }
        Ok(path)
    }

    /// The same for a value.
    pub fn value<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let path = self.file(key, || Ok(serde_json::to_vec(&make()?)?))?;
        serde_json::from_slice(&fs::read(&path)?)
            .with_context(|| format!("{} is damaged. Delete it and run again", path.display()))
    }
}

pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file =
        tempfile::NamedTempFile::new_in(path.parent().context("the path has no parent folder")?)?;
    file.write_all(bytes)?;
    Ok(file.persist(path).map(drop)?)
}
