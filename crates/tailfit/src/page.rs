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

/// A report that is to be mentioned once the result has been printed.
#[must_use]
pub struct Written<'a>(Option<&'a Path>);

impl Written<'_> {
    pub fn announce(self) {
        self.0
            .into_iter()
            .for_each(|path| output::note(&format!("The report is in {}", path.display())));
    }
}

/// Writes what `render` gives, if a report was asked for.
pub fn save(path: Option<&Path>, render: impl FnOnce() -> String) -> Result<Written<'_>> {
    path.map(|path| files::save(path, render().as_bytes())).transpose()?;
    Ok(Written(path))
}

/// Adds the call graph to `content`.
pub fn write<'a>(
    path: Option<&'a Path>,
    calibrated: &Calibrated,
    content: Page<'_>,
) -> Result<Written<'a>> {
    save(path, || Page { graph: Some(&graph::summarise(calibrated)), ..content }.render())
}
