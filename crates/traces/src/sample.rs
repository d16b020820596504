//! A sample of whole traces, chosen by a hash of the trace id so that memory stays bounded.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::{Nanos, Span, TraceId};

/// Fewer traces say too little about the tail to stand alone.
const LEAST_KEPT: usize = 200;
const MAX_SPANS: usize = 250_000;
pub(crate) const MAX_SPANS_IN_TRACE: usize = 50_000;

#[derive(Default)]
pub(crate) struct TraceSample {
    /// Keyed by hash. The highest is dropped first.
    pub traces: BTreeMap<u64, Vec<Span>>,
    pub oversized: BTreeSet<TraceId>,
    /// The lowest hash that was dropped. Traces with this hash or a higher one are ignored from
    /// then on.
    cutoff: Option<u64>,
    spans: usize,
}

impl TraceSample {
    pub fn push(&mut self, span: Span) {
        let hash = span.trace.scrambled();
        if self.cutoff.is_some_and(|cutoff| hash >= cutoff) || self.oversized.contains(&span.trace)
        {
            return;
        }
        let trace = self.traces.entry(hash).or_insert_with(|| Vec::with_capacity(1));
        trace.push(span);
        self.spans += 1;
        if trace.len() > MAX_SPANS_IN_TRACE {
            self.spans -= trace.len();
            self.traces.remove(&hash);
            self.oversized.insert(span.trace);
        }
        while self.spans > MAX_SPANS
            && let Some((hash, trace)) = self.traces.pop_last()
        {
            self.spans -= trace.len();
            self.cutoff = Some(hash);
        }
    }

    /// Keeps only the traces between those times, unless too few are.
    pub fn keep_between(&mut self, [start, end]: [Nanos; 2]) {
        let is_inside = |spans: &[Span]| spans.iter().all(|it| (start..=end).contains(&it.start));
        if self.traces.values().filter(|it| is_inside(it)).count() >= LEAST_KEPT {
            self.traces.retain(|_, spans| is_inside(spans));
        }
    }

    /// Whether any trace was left out for lack of room.
    pub fn is_partial(&self) -> bool {
        self.cutoff.is_some()
    }
}
