//! Counts traces, spans, services and edges as they were read, in bounded memory.

use std::collections::BTreeSet;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use tailfit_core::{Name, Names, Span, SpanId, hash};

use crate::parents::{SpanIds, parent_of};

/// A record takes 24 bytes. Past this many, the counts are estimated from a share of the traces.
const MAX_RECORDS: usize = 6_000_000;

/// What the input held, before any repair.
#[derive(Clone, Debug, PartialEq)]
pub struct AsRead {
    /// Distinct trace ids.
    pub traces: u64,
    /// Distinct spans.
    pub spans: u64,
    /// Whether `traces` and `spans` are exact counts rather than estimates.
    pub exact: bool,
    /// Every service that recorded a span, in order of name.
    pub services: Vec<String>,
    /// Each pair of different services in which a span of one is the parent of a span of the other.
    pub edges: Vec<(String, String)>,
}

/// The fields are in sorting order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Record {
    trace: u64,
    id: u32,
    is_server: bool,
    service: u16,
    /// Tells apart spans that share an id but are not copies of each other.
    start: u32,
    /// Zero for none.
    parent: u32,
}

impl SpanIds for Record {
    type Id = u32;
    fn id(&self) -> u32 {
        self.id
    }
    fn parent(&self) -> Option<u32> {
        (self.parent != 0).then_some(self.parent)
    }
    fn is_server(&self) -> bool {
        self.is_server
    }
}

pub(crate) struct SpanCounter {
    records: Vec<Record>,
    capacity: usize,
    /// Traces whose hash is above this are no longer counted.
    ceiling: u64,
    services: FxHashMap<Name, u16>,
    edges: BTreeSet<(u16, u16)>,
}

impl Default for SpanCounter {
    fn default() -> Self {
        let (records, services, edges) = Default::default();
        Self { records, capacity: MAX_RECORDS, ceiling: u64::MAX, services, edges }
    }
}

impl SpanCounter {
    pub fn push(&mut self, span: &Span) {
        let next = self.services.len() as u16;
        let service = *self.services.entry(span.service).or_insert(next);
        if self.records.len() >= self.capacity {
            self.shrink();
        }
        let trace = span.trace.scrambled();
        if trace <= self.ceiling {
            // Ids that fit stay distinct; the rest are hashed.
            let short = |id: SpanId| (id.0 as u32 ^ hash::mix(0, id.0 >> 32) as u32).max(1);
            self.records.push(Record {
                trace,
                id: short(span.id),
                is_server: span.is_server(),
                service,
                start: hash::mix(0, span.start.0 as u64) as u32,
                parent: span.parent.map_or(0, short),
            });
        }
    }

    fn shrink(&mut self) {
        self.compact();
        while self.records.len() > self.capacity / 8 * 7 {
            self.ceiling /= 2;
            self.records.truncate(self.records.partition_point(|r| r.trace < self.ceiling));
        }
    }

    /// Drops copies, and notes the edges seen so far.
    fn compact(&mut self) {
        let is_same_trace = |a: &Record, b: &Record| a.trace == b.trace;
        // In two steps, since whole records are slow to compare.
        self.records.par_sort_unstable_by_key(|record| record.trace);
        self.records.par_chunk_by_mut(is_same_trace).for_each(<[Record]>::sort_unstable);
        self.records.dedup_by_key(|record| Record { parent: 0, ..*record });
        let note = |mut edges: FxHashSet<(u16, u16)>, trace: &[Record]| {
            let edge =
                |child| Some((trace[parent_of(trace, child)?].service, trace[child].service));
            edges.extend((0..trace.len()).filter_map(edge).filter(|(from, to)| from != to));
            edges
        };
        let traces = self.records.par_chunk_by(is_same_trace);
        self.edges.par_extend(traces.fold(FxHashSet::default, note).flatten_iter());
    }

    pub fn finish(mut self, names: &Names) -> AsRead {
        self.compact();
        let mut services = vec![String::new(); self.services.len()];
        for (name, index) in self.services {
            services[usize::from(index)] = names.text(name).to_string();
        }
        let name = |index: u16| services[usize::from(index)].clone();
        let mut edges: Vec<_> =
            self.edges.iter().map(|&(from, to)| (name(from), name(to))).collect();
        edges.sort();
        services.sort();
        let scale = u64::MAX / self.ceiling.max(1);
        let traces = self.records.chunk_by(|a, b| a.trace == b.trace).count() as u64;
        let spans = (self.records.len() as u64).saturating_mul(scale);
        AsRead { traces: traces.saturating_mul(scale), spans, exact: scale == 1, services, edges }
    }
}

#[cfg(test)]
mod tests {
    use tailfit_core::TraceId;

    use super::*;

    #[test]
    fn past_its_capacity_it_estimates() {
        let mut counter = SpanCounter { capacity: 4000, ..SpanCounter::default() };
        for trace in 0..20_000 {
            for id in 1..=2 {
                counter.push(&Span { trace: TraceId(0, trace), id: SpanId(id), ..Span::default() });
            }
        }
        let counted = counter.finish(&Names::default());
        assert!(!counted.exact);
        assert!(counted.traces.abs_diff(20_000) < 1500, "{}", counted.traces);
        assert_eq!(counted.spans, 2 * counted.traces);
        assert_eq!(size_of::<Record>(), 24);
    }
}
