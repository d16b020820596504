//! Things that the user should know, but that do not stop the work.

use serde::Serialize;

/// A stable code for scripts, and a sentence for people.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Warning {
    /// Listed in `docs/reference.md`.
    pub code: &'static str,
    /// What happened, and what to do about it.
    pub message: String,
}

impl Warning {
    /// Makes a warning.
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}
