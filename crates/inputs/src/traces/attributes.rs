//! The few attributes that matter, under their old and new OpenTelemetry names.

use std::fmt;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use tailfit_core::{Span, SpanHints, SpanKind, SpanSink};

use super::hints;
use super::location::Location;
use super::scalar::Scalar;

/// The keys that identify a pod, the most reliable first.
const INSTANCE_KEYS: [&str; 6] =
    ["k8s.pod.name", "k8s.pod.uid", "service.instance.id", "host.name", "hostname", "ip"];
const SWITCHING_PROTOCOLS: f64 = 101.0;
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

/// What the tags of a span, a process or a resource say.
#[derive(Default)]
pub(super) struct Attributes {
    pub service: Option<String>,
    pub location: Location,
    pub hints: SpanHints,
    instance: Option<(usize, u32)>,
    kind: SpanKind,
    route: Option<String>,
    path: Option<String>,
    method: Option<&'static str>,
    database: bool,
    pub failed: bool,
    probabilistic: bool,
    sampler_param: Option<f64>,
    sampled: Option<f32>,
}

impl Attributes {
    pub fn note(&mut self, key: &str, value: &Scalar<'_>) {
        let owned = || value.text().map(str::to_owned);
        match key {
            "service.name" => self.service = owned(),
            "span.kind" => self.kind = kind(value),
            "http.route" => self.route = owned(),
            "url.path" | "http.target" | "http.path" | "http.url" | "url.full" => {
                self.path = self.path.take().or_else(|| path_of(value.text()?));
            }
            "http.method" | "http.request.method" => self.method = value.text().and_then(method),
            "db.system" | "db.system.name" | "db.type" | "db.statement" | "db.query.text"
            | "sql.query" => self.database = true,
            "error" => self.failed |= value.float() != Some(0.0) && value.text() != Some("false"),
            "http.status_code" | "http.response.status_code" => {
                self.failed |= value.float() >= Some(500.0);
                self.hints.is_stream |= value.float() == Some(SWITCHING_PROTOCOLS);
            }
            "sampler.type" => self.probabilistic = value.text() == Some("probabilistic"),
            "sampler.param" => self.sampler_param = value.float(),
            "w3c.tracestate" => self.sampled = value.text().and_then(sampling_probability),
            _ => {
                hints::note(&mut self.hints, key, value);
                self.location.note(key, value.text().unwrap_or_default());
                let rank = INSTANCE_KEYS.iter().position(|known| *known == key);
                let seen = rank
                    .and_then(|rank| Some((rank, FxBuildHasher.hash_one(value.text()?) as u32)));
                self.instance = self.instance.into_iter().chain(seen).min();
            }
        }
    }

    pub fn instance(&self) -> u32 {
        self.instance.map_or(0, |(_, instance)| instance)
    }

    /// Whether a pod's name or uid is what tells instances apart.
    pub fn names_pod(&self) -> bool {
        self.instance.is_some_and(|(rank, _)| INSTANCE_KEYS[rank].starts_with("k8s.pod"))
    }

    /// Fills in what `span` takes from its name and these attributes.
    pub fn complete(&self, mut span: Span, name: Option<&str>, sink: &mut dyn SpanSink) -> Span {
        if span.kind == SpanKind::Unspecified {
            span.kind = self.kind;
        }
        let name = name.unwrap_or("unnamed");
        let is_entry = span.kind == SpanKind::Server || span.parent.is_none();
        let route = is_entry.then(|| self.route_name(name)).flatten();
        let stated = self.sampler_param.filter(|p| self.probabilistic && (1e-9..=1.0).contains(p));
        let is_call = self.hints.is_call || self.route.is_some() || self.method.is_some();
        let (namespace, workload) = self.location.intern(sink);
        Span {
            namespace,
            workload,
            hints: SpanHints {
                is_call,
                names_pod: self.names_pod(),
                has_logical_namespace: self.location.is_logical(),
                ..self.hints
            },
            operation: sink.operation(route.as_deref().unwrap_or(name)),
            instance: self.instance(),
            database: self.database,
            failed: span.failed || self.failed,
            sampled: span.sampled.or(self.sampled).or(stated.map(|probability| probability as f32)),
            ..span
        }
    }

    /// The method and route, if the attributes give them more exactly than the span's name does.
    fn route_name(&self, name: &str) -> Option<String> {
        let is_bare = name == "HTTP" || method(name.trim_start_matches("HTTP ")).is_some();
        let route = self.route.as_deref().or(self.path.as_deref().filter(|_| is_bare))?;
        // The name's own prefix is kept, so that spans with and without a route fold together.
        let prefix = match name.split_once(" /") {
            Some((prefix, _)) => Some(prefix),
            None if is_bare => Some(name),
            None if name.starts_with('/') => None,
            None => self.method,
        };
        Some(prefix.map_or_else(|| route.to_owned(), |prefix| format!("{prefix} {route}")))
    }
}

fn method(text: &str) -> Option<&'static str> {
    METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(text))
}

fn path_of(url: &str) -> Option<String> {
    let path = match url.split_once("://") {
        Some((_, rest)) if !url.starts_with('/') => rest.find('/').map_or("/", |at| &rest[at..]),
        _ => url,
    };
    path.starts_with('/').then(|| path.to_owned())
}

/// The probability that a trace state such as `ot=th:c` stands for.
pub(super) fn sampling_probability(trace_state: &str) -> Option<f32> {
    let ours = trace_state.split(',').find_map(|entry| entry.trim().strip_prefix("ot="))?;
    let digits = ours.split(';').find_map(|entry| entry.strip_prefix("th:"))?;
    let padding = 14usize.checked_sub(digits.len())?;
    let threshold = u64::from_str_radix(digits, 16).ok()? << (4 * padding);
    Some((1.0 - threshold as f64 / (1u64 << 56) as f64) as f32).filter(|p| *p >= 1e-9)
}

/// OTLP's number, or any format's name.
pub(super) fn kind(value: &Scalar<'_>) -> SpanKind {
    const KINDS: [(&str, SpanKind); 5] = [
        ("internal", SpanKind::Internal),
        ("server", SpanKind::Server),
        ("client", SpanKind::Client),
        ("producer", SpanKind::Producer),
        ("consumer", SpanKind::Consumer),
    ];
    let name = value.text().unwrap_or_default();
    let name = name.strip_prefix("SPAN_KIND_").unwrap_or(name);
    let by_name = || KINDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    let by_number = || KINDS.get((value.float()? as usize).checked_sub(1)?);
    by_name().or_else(by_number).map_or(SpanKind::Unspecified, |(_, kind)| *kind)
}

/// Reads a list of `{key, value}`, as Jaeger and OTLP write, or a map, as Zipkin does.
impl<'de> Deserialize<'de> for Attributes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"), expecting = "an attribute")]
struct Pair<'a> {
    key: Scalar<'a>,
    value: Scalar<'a>,
}

impl<'de> Visitor<'de> for Attributes {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("tags or attributes")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut pairs: A) -> Result<Self, A::Error> {
        while let Some(Pair { key, value }) = pairs.next_element()? {
            self.note(key.text().unwrap_or_default(), &value);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<Scalar<'de>, _>()? {
            self.note(key.text().unwrap_or_default(), &value);
        }
        Ok(self)
    }
}
