//! Text that may be JSON or YAML.

use serde_json::Value;

use crate::error::{Fault, InputError};
use crate::{Source, quantity};

/// Reads the JSON or YAML documents in one file.
pub fn read_documents(source: &Source) -> Result<Vec<Value>, InputError> {
    source.parse_text(documents)
}

/// The YAML and JSON files below a folder. `None` if `source` is not a folder.
pub fn document_files(source: &Source) -> Result<Option<Vec<Source>>, InputError> {
    let is_document = |file: &Source| {
        let name = file.to_string().to_lowercase();
        let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
        // An empty file may be the one that a shell has just opened for tailfit's own patch.
        [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending)) && !file.is_blank()
    };
    Ok(source.folder_files()?.map(|files| files.into_iter().filter(is_document).collect()))
}

/// The documents in `text`. JSON is YAML too.
pub(crate) fn documents(text: &str) -> Result<Vec<Value>, Fault> {
    let options = serde_saphyr::options! {
        // Kubernetes accepts a repeated key, and Helm charts often emit one.
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_documents: 1_000_000,
            max_events: 50_000_000,
            max_nodes: 20_000_000,
        },
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        let helm = "; of a Helm chart, give the output of `helm template`";
        let hint = if text.contains("{{") { helm } else { "" };
        Fault::new(format!("bad YAML: {error}{hint}"))
    })
}

/// A quantity written as a number or as text. Anything else is `None`.
pub fn quantity_of(value: &Value) -> Option<f64> {
    value.as_f64().filter(|number| *number >= 0.0).or_else(|| quantity::parse(value.as_str()?))
}

/// The items of a JSON list. Anything else, such as a key that is absent, has none.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
