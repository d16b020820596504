//! Splits JSON text into documents: one a line, or any number laid out freely.

use std::io::{BufRead, BufReader, Read};

use serde::de::IgnoredAny;

use super::Output;
use super::walk::Walker;
use crate::error::Fault;

/// A longer line is streamed, which is slower than parsing it in memory.
const MAX_LINE_BYTES: u64 = 16 << 20;

pub(super) fn read(mut text: impl BufRead, output: &mut Output<'_>) -> Result<(), Fault> {
    let mut walker = Walker::new(output);
    let mut line = Vec::new();
    let mut one_a_line = false;
    for lines_before in 0.. {
        line.clear();
        let length = text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
        if length == 0 {
            break;
        }
        let content = line.trim_ascii_end();
        if content.is_empty() {
            continue;
        }
        let fits = length < MAX_LINE_BYTES;
        one_a_line = one_a_line || fits && serde_json::from_slice::<IgnoredAny>(content).is_ok();
        let parsed = if one_a_line && fits {
            all(serde_json::Deserializer::from_slice(content), &mut walker)
        } else {
            let rest = BufReader::with_capacity(1 << 16, line.as_slice().chain(&mut text));
            all(serde_json::Deserializer::from_reader(rest), &mut walker)
        };
        parsed.map_err(|error| Fault::json(error, lines_before))?;
    }
    Ok(())
}

fn all<'de, R: serde_json::de::Read<'de>>(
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
