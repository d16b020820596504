//! Spans as compact records, whatever format they came in.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Language, Nanos, hash};

/// Identifies a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TraceId(pub u64, pub u64);

impl TraceId {
    /// A hash of the id, which is uniform even where ids are sequential.
    pub fn scrambled(self) -> u64 {
        hash::mix(hash::mix(0, self.0), self.1)
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.0, self.1)
    }
}

/// Identifies a span within its trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SpanId(pub u64);

/// Identifies a span in any trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpanRef(pub TraceId, pub SpanId);

/// Interned text. The default is the empty string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(u32);

impl Name {
    /// Its place in its table.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The table behind [`Name`].
#[derive(Clone, Debug)]
pub struct Names {
    texts: Vec<Arc<str>>,
    index: FxHashMap<Arc<str>, Name>,
}

impl Default for Names {
    fn default() -> Self {
        let mut names = Self { texts: Vec::new(), index: FxHashMap::default() };
        names.intern("");
        names
    }
}

impl Names {
    /// The name of `text`, made on first use.
    pub fn intern(&mut self, text: &str) -> Name {
        self.find(text).unwrap_or_else(|| {
            let name = Name(self.texts.len() as u32);
            let text: Arc<str> = text.into();
            self.texts.push(text.clone());
            self.index.insert(text, name);
            name
        })
    }

    /// The name of `text`, if it has one.
    pub fn find(&self, text: &str) -> Option<Name> {
        self.index.get(text).copied()
    }

    /// The text of a name from this table.
    pub fn text(&self, name: Name) -> &Arc<str> {
        &self.texts[name.0 as usize]
    }

    /// Every text, in the order in which they were made. [`Name::index`] counts in it.
    pub fn texts(&self) -> &[Arc<str>] {
        &self.texts
    }

    /// How many names there are.
    pub fn count(&self) -> usize {
        self.texts.len()
    }
}

/// A span's part in a call, as OpenTelemetry defines it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SpanKind {
    /// The trace does not say.
    #[default]
    Unspecified,
    /// Work inside one service.
    Internal,
    /// The callee's side of a call.
    Server,
    /// The caller's side of a call.
    Client,
    /// Sending a message that nobody waits for.
    Producer,
    /// Handling such a message.
    Consumer,
}

/// Who made a call, judging by its user agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserAgent {
    /// The kubelet, a load balancer's health check or a scraper of metrics.
    Probe,
    /// A hosted cron service.
    Scheduler,
    /// A load-testing tool.
    LoadGenerator,
    /// Anything else.
    Other,
}

/// The kinds of proxy that record spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proxy {
    /// It runs in the pod of the service that it is named after.
    Sidecar,
    /// It runs in pods of its own.
    Gateway,
}

/// What a span's attributes say about its kind of work and where it ran.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SpanHints {
    /// Its user agent, if it has one.
    pub agent: Option<UserAgent>,
    /// The proxy that recorded it.
    pub proxy: Option<Proxy>,
    /// The language of the SDK that recorded it.
    pub language: Option<Language>,
    /// Whether it has a route or a method of HTTP or RPC.
    pub is_call: bool,
    /// Whether it is an event stream, a WebSocket or a streaming RPC.
    pub is_stream: bool,
    /// Whether a timer or a Job started it.
    pub is_scheduled: bool,
    /// Whether its instance is a pod, and not a process or a host.
    pub names_pod: bool,
    /// Whether its namespace is OpenTelemetry's `service.namespace`, which Kubernetes may not know.
    pub has_logical_namespace: bool,
}

/// One span.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    /// The trace that it belongs to.
    pub trace: TraceId,
    /// Its id, which a Zipkin server half shares with its client half.
    pub id: SpanId,
    /// The span that it names as its parent.
    pub parent: Option<SpanId>,
    /// The first span that it links to, perhaps in another trace.
    pub link: Option<SpanRef>,
    /// The service that recorded it.
    pub service: Name,
    /// The namespace of that service; empty if unknown.
    pub namespace: Name,
    /// The Kubernetes workload that it ran in; empty if unknown.
    pub workload: Name,
    /// What else its attributes show.
    pub hints: SpanHints,
    /// A hash of the pod or host that recorded it; zero if unknown.
    pub instance: u32,
    /// Its route or name.
    pub operation: Name,
    /// Its part in a call.
    pub kind: SpanKind,
    /// When it began, since the Unix epoch; zero if unknown.
    pub start: Nanos,
    /// How long it took; `None` if it was sent unfinished.
    pub duration: Option<Nanos>,
    /// Whether it is a Zipkin server half.
    pub shared: bool,
    /// Whether its parent does not wait for it.
    pub follows: bool,
    /// Whether its attributes show a database call.
    pub database: bool,
    /// Whether it ended in an error.
    pub failed: bool,
    /// The probability with which its trace was sampled, if stated.
    pub sampled: Option<f32>,
}

impl Span {
    /// Whether it is the callee's end of a call.
    pub fn is_server(&self) -> bool {
        self.shared || self.kind == SpanKind::Server
    }
}

/// Takes spans one at a time, so that readers need not hold a file in memory.
pub trait SpanSink {
    /// Interns the name of a service, a namespace or a workload.
    fn service(&mut self, name: &str) -> Name;
    /// Interns a span's route or name.
    fn operation(&mut self, name: &str) -> Name;
    /// Takes a span whose names came from this sink.
    fn push(&mut self, span: Span);
}
