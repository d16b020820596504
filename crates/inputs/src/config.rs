//! The configuration file of the command line.

use serde_json::{Map, Value};

use crate::Source;
use crate::documents::documents;
use crate::error::{Fault, InputError};

const VERSION: u64 = 1;

/// Reads the file's keys, without `version`.
pub fn read_config(source: &Source) -> Result<Map<String, Value>, InputError> {
    source.parse_text(|text| {
        let mut all = documents(text)?.into_iter().filter(|it| !it.is_null());
        let (Value::Object(mut keys), None) = (all.next().unwrap_or(Map::new().into()), all.next())
        else {
            return Err(Fault::new("must be one mapping of flags to their values"));
        };
        let is_other = |version: &Value| *version != VERSION && *version != *VERSION.to_string();
        let Some(version) = keys.shift_remove("version").filter(is_other) else { return Ok(keys) };
        Err(Fault::new(format!("is of format version {version}, and this tailfit reads {VERSION}")))
    })
}
