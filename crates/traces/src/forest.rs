//! Repairs traces into trees: copies, cycles, lost parents, unfinished spans and links.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use tailfit_core::{Nanos, Span, SpanId, SpanKind, TraceId};

use crate::parents::{SpanIds, last_with_id, parent_of};

/// Later steps recurse over a tree, so a deeper one is left out.
pub(crate) const MAX_DEPTH: usize = 400;

pub(crate) struct Node {
    pub span: Span,
    /// Its end, or for an unfinished span that of its last child.
    pub end: Nanos,
    pub children: Vec<usize>,
    /// Whether it hangs under its root only because its own parent was lost.
    pub orphan: bool,
}

impl Node {
    pub fn duration(&self) -> Nanos {
        self.end - self.span.start
    }
}

impl SpanIds for Node {
    type Id = SpanId;
    fn id(&self) -> SpanId {
        self.span.id
    }
    fn parent(&self) -> Option<SpanId> {
        self.span.parent
    }
    fn is_server(&self) -> bool {
        self.span.is_server()
    }
}

/// How many repairs of each kind were made.
#[derive(Default)]
pub(crate) struct Repairs {
    pub orphans: usize,
    pub absent_roots: usize,
    pub cycles: usize,
    pub unfinished: usize,
    pub too_deep: Vec<TraceId>,
}

#[derive(Default)]
pub(crate) struct Forest {
    pub nodes: Vec<Node>,
    /// The top span of each request.
    pub roots: Vec<usize>,
    pub repairs: Repairs,
}

impl Forest {
    pub fn new(traces: impl Iterator<Item = Vec<Span>>) -> Self {
        let mut forest = Self::default();
        let mut ranges = FxHashMap::default();
        for spans in traces {
            let range = forest.add_trace(spans);
            ranges.insert(forest.nodes[range.start].span.trace, range);
        }
        forest.join_links(&ranges);
        let roots = std::mem::take(&mut forest.roots);
        forest.roots = roots.into_iter().filter(|&root| forest.fill_in_times(root)).collect();
        forest
    }

    /// These spans and all below them, each after its parent.
    pub fn below(&self, tops: &[usize]) -> impl Iterator<Item = usize> + use<'_> {
        let mut pending = tops.to_vec();
        std::iter::from_fn(move || {
            pending.pop().inspect(|at| pending.extend(&self.nodes[*at].children))
        })
    }

    fn add_trace(&mut self, mut spans: Vec<Span>) -> Range<usize> {
        let identity = |span: &Span| (span.id, span.is_server(), span.start, span.service);
        // Of the copies of a span, the finished one sorts first and stays.
        spans.sort_by_key(|span| (identity(span), Reverse(span.duration)));
        spans.dedup_by_key(|span| identity(span));

        let first = self.nodes.len();
        let node = |span: Span| Node { span, end: span.start, children: Vec::new(), orphan: false };
        self.nodes.extend(spans.into_iter().map(node));
        let trace = &self.nodes[first..];
        let mut parents: Vec<_> = (0..trace.len()).map(|child| parent_of(trace, child)).collect();
        let cut = cut_cycles(&mut parents, trace);
        self.repairs.cycles += cut.len();

        let mut tops = Vec::new();
        for (child, parent) in parents.into_iter().enumerate() {
            match parent {
                Some(parent) => self.nodes[first + parent].children.push(first + child),
                None => tops.push((first + child, cut.contains(&child))),
            }
        }
        self.attach_parentless(tops);
        first..self.nodes.len()
    }

    /// Makes each span without a parent a request, or an orphan of the request around it.
    fn attach_parentless(&mut self, mut tops: Vec<(usize, bool)>) {
        let order = |span: &Span| (span.parent.is_some(), span.start, Reverse(span.duration));
        tops.sort_by_key(|(top, _)| order(&self.nodes[*top].span));
        let mut latest_root: Option<usize> = None;
        for (top, was_cut) in tops {
            let span = self.nodes[top].span;
            let adopts = |root: &usize| {
                let root = &self.nodes[*root].span;
                let inside = span.start <= root.start + root.duration.unwrap_or_default();
                span.parent.is_some()
                    && (root.parent.is_none() || inside && root.parent != span.parent)
            };
            if let Some(root) = latest_root.filter(adopts) {
                self.nodes[top].orphan = true;
                self.nodes[root].children.push(top);
                self.repairs.orphans += usize::from(!was_cut);
            } else {
                self.roots.push(top);
                latest_root = Some(top);
                self.repairs.absent_roots += usize::from(span.parent.is_some() && !was_cut);
            }
        }
    }

    /// Hangs each consumer that starts a trace of its own under the producer that it links to.
    fn join_links(&mut self, ranges: &FxHashMap<TraceId, Range<usize>>) {
        let nodes = &mut self.nodes;
        self.roots.retain(|&root| {
            let top = &nodes[root];
            let own = top.children.iter().map(|&child| &nodes[child].span);
            let mut handlers = own.filter(|span| span.kind == SpanKind::Consumer);
            let link = top.span.link.or_else(|| handlers.find_map(|span| span.link));
            let producer = link.filter(|_| !top.is_server()).and_then(|link| {
                let range = ranges.get(&link.0).filter(|range| !range.contains(&root))?;
                Some(range.start + last_with_id(&nodes[range.clone()], link.1)?)
            });
            if let Some(producer) = producer {
                nodes[producer].children.push(root);
                nodes[root].span.follows = true;
            }
            producer.is_none()
        });
    }

    /// Gives every span under `root` a start and an end. False if the tree is too deep to use.
    fn fill_in_times(&mut self, root: usize) -> bool {
        let mut order = vec![(root, 0)];
        let mut next = 0;
        while let Some(&(parent, depth)) = order.get(next) {
            if depth > MAX_DEPTH {
                self.repairs.too_deep.push(self.nodes[root].span.trace);
                return false;
            }
            for index in 0..self.nodes[parent].children.len() {
                let child = self.nodes[parent].children[index];
                if self.nodes[child].span.start <= Nanos(0) {
                    self.nodes[child].span.start = self.nodes[parent].span.start;
                }
                order.push((child, depth + 1));
            }
            next += 1;
        }
        for &(index, _) in order.iter().rev() {
            let Node { span, children, .. } = &self.nodes[index];
            let end = match span.duration.filter(|duration| *duration >= Nanos(0)) {
                Some(duration) => span.start + duration,
                None => {
                    self.repairs.unfinished += 1;
                    children.iter().map(|&child| self.nodes[child].end).fold(span.start, Nanos::max)
                }
            };
            self.nodes[index].end = end;
        }
        true
    }
}

/// Detaches the earliest span of each cycle from its parent, and returns those spans.
fn cut_cycles(parents: &mut [Option<usize>], trace: &[Node]) -> FxHashSet<usize> {
    let mut reached_from = vec![None; parents.len()];
    let mut cut = FxHashSet::default();
    for origin in 0..parents.len() {
        let mut path = Vec::new();
        let mut at = Some(origin);
        while let Some(span) = at.filter(|&span| reached_from[span].is_none()) {
            reached_from[span] = Some(origin);
            path.push(span);
            at = parents[span];
        }
        let cycle = path.into_iter().skip_while(|&span| Some(span) != at);
        if let Some(earliest) = cycle.min_by_key(|&span| trace[span].span.start) {
            parents[earliest] = None;
            cut.insert(earliest);
        }
    }
    cut
}
