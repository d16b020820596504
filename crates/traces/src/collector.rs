//! The sink into which readers stream spans.

use tailfit_core::{Name, Names, Span, SpanSink};

use crate::counts::SpanCounter;
use crate::recording::{Recording, RecordingError, Repaired};
use crate::sample::TraceSample;
use crate::span_names::SpanNames;
use crate::{ReadOptions, routes};

const MAX_SERVICES: usize = 20_000;
const MAX_OPERATIONS: usize = 100_000;
const MAX_NAME_BYTES: usize = 256;
const OVERFLOW: &str = "(other)";

/// Takes any number of spans in bounded memory, and makes a [`Recording`] of them.
#[derive(Default)]
pub struct Collector {
    names: SpanNames,
    counter: SpanCounter,
    sample: TraceSample,
}

impl Collector {
    /// Repairs and analyses what was collected.
    pub fn finish(self) -> Result<Recording, RecordingError> {
        Ok(self.repair(&ReadOptions::default())?.finish(None))
    }

    /// The first half of [`Collector::finish`], after which the services are known.
    pub fn repair(self, options: &ReadOptions<'_>) -> Result<Repaired, RecordingError> {
        Repaired::new(self.counter, self.sample, self.names, options)
    }
}

impl SpanSink for Collector {
    fn service(&mut self, name: &str) -> Name {
        intern_within(&mut self.names.services, name, MAX_SERVICES)
    }

    fn operation(&mut self, name: &str) -> Name {
        let operations = &mut self.names.operations;
        // A name that is already there is its own template.
        let known = operations.find(name);
        known.unwrap_or_else(|| intern_within(operations, &routes::template(name), MAX_OPERATIONS))
    }

    fn push(&mut self, span: Span) {
        self.counter.push(&span);
        self.sample.push(span);
    }
}

fn intern_within(names: &mut Names, text: &str, most: usize) -> Name {
    let text = &text[..text.floor_char_boundary(MAX_NAME_BYTES)];
    let has_room = names.count() < most;
    names.find(text).unwrap_or_else(|| names.intern(if has_room { text } else { OVERFLOW }))
}
