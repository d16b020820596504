//! Model files: safetensors, with one metadata entry that says what the weights are.

use std::collections::HashMap;

use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Parameters;

/// One key, because safetensors writes several in no fixed order.
const KEY: &str = "tailfit";

/// Why a model file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// It is not safetensors, or not ours.
    #[error("is not a tailfit model file, or is truncated")]
    Foreign,
    /// It holds another kind of model.
    #[error("holds a {found}, not a {wanted}")]
    Kind {
        /// What it holds.
        found: String,
        /// What was asked for.
        wanted: &'static str,
    },
    /// It comes from a later release.
    #[error("is of format version {0}; use a newer tailfit")]
    Newer(u32),
    /// Its content is inconsistent.
    #[error("is damaged: {0}")]
    Damaged(String),
}

/// A kind of model, and the newest version of its format.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// Such as `latency model`.
    pub kind: &'static str,
    /// The first version is 1.
    pub version: u32,
}

#[derive(Serialize, Deserialize)]
struct Header {
    kind: String,
    version: u32,
    #[serde(default)]
    checksum: String,
    #[serde(default)]
    model: serde_json::Value,
}

/// The bytes of a file that holds `parameters` and their `description`.
pub fn write(
    format: Format,
    description: &impl Serialize,
    parameters: &Parameters,
) -> Result<Vec<u8>, FileError> {
    let bytes: Vec<u8> = parameters.values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let model = serde_json::to_value(description).map_err(damaged)?;
    let checksum = checksum(&model, &parameters.values);
    let header = Header { kind: format.kind.into(), version: format.version, checksum, model };
    let metadata = HashMap::from([(KEY.into(), serde_json::to_string(&header).map_err(damaged)?)]);
    let mut views = Vec::new();
    for tensor in parameters.tensors() {
        let data = &bytes[4 * tensor.range.start..4 * tensor.range.end];
        let view = TensorView::new(Dtype::F32, tensor.shape.clone(), data).map_err(damaged)?;
        views.push((&tensor.name, view));
    }
    safetensors::serialize(views, Some(metadata)).map_err(damaged)
}

/// A file whose header has been read.
pub struct Opened<'a> {
    header: Header,
    tensors: SafeTensors<'a>,
}

impl<'a> Opened<'a> {
    /// Checks that `bytes` are a model of this format, in a version that we know.
    pub fn new(bytes: &'a [u8], format: Format) -> Result<Self, FileError> {
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(|_| FileError::Foreign)?;
        let text =
            metadata.metadata().as_ref().and_then(|all| all.get(KEY)).ok_or(FileError::Foreign)?;
        let header: Header = serde_json::from_str(text).map_err(damaged)?;
        if header.kind != format.kind {
            return Err(FileError::Kind { found: header.kind, wanted: format.kind });
        }
        if header.version > format.version {
            return Err(FileError::Newer(header.version));
        }
        Ok(Self { header, tensors: SafeTensors::deserialize(bytes).map_err(damaged)? })
    }

    /// What was written with the weights.
    pub fn description<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        T::deserialize(&self.header.model).map_err(damaged)
    }

    /// How many values a tensor has.
    pub fn size_of(&self, name: &str) -> Result<usize, FileError> {
        Ok(self.tensors.tensor(name).map_err(damaged)?.data().len() / 4)
    }

    /// Fills in networks that were written [joined](Parameters::joined).
    pub fn load_joined(&self, mut parts: Vec<(String, &mut Parameters)>) -> Result<(), FileError> {
        let mut all = Parameters::joined(parts.iter().map(|(prefix, part)| (prefix, &**part)));
        self.load_into(&mut all)?;
        let slots = parts.iter_mut().flat_map(|(_, part)| &mut part.values);
        slots.zip(all.values).for_each(|(slot, value)| *slot = value);
        Ok(())
    }

    /// Fills in `parameters`, which must have the file's tensors and shapes.
    pub fn load_into(&self, parameters: &mut Parameters) -> Result<(), FileError> {
        for tensor in parameters.tensors().to_vec() {
            let stored = self.tensors.tensor(&tensor.name).map_err(damaged)?;
            if stored.dtype() != Dtype::F32 || stored.shape() != tensor.shape {
                return Err(damaged(format!("{} has the wrong shape", tensor.name)));
            }
            let slots = parameters.values[tensor.range].iter_mut();
            let values = stored.data().as_chunks().0;
            slots.zip(values).for_each(|(slot, bytes)| *slot = f32::from_le_bytes(*bytes));
        }
        if checksum(&self.header.model, &parameters.values) != self.header.checksum {
            return Err(damaged("its checksum is wrong"));
        }
        Ok(())
    }
}

fn damaged(cause: impl std::fmt::Display) -> FileError {
    FileError::Damaged(cause.to_string())
}

/// FNV-1a over the description's JSON and the weights.
fn checksum(description: &serde_json::Value, values: &[f32]) -> String {
    let bytes = description.to_string().into_bytes().into_iter();
    let sum = (bytes.chain(values.iter().flat_map(|value| value.to_le_bytes())))
        .fold(0xcbf2_9ce4_8422_2325_u64, |sum, byte| {
            (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
    format!("{sum:016x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: Format = Format { kind: "test model", version: 1 };

    fn filled(value: f32) -> Parameters {
        let mut parameters = Parameters::default();
        parameters.add("w".into(), &[2, 3], || value);
        parameters
    }

    fn read(bytes: &[u8]) -> Result<(String, Parameters), FileError> {
        let (opened, mut parameters) = (Opened::new(bytes, FORMAT)?, filled(0.0));
        opened.load_into(&mut parameters)?;
        Ok((opened.description()?, parameters))
    }

    #[test]
    fn a_file_reads_back_and_no_damage_goes_unseen() {
        let bytes = write(FORMAT, &"about", &filled(1.5)).unwrap();
        assert_eq!(read(&bytes).unwrap(), ("about".into(), filled(1.5)));
        for index in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[index] ^= 4;
            assert!(read(&flipped).is_err(), "byte {index}");
            assert!(read(&bytes[..index]).is_err(), "cut at {index}");
        }
    }

    #[test]
    fn a_later_version_is_refused_by_number() {
        let bytes = write(Format { version: 2, ..FORMAT }, &"about", &filled(1.5)).unwrap();
        assert!(matches!(read(&bytes), Err(FileError::Newer(2))));
    }
}
