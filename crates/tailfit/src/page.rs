//! `--report`: writes the HTML page.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tailfit_pipeline::{Calibrated, graph};
use tailfit_report::html::Page;

use crate::{args, files, output};

impl args::Report {
    /// Fails now if the report could not be written, or would replace an input.
    pub fn check<'a>(&self, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        self.report.as_ref().map_or(Ok(()), |path| files::check_writable(path, inputs))
    }
}

/// Writes what `render` gives, if a report was asked for.
pub fn save(path: Option<&Path>, render: impl FnOnce() -> String) -> Result<()> {
    path.map_or(Ok(()), |path| files::save(path, render().as_bytes()))
}

/// Adds the call graph to `content`.
pub fn write(path: Option<&Path>, calibrated: &Calibrated, content: Page<'_>) -> Result<()> {
    save(path, || Page { graph: Some(&graph::summarise(calibrated)), ..content }.render())
}

/// Says where the report is. Call it once the result has been printed.
pub fn announce(path: Option<&Path>) {
    if let Some(path) = path {
        output::note(format!("The report is in {}", path.display()));
    }
}
