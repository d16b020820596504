//! Invented spans, written in each format.

use base64::Engine;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::{resource::v1::Resource, trace::v1 as proto};
use prost::Message;
use serde_json::{Value, json};

const EPOCH_MICROS: u64 = 1_700_000_000_000_000;
const KINDS: [&str; 6] = ["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"];

#[derive(Clone)]
pub struct Span {
    pub trace: u64,
    pub id: u64,
    /// Zero for none.
    pub parent: u64,
    pub service: String,
    pub name: String,
    pub kind: usize,
    pub millis: [f64; 2],
    pub tags: Vec<(&'static str, String)>,
    /// More keys for OTLP's JSON.
    pub extra: Value,
}

pub fn span(id: u64, parent: u64, service: &str, millis: [f64; 2]) -> Span {
    let (service, name) = (service.into(), "op".into());
    Span {
        trace: 1,
        id,
        parent,
        service,
        name,
        kind: 0,
        millis,
        tags: Vec::new(),
        extra: json!({}),
    }
}

impl Span {
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }
    pub fn server(self) -> Self {
        Self { kind: 2, ..self }
    }
    pub fn client(self) -> Self {
        Self { kind: 3, ..self }
    }
    pub fn producer(self) -> Self {
        Self { kind: 4, ..self }
    }
    pub fn consumer(self) -> Self {
        Self { kind: 5, ..self }
    }
    pub fn in_trace(self, trace: u64) -> Self {
        Self { trace, ..self }
    }
    pub fn later(self, millis: f64) -> Self {
        Self { millis: self.millis.map(|time| time + millis), ..self }
    }
    pub fn tagged(mut self, key: &'static str, value: &str) -> Self {
        self.tags.push((key, value.into()));
        self
    }
    pub fn with(self, extra: Value) -> Self {
        Self { extra, ..self }
    }

    fn micros(&self) -> [u64; 2] {
        self.millis.map(|time| EPOCH_MICROS.saturating_add_signed((time * 1000.0).round() as i64))
    }

    /// One resource. The old dialect has base64 ids, named kinds and another key for its scopes.
    pub fn otlp(&self, old: bool) -> Value {
        let id = |bytes: &[u8]| match old {
            true => base64::engine::general_purpose::STANDARD.encode(bytes),
            false => bytes.iter().map(|byte| format!("{byte:02X}")).collect(),
        };
        let attribute =
            |key: &str, value: &str| json!({"key": key, "value": {"stringValue": value}});
        let mut span = json!({
            "traceId": id(&u128::from(self.trace).to_be_bytes()),
            "spanId": id(&self.id.to_be_bytes()),
            "parentSpanId": if self.parent == 0 { String::new() } else { id(&self.parent.to_be_bytes()) },
            "name": self.name,
            "kind": if old { json!(format!("SPAN_KIND_{}", KINDS[self.kind])) } else { json!(self.kind) },
            "startTimeUnixNano": (self.micros()[0] * 1000).to_string(),
            "endTimeUnixNano": self.micros()[1] * 1000,
            "attributes": self.tags.iter().map(|(key, value)| attribute(key, value)).collect::<Value>(),
        });
        span.as_object_mut().unwrap().extend(self.extra.as_object().unwrap().clone());
        let resource = json!({"attributes": [attribute("service.name", &self.service)]});
        match old {
            true => {
                json!({"instrumentationLibrarySpans": [{"spans": [span]}], "resource": resource})
            }
            false => json!({"resource": resource, "scopeSpans": [{"spans": [span]}]}),
        }
    }

    pub fn zipkin(&self) -> Value {
        let [start, end] = self.micros();
        json!({
            "traceId": format!("{:x}", self.trace),
            "id": format!("{:016x}", self.id),
            "parentId": (self.parent != 0).then(|| format!("{:016x}", self.parent)),
            "name": self.name,
            "kind": (self.kind > 1).then_some(KINDS[self.kind]),
            "timestamp": start,
            "duration": end - start,
            "localEndpoint": {"serviceName": self.service},
            "tags": self.tags.iter().map(|(key, value)| (*key, value.as_str())).collect::<Value>(),
        })
    }

    fn jaeger(&self) -> Value {
        let ([start, end], trace) = (self.micros(), format!("{:016x}", self.trace));
        let parent = json!([{"refType": "CHILD_OF", "traceID": trace, "spanID": format!("{:x}", self.parent)}]);
        let kind = ("span.kind", KINDS[self.kind].to_lowercase());
        let tags =
            self.tags.iter().chain([&kind]).map(|(key, value)| json!({"key": key, "value": value}));
        json!({
            "traceID": trace,
            "spanID": format!("{:016x}", self.id),
            "operationName": self.name,
            "references": (self.parent != 0).then_some(parent),
            "startTime": start,
            "duration": end - start,
            "tags": tags.collect::<Value>(),
            "processID": format!("p-{}", self.service),
        })
    }

    fn protobuf(&self) -> proto::ResourceSpans {
        let attribute = |key: &str, value: &str| KeyValue {
            key: key.into(),
            value: Some(AnyValue { value: Some(any_value::Value::StringValue(value.into())) }),
            ..KeyValue::default()
        };
        let span = proto::Span {
            trace_id: u128::from(self.trace).to_be_bytes().into(),
            span_id: self.id.to_be_bytes().into(),
            parent_span_id: if self.parent == 0 {
                Vec::new()
            } else {
                self.parent.to_be_bytes().into()
            },
            name: self.name.clone(),
            kind: self.kind as i32,
            start_time_unix_nano: self.micros()[0] * 1000,
            end_time_unix_nano: self.micros()[1] * 1000,
            attributes: self.tags.iter().map(|(key, value)| attribute(key, value)).collect(),
            ..proto::Span::default()
        };
        proto::ResourceSpans {
            resource: Some(Resource {
                attributes: vec![attribute("service.name", &self.service)],
                ..Resource::default()
            }),
            scope_spans: vec![proto::ScopeSpans {
                spans: vec![span],
                ..proto::ScopeSpans::default()
            }],
            ..proto::ResourceSpans::default()
        }
    }
}

pub fn resources(spans: &[Span], old: bool) -> Value {
    spans.iter().map(|span| span.otlp(old)).collect()
}

/// A line for each span, so every trace is split over lines.
pub fn otlp_lines(spans: &[Span]) -> String {
    spans.iter().map(|span| format!("{}\n", json!({"resourceSpans": [span.otlp(false)]}))).collect()
}

pub fn jaeger_trace(spans: &[Span]) -> Value {
    let process = |span: &Span| {
        (format!("p-{}", span.service), json!({"serviceName": span.service, "tags": null}))
    };
    json!({
        "traceID": format!("{:016x}", spans[0].trace),
        "spans": spans.iter().map(Span::jaeger).collect::<Value>(),
        "processes": spans.iter().map(process).collect::<Value>(),
    })
}

pub fn protobuf(spans: &[Span]) -> Vec<u8> {
    proto::TracesData { resource_spans: spans.iter().map(Span::protobuf).collect() }.encode_to_vec()
}
