//! Keeps finished parts of a benchmark, so that a long one can be resumed.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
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
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(&make()?)?;
            file.persist(&path)?;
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
        Ok(serde_json::from_slice(&fs::read(path)?)?)
    }
}
