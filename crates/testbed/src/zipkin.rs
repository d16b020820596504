//! Spans in Zipkin's format, which every release of Jaeger takes.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

/// Further spans are dropped, so that memory does not fill while Jaeger is down.
const MAX_QUEUED_SPANS: usize = 20_000;

/// Where in a trace the work is. A request that is not traced has none.
#[derive(Clone, Copy)]
pub struct Context {
    pub trace: u64,
    /// Zero before the first span.
    pub span: u64,
}

impl Context {
    pub fn header(self) -> String {
        format!("00-{:032x}-{:016x}-01", self.trace, self.span)
    }

    pub fn from_header(text: &str) -> Option<Self> {
        let mut ids = text.split('-').skip(1).map(|hex| u64::from_str_radix(hex, 16).ok());
        Some(Self { trace: ids.next()??, span: ids.next()?? })
    }
}

pub fn random() -> u64 {
    RandomState::new().hash_one(())
}

/// A span that has begun.
pub struct OpenSpan {
    parent: Option<Context>,
    id: u64,
    start: SystemTime,
}

impl OpenSpan {
    pub fn under(parent: Option<Context>) -> Self {
        Self { parent, id: random(), start: SystemTime::now() }
    }

    pub fn context(&self) -> Option<Context> {
        self.parent.map(|parent| Context { span: self.id, ..parent })
    }
}

pub struct Reporter {
    service: String,
    pod: String,
    waiting: Mutex<Vec<Value>>,
}

impl Reporter {
    pub fn new(service: &str) -> Self {
        let pod = std::env::var("HOSTNAME").unwrap_or_default();
        Self { service: service.into(), pod, waiting: Mutex::default() }
    }

    pub fn close(&self, open: OpenSpan, name: &str, kind: &str, tag: Option<(&str, &str)>) {
        let Some(parent) = open.parent else { return };
        let micros = |since: SystemTime, until: SystemTime| {
            until.duration_since(since).unwrap_or_default().as_micros() as u64
        };
        let mut span = json!({
            "traceId": format!("{:016x}", parent.trace),
            "id": format!("{:016x}", open.id),
            "name": name,
            "kind": kind,
            "timestamp": micros(UNIX_EPOCH, open.start),
            "duration": micros(open.start, SystemTime::now()).max(1),
            "localEndpoint": {"serviceName": self.service},
            "tags": {"k8s.pod.name": self.pod},
        });
        if parent.span != 0 {
            span["parentId"] = format!("{:016x}", parent.span).into();
        }
        if let Some((key, value)) = tag {
            span["tags"][key] = value.into();
        }
        if let Ok(mut waiting) = self.waiting.lock()
            && waiting.len() < MAX_QUEUED_SPANS
        {
            waiting.push(span);
        }
    }

    /// The body of the next batch, if there is one.
    pub fn take(&self) -> Option<String> {
        let spans = std::mem::take(&mut *self.waiting.lock().ok()?);
        (!spans.is_empty()).then(|| Value::Array(spans).to_string())
    }
}
