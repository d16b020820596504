//! Spans and processes in Jaeger's JSON.

use serde::Deserialize;
use tailfit_core::{Span, SpanRef, SpanSink};

use super::attributes::Attributes;
use super::scalar::{CappedList, Scalar};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Jaeger process")]
pub(super) struct Process {
    pub service_name: Option<String>,
    pub tags: Attributes,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a Jaeger span")]
pub(super) struct JaegerSpan<'a> {
    #[serde(rename = "traceID")]
    trace_id: Scalar<'a>,
    #[serde(rename = "spanID")]
    span_id: Scalar<'a>,
    #[serde(rename = "parentSpanID")]
    parent_span_id: Scalar<'a>,
    operation_name: Scalar<'a>,
    references: CappedList<Reference<'a>>,
    start_time: Scalar<'a>,
    duration: Scalar<'a>,
    tags: Attributes,
    #[serde(rename = "processID")]
    pub process_id: Scalar<'a>,
    pub process: Option<Process>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"), expecting = "a span reference")]
struct Reference<'a> {
    #[serde(rename = "refType")]
    kind: Scalar<'a>,
    #[serde(rename = "traceID")]
    trace_id: Scalar<'a>,
    #[serde(rename = "spanID")]
    span_id: Scalar<'a>,
}

impl JaegerSpan<'_> {
    /// The span, still without its service.
    pub fn convert(&self, sink: &mut dyn SpanSink) -> Result<Span, String> {
        let trace = self.trace_id.trace_id().ok_or("a Jaeger span has no traceID")?;
        let references = || {
            self.references.0.iter().filter_map(|reference| {
                let to = reference.trace_id.trace_id().unwrap_or(trace);
                let follows = reference.kind.text() == Some("FOLLOWS_FROM");
                Some((SpanRef(to, reference.span_id.span_id()?), follows))
            })
        };
        let in_trace = |follows| references().find(|(to, kind)| to.0 == trace && *kind == follows);
        let parent = in_trace(false).or_else(|| in_trace(true));
        let span = Span {
            trace,
            id: self.span_id.span_id().ok_or("a Jaeger span has no spanID")?,
            parent: parent.map(|(to, _)| to.1).or(self.parent_span_id.span_id()),
            follows: parent.is_some_and(|(_, follows)| follows),
            link: references().map(|(to, _)| to).find(|to| to.0 != trace),
            start: self.start_time.time(1000, "startTime")?.unwrap_or_default(),
            duration: self.duration.time(1000, "duration")?,
            ..Span::default()
        };
        Ok(self.tags.complete(span, self.operation_name.text(), sink))
    }
}
