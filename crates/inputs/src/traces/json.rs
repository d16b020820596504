//! Splits JSON text into documents: one a line, or any number laid out freely.

use std::io::{BufRead, BufReader, Read};

use serde::de::IgnoredAny;

use super::envelope::Walker;
use super::json_lines::{self, MAX_LINE_BYTES};
use super::output::Output;
use crate::error::Fault;

pub(super) fn read(mut text: impl BufRead, output: &mut Output<'_>) -> Result<(), Fault> {
    let (mut line, mut lines_before) = (Vec::new(), 0);
    while line.trim_ascii().is_empty() {
        lines_before += usize::from(line.ends_with(b"\n"));
        line.clear();
        if text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
    }
    if serde_json::from_slice::<IgnoredAny>(&line).is_ok() {
        line = json_lines::read(line, &mut text, &mut lines_before, output)?;
        if line.is_empty() {
            return Ok(());
        }
    }
    let rest = BufReader::with_capacity(1 << 16, line.as_slice().chain(text));
    Walker::new(output)
        .documents(serde_json::Deserializer::from_reader(rest))
        .map_err(|error| Fault::json(error, lines_before))
}
