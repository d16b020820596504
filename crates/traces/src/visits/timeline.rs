//! What one visit waited for and what it sent off, on its own clock.

use tailfit_core::{Names, Nanos, SpanKind};

use crate::forest::{Forest, Node};

const QUERY_PREFIXES: [&str; 5] = ["sql.", "select ", "insert ", "update ", "delete from"];
const STORE_WORDS: [&str; 6] = ["redis", "mongo", "memcached", "mysql", "postgres", "cassandra"];

#[derive(Clone, Copy)]
pub(super) enum Activity {
    /// `has_client` says that the item's times are those of a client span around the callee's.
    Call { callee: usize, has_client: bool },
    /// A database, or a call to something that records no spans.
    Outside,
}

pub(super) struct Item {
    pub start: Nanos,
    pub end: Nanos,
    pub activity: Activity,
}

pub(super) struct Sent {
    pub at: Nanos,
    pub queued: Nanos,
    pub callee: usize,
}

/// Both lists are in order of time.
pub(super) struct Timeline {
    pub end: Nanos,
    pub awaited: Vec<Item>,
    pub detached: Vec<Sent>,
}

impl Timeline {
    pub fn new(forest: &Forest, operations: &Names, entry: usize) -> Self {
        let top = &forest.nodes[entry];
        let mut timeline = Self { end: top.end, awaited: Vec::new(), detached: Vec::new() };
        let (mut local, mut called) = (vec![entry], Vec::new());
        while let Some(index) = local.pop() {
            let node = &forest.nodes[index];
            // A consumer's span often ends as its handler's begins.
            if top.span.kind == SpanKind::Consumer {
                timeline.end = timeline.end.max(node.end);
            }
            called.clear();
            for &at in &node.children {
                match &forest.nodes[at] {
                    child if !starts_visit(node, child) => local.push(at),
                    child if is_message(node, child) => timeline.send(node, at, child),
                    _ => called.push(at),
                }
            }
            match called[..] {
                [] if is_outside(node, index == entry, operations) => timeline.wait_through(node),
                [callee] if wraps(node, index == entry, &forest.nodes[callee]) => {
                    timeline.call_through(node, callee, &forest.nodes[callee]);
                }
                _ => called.iter().for_each(|&to| timeline.call(node, to, &forest.nodes[to])),
            }
        }
        timeline.confine(top.span.start);
        timeline
    }

    fn send(&mut self, sender: &Node, callee: usize, receiver: &Node) {
        let waited = (receiver.span.start - sender.end).max(Nanos(0));
        let queued = if receiver.orphan { Nanos(0) } else { waited };
        self.detached.push(Sent { at: receiver.span.start.min(sender.end), queued, callee });
    }

    fn wait_through(&mut self, client: &Node) {
        let (start, end) = (client.span.start, client.end);
        self.awaited.push(Item { start, end, activity: Activity::Outside });
    }

    /// This compares only durations between the two hosts, so clock skew does no harm.
    fn call_through(&mut self, client: &Node, callee: usize, server: &Node) {
        if server.duration() > client.duration() + slack(client.duration()) {
            // The client gave up, or never meant to wait.
            self.wait_through(client);
            self.send(client, callee, server);
        } else {
            let activity = Activity::Call { callee, has_client: true };
            self.awaited.push(Item { start: client.span.start, end: client.end, activity });
        }
    }

    /// Adds a call that has no client span. If the callee ends slightly after its parent, that is
    /// clock skew, and it is moved back.
    fn call(&mut self, parent: &Node, callee: usize, server: &Node) {
        let length = server.duration();
        let mut start = server.span.start.max(parent.span.start);
        let overhang = start + length - parent.end;
        let could_be_skew = overhang <= Nanos(length.0 / 4) + Nanos(5_000_000);
        if overhang > Nanos(0) && length <= parent.duration() && could_be_skew {
            start = start - overhang;
        }
        let activity = Activity::Call { callee, has_client: false };
        self.awaited.push(Item { start, end: start + length, activity });
    }

    /// Clips the items to the visit. A call that ends after the visit was not waited for.
    fn confine(&mut self, start: Nanos) {
        let end = self.end;
        self.awaited.retain_mut(|item| {
            let is_late = item.end > end + slack(end - start);
            if let Activity::Call { callee, .. } = item.activity
                && is_late
            {
                self.detached.push(Sent { at: item.start, queued: Nanos(0), callee });
                return false;
            }
            (item.start, item.end) = (item.start.clamp(start, end), item.end.clamp(start, end));
            !is_late
        });
        self.awaited.sort_by_key(|item| (item.start, item.end));
        self.detached.sort_by_key(|sent| sent.at);
    }
}

/// How much longer than its parent a span may be through clock error alone.
fn slack(length: Nanos) -> Nanos {
    Nanos(1_000_000 + length.0 / 50)
}

fn starts_visit(parent: &Node, child: &Node) -> bool {
    let calls_itself = matches!(
        (parent.span.kind, child.span.kind),
        (SpanKind::Client, SpanKind::Server) | (SpanKind::Producer, SpanKind::Consumer)
    );
    let runs_on = child.span.follows && child.end > parent.end;
    parent.span.service != child.span.service || calls_itself || runs_on || child.orphan
}

fn is_message(parent: &Node, child: &Node) -> bool {
    let by_kind = parent.span.kind == SpanKind::Producer || child.span.kind == SpanKind::Consumer;
    by_kind || child.span.follows || child.orphan
}

/// Whether `node` is the client's side of its one call. Where traces give no kinds, an inner span
/// that does nothing else is taken to be.
fn wraps(node: &Node, is_entry: bool, callee: &Node) -> bool {
    let looks_like_it =
        !is_entry && node.children.len() == 1 && callee.span.kind != SpanKind::Client;
    node.span.kind == SpanKind::Client || node.span.kind == SpanKind::Unspecified && looks_like_it
}

fn is_outside(node: &Node, is_entry: bool, operations: &Names) -> bool {
    match node.span.kind {
        SpanKind::Producer => true,
        _ if !node.children.is_empty() => false,
        SpanKind::Client => true,
        SpanKind::Unspecified if !is_entry && !node.span.database => {
            let name = operations.text(node.span.operation).to_lowercase();
            QUERY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                || STORE_WORDS.iter().any(|word| name.contains(word))
        }
        _ => node.span.database,
    }
}
