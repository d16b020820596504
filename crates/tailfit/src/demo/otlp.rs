//! Writes spans as OTLP JSON Lines, one trace a line.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tailfit_core::{Name, Names, Span, SpanKind, SpanSink, TraceId};

#[derive(Default)]
pub struct Writer {
    names: Names,
    /// By trace, then by service and pod.
    spans: BTreeMap<TraceId, BTreeMap<(Name, u32), Vec<Value>>>,
}

impl Writer {
    pub fn finish(self) -> String {
        let attribute =
            |key: &str, value: &str| json!({ "key": key, "value": { "stringValue": value } });
        let resource = |((service, pod), spans): ((Name, u32), Vec<Value>)| {
            let service = self.names.text(service);
            let attributes = [
                attribute("service.name", service),
                attribute("k8s.pod.name", &format!("{service}-{pod}")),
            ];
            json!({ "resource": { "attributes": attributes }, "scopeSpans": [{ "spans": spans }] })
        };
        let line = |trace: BTreeMap<_, _>| {
            format!(
                "{}\n",
                json!({ "resourceSpans": trace.into_iter().map(resource).collect::<Value>() })
            )
        };
        self.spans.into_values().map(line).collect()
    }
}

impl SpanSink for Writer {
    fn service(&mut self, name: &str) -> Name {
        self.names.intern(name)
    }

    fn operation(&mut self, name: &str) -> Name {
        self.names.intern(name)
    }

    fn push(&mut self, span: Span) {
        let kind = match span.kind {
            SpanKind::Unspecified => 0,
            SpanKind::Internal => 1,
            SpanKind::Server => 2,
            SpanKind::Client => 3,
            SpanKind::Producer => 4,
            SpanKind::Consumer => 5,
        };
        let mut json = json!({
            "traceId": span.trace.to_string(),
            "spanId": format!("{:016x}", span.id.0),
            "name": self.names.text(span.operation),
            "kind": kind,
            "startTimeUnixNano": span.start.0.to_string(),
            "endTimeUnixNano": (span.start + span.duration.unwrap_or_default()).0.to_string(),
        });
        match (span.parent, span.sampled) {
            (Some(parent), _) => json["parentSpanId"] = json!(format!("{:016x}", parent.0)),
            (None, Some(share)) => {
                let threshold = ((1.0 - f64::from(share)) * (1u64 << 56) as f64) as u64;
                json["traceState"] = json!(format!("ot=th:{threshold:014x}"));
            }
            (None, None) => {}
        }
        self.spans
            .entry(span.trace)
            .or_default()
            .entry((span.service, span.instance))
            .or_default()
            .push(json);
    }
}
