//! Parses JSON Lines in blocks, on several threads. Spans reach the sink in the file's order.

use std::io::{self, BufRead, Read};

use tailfit_core::{Name, Names, Span, SpanSink};

use super::envelope::Walker;
use super::output::Output;
use crate::error::Fault;

/// A longer line is streamed, which is slower than parsing it in memory.
pub(super) const MAX_LINE_BYTES: u64 = 16 << 20;
const BLOCK_BYTES: usize = 256 << 10;
/// One round of blocks is parsed while the next is read.
const ROUND_BYTES: usize = 8 << 20;
const USUAL_SPAN_BYTES: usize = 200;

/// The spans of one block, with their own tables of names.
#[derive(Default)]
struct Batch {
    services: Names,
    operations: Names,
    spans: Vec<Span>,
    lines: usize,
    recognised: bool,
    /// An error in the line after the first `lines`.
    error: Option<serde_json::Error>,
}

impl SpanSink for Batch {
    fn service(&mut self, name: &str) -> Name {
        self.services.intern(name)
    }

    fn operation(&mut self, name: &str) -> Name {
        self.operations.intern(name)
    }

    fn push(&mut self, span: Span) {
        self.spans.push(span);
    }
}

impl Batch {
    fn parse(&mut self, block: &[u8]) {
        self.spans.reserve(block.len() / USUAL_SPAN_BYTES);
        let (mut output, mut lines, mut start) = (Output::new(self), 0, 0);
        let mut walker = Walker::new(&mut output);
        let mut ends = memchr::memchr_iter(b'\n', block)
            .chain(block.last().filter(|it| **it != b'\n').map(|_| block.len()));
        let parsed = ends.try_for_each(|end| {
            let line = block[std::mem::replace(&mut start, end + 1)..end].trim_ascii_end();
            match std::str::from_utf8(line) {
                Ok("") => {}
                // A fast path with the same result: serde_json need not check each string again.
                Ok(text) => walker.documents(serde_json::Deserializer::from_str(text))?,
                Err(_) => walker.documents(serde_json::Deserializer::from_slice(line))?,
            }
            lines += 1;
            Ok(())
        });
        (self.recognised, self.lines, self.error) = (output.recognised, lines, parsed.err());
    }

    fn deliver(self, lines_before: &mut usize, output: &mut Output<'_>) -> Result<(), Fault> {
        *lines_before += self.lines;
        self.error.map_or(Ok(()), |error| Err(Fault::json(error, *lines_before)))?;
        let services: Vec<Name> =
            self.services.texts().iter().map(|it| output.sink.service(it)).collect();
        let operations: Vec<Name> =
            self.operations.texts().iter().map(|it| output.sink.operation(it)).collect();
        for span in self.spans {
            output.emit(Span {
                service: services[span.service.index()],
                namespace: services[span.namespace.index()],
                workload: services[span.workload.index()],
                operation: operations[span.operation.index()],
                ..span
            });
        }
        output.recognised |= self.recognised;
        Ok(())
    }
}

struct Blocks<'a> {
    text: &'a mut dyn BufRead,
    /// What has been read of the next block.
    begun: Vec<u8>,
    /// Whether the text has ended, or `begun` is a line that is too long to hold.
    is_over: bool,
}

impl Blocks<'_> {
    fn round(&mut self, mut spare: Vec<Vec<u8>>) -> io::Result<Vec<Vec<u8>>> {
        let (mut blocks, mut bytes) = (Vec::new(), 0);
        while bytes < ROUND_BYTES && !self.is_over {
            // Overwrite a spare block. Clearing it first would make `resize` fill it with zeros.
            let (mut block, start) = (spare.pop().unwrap_or_default(), self.begun.len());
            block.resize(start + BLOCK_BYTES, 0);
            block[..start].copy_from_slice(&std::mem::take(&mut self.begun));
            let read = fill(self.text, &mut block[start..])?;
            block.truncate(start + read);
            self.is_over = read < BLOCK_BYTES;
            let rest = self.text.take(MAX_LINE_BYTES).read_until(b'\n', &mut block)?;
            if rest as u64 == MAX_LINE_BYTES && !block.ends_with(b"\n") {
                let line_start = memchr::memrchr(b'\n', &block).map_or(0, |at| at + 1);
                self.begun = block.split_off(line_start);
                self.is_over = true;
            }
            bytes += block.len();
            blocks.push(block);
        }
        Ok(blocks)
    }
}

/// Reads until `buffer` is full or the text ends, and says how much that was.
fn fill(text: &mut dyn BufRead, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match text.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// Parses the line `first` and those after it. At a line that is too long to hold, it stops and
/// returns the start of that line.
pub(super) fn read(
    first: Vec<u8>,
    text: &mut dyn BufRead,
    lines_before: &mut usize,
    output: &mut Output<'_>,
) -> Result<Vec<u8>, Fault> {
    let mut blocks = Blocks { text, begun: first, is_over: false };
    let (mut round, mut spare, mut parsed) =
        (blocks.round(Vec::new())?, Vec::new(), Vec::<Batch>::new());
    while !round.is_empty() || !parsed.is_empty() {
        let mut batches: Vec<Batch> = round.iter().map(|_| Batch::default()).collect();
        let next = rayon::in_place_scope(|scope| {
            for (batch, block) in batches.iter_mut().zip(&round) {
                scope.spawn(|_| batch.parse(block));
            }
            parsed.into_iter().try_for_each(|it| it.deliver(lines_before, output))?;
            Ok::<_, Fault>(blocks.round(spare)?)
        })?;
        (spare, round, parsed) = (round, next, batches);
    }
    Ok(blocks.begun)
}
