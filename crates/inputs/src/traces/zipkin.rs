//! Spans in Zipkin's v2 JSON.

use serde::Deserialize;
use serde::de::{IgnoredAny, MapAccess};
use tailfit_core::Span;

use super::attributes::{self, Attributes};
use super::output::Output;
use super::scalar::Scalar;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Zipkin endpoint")]
struct Endpoint {
    service_name: Option<String>,
    ipv4: Option<String>,
}

/// Gathered key by key, since only its keys tell a Zipkin span from another format's envelope.
#[derive(Default)]
pub(super) struct ZipkinSpan<'a> {
    trace_id: Scalar<'a>,
    id: Scalar<'a>,
    parent_id: Scalar<'a>,
    name: Scalar<'a>,
    kind: Scalar<'a>,
    timestamp: Scalar<'a>,
    duration: Scalar<'a>,
    shared: Scalar<'a>,
    endpoint: Option<Endpoint>,
    tags: Attributes,
    is_v1: bool,
}

impl<'de> ZipkinSpan<'de> {
    /// Reads the value of `key`, and keeps it if a Zipkin span has such a key.
    pub fn take<A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        match key {
            "traceId" => self.trace_id = map.next_value()?,
            "id" => self.id = map.next_value()?,
            "parentId" => self.parent_id = map.next_value()?,
            "name" => self.name = map.next_value()?,
            "kind" => self.kind = map.next_value()?,
            "timestamp" => self.timestamp = map.next_value()?,
            "duration" => self.duration = map.next_value()?,
            "shared" => self.shared = map.next_value()?,
            "localEndpoint" => self.endpoint = map.next_value()?,
            "tags" => self.tags = map.next_value()?,
            _ => {
                self.is_v1 |= key == "binaryAnnotations";
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    /// Emits the span, if the object was one.
    pub fn finish(self, output: &mut Output<'_>) -> Result<(), String> {
        let (trace, id) = match (self.trace_id.trace_id(), self.id.span_id()) {
            (Some(trace), Some(id)) => (trace, id),
            _ if self.endpoint.is_some() => return Err("a Zipkin span has no traceId or id".into()),
            _ => return Ok(()),
        };
        if self.is_v1 {
            return Err("this is Zipkin v1; export the traces from /api/v2".into());
        }
        let span = Span {
            trace,
            id,
            parent: self.parent_id.span_id(),
            kind: attributes::kind(&self.kind),
            start: self.timestamp.time(1000, "timestamp")?.unwrap_or_default(),
            duration: self.duration.time(1000, "duration")?,
            shared: self.shared.float() == Some(1.0),
            ..Span::default()
        };
        let span = self.tags.complete(span, self.name.text(), output.sink);
        let endpoint = self.endpoint.unwrap_or_default();
        let mut host = self.tags;
        host.note("ip", &endpoint.ipv4.map_or(Scalar::Absent, |ip| Scalar::Text(ip.into())));
        let origin = output.origin(endpoint.service_name.as_deref(), &host);
        output.push(span, origin);
        Ok(())
    }
}
