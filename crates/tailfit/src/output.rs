//! Results to standard output, and notes to standard error.

use std::io::{self, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use tailfit_core::Warning;
use tailfit_report::Warned;

use crate::args::Format;
use crate::text::{Text, printable};

/// How a command that gave a result ended. It decides the exit status.
pub enum Finished {
    Done,
    Failed,
    /// No allocation meets the objectives.
    Infeasible,
    /// A scan found what the user asked it to fail on.
    Findings,
}

/// Prints a result as JSON, or as the text that `text` makes. Warnings go to standard error either way.
pub fn show<T: Serialize>(
    format: Format,
    result: &T,
    warnings: &[Warning],
    text: impl FnOnce(&T) -> Text,
) -> Result<()> {
    warn(warnings);
    match format {
        Format::Json => {
            print(&(serde_json::to_string_pretty(&Warned { result, warnings })? + "\n"))
        }
        Format::Table => print(&text(result).finish()),
    }
}

pub fn warn(warnings: &[Warning]) {
    warnings.iter().for_each(|warning| note(format!("warning: {}", warning.message)));
}

/// A closed pipe, as after `head`, is not an error.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the result")
        }
        _ => Ok(()),
    }
}

pub fn note(line: impl AsRef<str>) {
    // With standard error gone there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{}", printable(line.as_ref()));
}
