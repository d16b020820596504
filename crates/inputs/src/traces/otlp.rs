//! Spans in OTLP's JSON, and in the dialects of Tempo and of Jaeger's API v3.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use tailfit_core::{Nanos, Span, SpanRef, SpanSink};

use super::attributes::{self, Attributes, sampling_probability};
use super::scalar::{CappedList, Scalar};

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an OTLP resource")]
pub(super) struct Resource {
    pub attributes: Attributes,
}

#[derive(Default)]
pub(super) struct OtlpSpan<'a> {
    trace_id: Scalar<'a>,
    span_id: Scalar<'a>,
    parent_span_id: Scalar<'a>,
    trace_state: Scalar<'a>,
    name: Scalar<'a>,
    kind: Scalar<'a>,
    start: Scalar<'a>,
    end: Scalar<'a>,
    attributes: Attributes,
    links: CappedList<Link<'a>>,
    status: Option<Status<'a>>,
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Field {
    #[serde(alias = "trace_id")]
    TraceId,
    #[serde(alias = "span_id")]
    SpanId,
    #[serde(alias = "parent_span_id")]
    ParentSpanId,
    #[serde(alias = "trace_state")]
    TraceState,
    Name,
    Kind,
    #[serde(alias = "start_time_unix_nano")]
    StartTimeUnixNano,
    #[serde(alias = "end_time_unix_nano")]
    EndTimeUnixNano,
    Attributes,
    Links,
    Status,
    #[serde(other)]
    Other,
}

/// Fills a span in place. Derived code would copy it several times, which is slow.
impl<'de> DeserializeSeed<'de> for &mut OtlpSpan<'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for &mut OtlpSpan<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an OTLP span")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(field) = map.next_key()? {
            match field {
                Field::TraceId => self.trace_id = map.next_value()?,
                Field::SpanId => self.span_id = map.next_value()?,
                Field::ParentSpanId => self.parent_span_id = map.next_value()?,
                Field::TraceState => self.trace_state = map.next_value()?,
                Field::Name => self.name = map.next_value()?,
                Field::Kind => self.kind = map.next_value()?,
                Field::StartTimeUnixNano => self.start = map.next_value()?,
                Field::EndTimeUnixNano => self.end = map.next_value()?,
                Field::Attributes => self.attributes = map.next_value()?,
                Field::Links => self.links = map.next_value()?,
                Field::Status => self.status = map.next_value()?,
                Field::Other => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"), expecting = "a span's status")]
struct Status<'a> {
    code: Scalar<'a>,
}

/// The status code of an error.
pub(super) const ERROR: i32 = 2;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a span link")]
struct Link<'a> {
    #[serde(alias = "trace_id")]
    trace_id: Scalar<'a>,
    #[serde(alias = "span_id")]
    span_id: Scalar<'a>,
}

impl OtlpSpan<'_> {
    /// The span, still without its service.
    pub fn convert(&self, sink: &mut dyn SpanSink) -> Result<Span, String> {
        let start = self.start.time(1, "startTimeUnixNano")?.unwrap_or_default();
        let end = self.end.time(1, "endTimeUnixNano")?.unwrap_or_default();
        let link =
            |link: &Link<'_>| Some(SpanRef(link.trace_id.trace_id()?, link.span_id.span_id()?));
        let span = Span {
            trace: self.trace_id.trace_id().ok_or("an OTLP span has no traceId")?,
            id: self.span_id.span_id().ok_or("an OTLP span has no spanId")?,
            parent: self.parent_span_id.span_id(),
            link: self.links.0.iter().find_map(link),
            kind: attributes::kind(&self.kind),
            failed: self.status.as_ref().is_some_and(|Status { code }| {
                code.float() == Some(ERROR.into()) || code.text() == Some("STATUS_CODE_ERROR")
            }),
            start,
            duration: duration(start, end),
            sampled: self.trace_state.text().and_then(sampling_probability),
            ..Span::default()
        };
        Ok(self.attributes.complete(span, self.name.text(), sink))
    }
}

/// An unfinished span has an end of zero.
pub(super) fn duration(start: Nanos, end: Nanos) -> Option<Nanos> {
    (end > Nanos(0) && end >= start).then(|| end - start)
}
