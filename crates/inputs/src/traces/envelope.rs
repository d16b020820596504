//! Walks any supported JSON envelope down to its spans, holding as little as the format allows.

use std::collections::HashMap;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use tailfit_core::Span;

use super::attributes::Attributes;
use super::jaeger::{JaegerSpan, Process};
use super::otlp::{OtlpSpan, Resource};
use super::output::{Origin, Output};
use super::scalar::Scalar;
use super::zipkin::ZipkinSpan;

/// Where in the document a value is. At the first three levels, a list holds more values of that
/// level.
#[derive(Clone, Copy)]
enum Level {
    /// An envelope, a Jaeger trace or a Zipkin span.
    Document,
    ResourceSpans,
    ScopeSpans,
    OtlpSpans,
    JaegerSpans,
}

/// The state of a walk through one file.
pub(super) struct Walker<'a, 'b> {
    output: &'a mut Output<'b>,
    /// The current OTLP resource, once it has been read.
    resource: Option<Origin>,
    /// Spans that came before the resource or process that they belong to, with its position in
    /// `process_ids`.
    waiting: Vec<(Span, usize)>,
    process_ids: HashMap<String, usize>,
}

impl<'a, 'b> Walker<'a, 'b> {
    pub fn new(output: &'a mut Output<'b>) -> Self {
        Self { output, resource: None, waiting: Vec::new(), process_ids: HashMap::new() }
    }

    /// Reads every top-level JSON value.
    pub fn documents<'de, R: serde_json::de::Read<'de>>(
        &mut self,
        mut json: serde_json::Deserializer<R>,
    ) -> serde_json::Result<()> {
        loop {
            self.at(Level::Document).deserialize(&mut json)?;
            match json.end() {
                // The only syntax error that `end` gives is that another document follows.
                Err(error) if error.is_syntax() => {}
                done => return done,
            }
        }
    }

    fn at(&mut self, level: Level) -> Walk<'_, 'a, 'b> {
        Walk { walker: self, level }
    }

    fn envelope<'de, A: MapAccess<'de>>(&mut self, mut map: A) -> Result<(), A::Error> {
        let mut zipkin = ZipkinSpan::default();
        let mut processes: Option<HashMap<String, Process>> = None;
        while let Some(key) = map.next_key::<Scalar<'de>>()? {
            match key.text().unwrap_or_default() {
                "data" | "result" | "trace" => map.next_value_seed(self.at(Level::Document))?,
                "resourceSpans" | "resource_spans" | "batches" => {
                    self.output.recognised = true;
                    map.next_value_seed(self.at(Level::ResourceSpans))?;
                }
                "spans" => map.next_value_seed(self.at(Level::JaegerSpans))?,
                "processes" => processes = map.next_value()?,
                other => zipkin.take(other, &mut map)?,
            }
        }
        self.finish_jaeger_trace(processes.unwrap_or_default()).map_err(A::Error::custom)?;
        zipkin.finish(self.output).map_err(A::Error::custom)
    }

    fn jaeger_span(&mut self, raw: &JaegerSpan<'_>) -> Result<(), String> {
        let span = raw.convert(self.output.sink)?;
        if let Some(process) = &raw.process {
            let origin = self.output.origin(process.service_name.as_deref(), &process.tags);
            self.output.push(span, origin);
        } else {
            let id = raw.process_id.text().ok_or("a Jaeger span has no processID")?;
            self.output.hold(self.waiting.len())?;
            let next = self.process_ids.len();
            self.waiting.push((span, *self.process_ids.entry(id.into()).or_insert(next)));
        }
        Ok(())
    }

    fn finish_jaeger_trace(&mut self, processes: HashMap<String, Process>) -> Result<(), String> {
        if self.process_ids.is_empty() {
            return Ok(());
        }
        let mut ids: Vec<(String, usize)> = self.process_ids.drain().collect();
        ids.sort_by_key(|(_, position)| *position);
        let mut origins = Vec::new();
        for (id, _) in ids {
            let process = processes.get(&id).ok_or(format!("a trace has no process {id:?}"))?;
            origins.push(self.output.origin(process.service_name.as_deref(), &process.tags));
        }
        self.waiting.drain(..).for_each(|(span, process)| self.output.push(span, origins[process]));
        Ok(())
    }

    fn resource_spans<'de, A: MapAccess<'de>>(&mut self, mut map: A) -> Result<(), A::Error> {
        let earlier = self.waiting.len();
        while let Some(key) = map.next_key::<Scalar<'de>>()? {
            match key.text().unwrap_or_default() {
                "resource" => {
                    let resource = map.next_value::<Option<Resource>>()?.unwrap_or_default();
                    self.resource = Some(self.output.origin(None, &resource.attributes));
                }
                "scopeSpans"
                | "scope_spans"
                | "instrumentationLibrarySpans"
                | "instrumentation_library_spans" => {
                    map.next_value_seed(self.at(Level::ScopeSpans))?;
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        let resource = self.resource.take();
        for (span, _) in self.waiting.drain(earlier..) {
            let origin =
                resource.unwrap_or_else(|| self.output.origin(None, &Attributes::default()));
            self.output.push(span, origin);
        }
        Ok(())
    }

    fn scope_spans<'de, A: MapAccess<'de>>(&mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<Scalar<'de>>()? {
            match key.text() {
                Some("spans") => map.next_value_seed(self.at(Level::OtlpSpans))?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn otlp_span(&mut self, raw: &OtlpSpan<'_>) -> Result<(), String> {
        let span = raw.convert(self.output.sink)?;
        match self.resource {
            Some(origin) => self.output.push(span, origin),
            None => self.output.hold(self.waiting.len()).map(|()| self.waiting.push((span, 0)))?,
        }
        Ok(())
    }
}

struct Walk<'w, 'a, 'b> {
    walker: &'w mut Walker<'a, 'b>,
    level: Level,
}

impl<'de> DeserializeSeed<'de> for Walk<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.level {
            Level::Document => "traces from Jaeger, OTLP, Tempo or Zipkin",
            Level::ResourceSpans | Level::ScopeSpans => "a group of OTLP spans",
            Level::OtlpSpans | Level::JaegerSpans => "a list of spans",
        })
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.walker.output.recognised = true;
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Self { walker, level } = self;
        match level {
            Level::OtlpSpans => {
                let mut span = OtlpSpan::default();
                while items.next_element_seed(&mut span)?.is_some() {
                    walker.otlp_span(&span).map_err(A::Error::custom)?;
                    span = OtlpSpan::default();
                }
            }
            Level::JaegerSpans => {
                while let Some(span) = items.next_element()? {
                    walker.jaeger_span(&span).map_err(A::Error::custom)?;
                }
            }
            _ => {
                // An empty list is what a search that found nothing returns.
                walker.output.recognised |= items.next_element_seed(walker.at(level))?.is_none();
                while items.next_element_seed(walker.at(level))?.is_some() {}
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        match self.level {
            Level::Document => self.walker.envelope(map),
            Level::ResourceSpans => self.walker.resource_spans(map),
            Level::ScopeSpans => self.walker.scope_spans(map),
            Level::OtlpSpans | Level::JaegerSpans => {
                Err(A::Error::invalid_type(serde::de::Unexpected::Map, &self))
            }
        }
    }
}
