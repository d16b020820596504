//! Gives each span the service that recorded it, and passes it to the sink.

use tailfit_core::{Name, Span, SpanHints, SpanSink};

use super::attributes::Attributes;
use super::location;
use super::read_limit::ReadLimit;

/// Where the spans of one file go.
pub(super) struct Output<'a> {
    pub sink: &'a mut dyn SpanSink,
    pub spans: u64,
    /// Whether the file had the outline of a known format, even with no spans in it.
    pub recognised: bool,
    pub read_limit: ReadLimit,
}

/// Spans that come before their process or resource are held until then.
const MAX_PENDING_SPANS: usize = 2_500_000;

impl<'a> Output<'a> {
    pub fn new(sink: &'a mut dyn SpanSink) -> Self {
        Self { sink, spans: 0, recognised: false, read_limit: ReadLimit::default() }
    }

    /// The service and instance that a process or resource stands for.
    pub fn origin(&mut self, service: Option<&str>, attributes: &Attributes) -> Origin {
        let name = service.or(attributes.service.as_deref()).filter(|name| !name.is_empty());
        let name =
            name.filter(|it| !location::is_default_name(it)).or(attributes.location.app()).or(name);
        let (namespace, workload) = attributes.location.intern(self.sink);
        Origin {
            service: self.sink.service(name.unwrap_or("unknown")),
            namespace,
            workload,
            instance: attributes.instance(),
            hints: SpanHints {
                names_pod: attributes.names_pod(),
                has_logical_namespace: attributes.location.is_logical(),
                ..attributes.hints
            },
        }
    }

    /// What the process or resource does not say is taken from the span's own attributes.
    pub fn push(&mut self, mut span: Span, origin: Origin) {
        span.service = origin.service;
        span.hints.is_scheduled |= origin.hints.is_scheduled;
        span.hints.language = origin.hints.language.or(span.hints.language);
        if origin.instance != 0 {
            (span.instance, span.hints.names_pod) = (origin.instance, origin.hints.names_pod);
        }
        if origin.namespace != Name::default() {
            span.namespace = origin.namespace;
            span.hints.has_logical_namespace = origin.hints.has_logical_namespace;
        }
        if origin.workload != Name::default() {
            span.workload = origin.workload;
        }
        self.emit(span);
    }

    pub fn emit(&mut self, span: Span) {
        self.spans += 1;
        self.read_limit.reset();
        self.sink.push(span);
    }

    /// Call this before a span waits for its process or resource. `count` spans are waiting
    /// already.
    pub fn hold(&self, count: usize) -> Result<(), String> {
        self.read_limit.reset();
        let cause = "spans before the process or resource that they belong to";
        if count <= MAX_PENDING_SPANS {
            return Ok(());
        }
        Err(format!("has over {MAX_PENDING_SPANS} {cause}"))
    }
}

/// Who recorded a span.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    service: Name,
    namespace: Name,
    workload: Name,
    instance: u32,
    hints: SpanHints,
}
