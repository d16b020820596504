//! The result of `doctor`.

use std::fmt;

use serde::Serialize;

/// The state of every source.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    /// Whether no check failed.
    pub ok: bool,
    /// In the order in which they ran. A check that depends on a failed check is left out.
    pub checks: Vec<Check>,
}

/// One thing that was looked at.
#[derive(Debug, Serialize)]
pub struct Check {
    /// A stable name.
    pub name: &'static str,
    /// How it went.
    pub status: Status,
    /// What was found.
    pub finding: String,
    /// What to do about it, unless all is well.
    pub remedy: Option<String>,
}

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// All is well.
    Ok,
    /// A plan can be made, but is less reliable.
    Warning,
    /// The source cannot be used.
    Failed,
    /// Its source was not given.
    Skipped,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
