//! Summarizes a reply that holds traces, and stores it as a line of a trace file.

use std::collections::BTreeMap;

use tailfit_core::{Name, Names, Nanos, Span, SpanSink, TraceId};
use tailfit_inputs::{InputError, Source, scan_traces};

#[derive(Default)]
struct Sink {
    services: Names,
    first_spans: BTreeMap<TraceId, BTreeMap<Name, (bool, Nanos)>>,
    spans: BTreeMap<Name, usize>,
}

impl SpanSink for Sink {
    fn service(&mut self, name: &str) -> Name {
        self.services.intern(name)
    }

    fn operation(&mut self, _: &str) -> Name {
        Name::default()
    }

    fn push(&mut self, span: Span) {
        *self.spans.entry(span.service).or_default() += 1;
        let order = (span.parent.is_some(), span.start);
        let first =
            self.first_spans.entry(span.trace).or_default().entry(span.service).or_insert(order);
        *first = order.min(*first);
    }
}

pub(crate) struct ReplySummary {
    /// For each trace, its services in the order that it reaches them.
    pub paths: Vec<Vec<String>>,
    /// The most spans that any one service has in all of them.
    pub max_service_spans: usize,
}

pub(crate) fn summarize(body: &[u8]) -> Result<ReplySummary, InputError> {
    let mut sink = Sink::default();
    scan_traces(&Source::memory("the body", body), &mut sink)?;
    let in_order = |services: BTreeMap<Name, (bool, Nanos)>| {
        let mut services: Vec<_> = services.into_iter().collect();
        services.sort_by_key(|(_, order)| *order);
        services.into_iter().map(|(name, _)| sink.services.text(name).to_string()).collect()
    };
    Ok(ReplySummary {
        paths: sink.first_spans.into_values().map(in_order).collect(),
        max_service_spans: sink.spans.into_values().max().unwrap_or_default(),
    })
}

/// Appends a JSON document as one line. JSON has line breaks only between tokens, where a space
/// means the same.
pub(crate) fn add_line(lines: &mut Vec<u8>, document: &[u8]) {
    let joined = |byte: &u8| if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte };
    lines.extend(document.iter().map(joined));
    lines.push(b'\n');
}
