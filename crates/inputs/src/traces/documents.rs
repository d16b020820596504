//! Splits JSON text into documents: one a line, or any number laid out freely.

use std::io::{BufRead, BufReader, Read};

use serde::de::IgnoredAny;

use super::walk::Walker;
use super::{Output, blocks};
use crate::error::Fault;

/// A longer line is streamed, which is slower than parsing it in memory.
pub(super) const MAX_LINE_BYTES: u64 = 16 << 20;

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
        line = blocks::read(line, &mut text, &mut lines_before, output)?;
        if line.is_empty() {
            return Ok(());
        }
    }
    let rest = BufReader::with_capacity(1 << 16, line.as_slice().chain(text));
    all(serde_json::Deserializer::from_reader(rest), &mut Walker::new(output))
        .map_err(|error| Fault::json(error, lines_before))
}

pub(super) fn all<'de, R: serde_json::de::Read<'de>>(
    mut json: serde_json::Deserializer<R>,
    walker: &mut Walker<'_, '_>,
) -> serde_json::Result<()> {
    loop {
        walker.document(&mut json)?;
        match json.end() {
            // The only syntax error that `end` gives is that another document follows.
            Err(error) if error.is_syntax() => {}
            done => return done,
        }
    }
}
