//! The search APIs of Jaeger, old and new, and of Tempo.

use std::fmt;

use serde_json::Value;
use tailfit_inputs::list;

use super::{add_line, outline};
use crate::{Endpoint, SourceError, TimeRange};

/// How many traces are asked of Tempo at once.
const PARALLEL: usize = 8;

/// The kinds of trace store.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Jaeger's `/api/traces`.
    Jaeger,
    /// Jaeger's `/api/v3/traces`.
    JaegerV3,
    /// Tempo.
    Tempo,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Jaeger => "Jaeger",
            Self::JaegerV3 => "Jaeger (API v3)",
            Self::Tempo => "Tempo",
        })
    }
}

/// A trace store that has answered.
pub struct Store<'a> {
    pub(super) endpoint: &'a Endpoint,
    /// Which API it speaks.
    pub kind: Kind,
    /// The services that it lists. Tempo is not asked.
    pub services: Vec<String>,
}

pub(super) struct Search<'a> {
    /// Only Tempo can search without one.
    pub service: Option<&'a str>,
    pub operation: Option<&'a str>,
    pub range: TimeRange,
    pub limit: usize,
}

#[derive(Default)]
pub(super) struct Found {
    /// For each trace, the services that it is known to reach, in that order.
    pub paths: Vec<Vec<String>>,
    /// Jaeger answers with the traces, as lines.
    pub lines: Vec<u8>,
    /// Tempo answers with their ids.
    pub ids: Vec<String>,
}

impl<'a> Store<'a> {
    /// Finds out what answers at `endpoint`.
    pub fn detect(endpoint: &'a Endpoint, range: TimeRange) -> Result<Self, SourceError> {
        for (kind, path, key) in [
            (Kind::Jaeger, "/api/services", "data"),
            (Kind::JaegerV3, "/api/v3/services", "services"),
        ] {
            // With no services yet, the new API leaves the key out.
            let is_list =
                |reply: &Value| reply.get(key).is_some() || *reply == serde_json::json!({});
            if let Some(reply) = endpoint.probe(path, &[])?.filter(is_list) {
                let names = list(&reply[key]).iter().filter_map(Value::as_str);
                let is_own = |name: &&str| *name == "jaeger" || name.starts_with("jaeger-");
                let services = names.filter(|name| !is_own(name)).map(str::to_owned).collect();
                return Ok(Self { endpoint, kind, services });
            }
        }
        let range = TimeRange::ending(range.end, range.seconds().min(60.0));
        let search = tempo_query(&Search { service: None, operation: None, range, limit: 1 });
        match endpoint.probe("/api/search", &search)? {
            Some(reply) if reply.is_object() => Ok(Self { endpoint, kind: Kind::Tempo, services: Vec::new() }),
            _ => Err(endpoint.error(
                "is neither Jaeger's query service (port 16686) nor Tempo's (port 3200); if it is served under a path, add that",
            )),
        }
    }

    pub(super) fn search(&self, search: &Search<'_>) -> Result<Found, SourceError> {
        let Search { service, operation, range: TimeRange { start, end }, limit } = *search;
        let (path, keys, times) = match self.kind {
            Kind::Tempo => return self.search_tempo(search),
            Kind::Jaeger => (
                "/api/traces",
                ["service", "operation", "start", "end", "limit"],
                [start, end].map(|time| time.as_microsecond().to_string()),
            ),
            Kind::JaegerV3 => (
                "/api/v3/traces",
                [
                    "query.service_name",
                    "query.operation_name",
                    "query.start_time_min",
                    "query.start_time_max",
                    "query.num_traces",
                ],
                [start, end].map(|time| time.to_string()),
            ),
        };
        let [start, end] = times.map(Some);
        let values = [
            service.map(Into::into),
            operation.map(Into::into),
            start,
            end,
            Some(limit.to_string()),
        ];
        let query: Vec<_> =
            keys.into_iter().zip(values).filter_map(|(key, value)| Some((key, value?))).collect();
        let body = match self.endpoint.get(path, &query) {
            // That is how the new API says that nothing matched.
            Err(error) if error.is_absent() && self.kind == Kind::JaegerV3 => Vec::new(),
            reply => reply?,
        };
        let paths = outline::read(&body).map_err(|error| self.endpoint.error(error))?;
        let mut lines = Vec::new();
        if !paths.is_empty() {
            add_line(&mut lines, &body);
        }
        Ok(Found { paths, lines, ids: Vec::new() })
    }

    fn search_tempo(&self, search: &Search<'_>) -> Result<Found, SourceError> {
        let body = self.endpoint.get("/api/search", &tempo_query(search))?;
        let reply: Value = serde_json::from_slice(&body).map_err(|error| {
            self.endpoint.error(format!("its search did not answer with JSON: {error}"))
        })?;
        let mut found = Found::default();
        for summary in list(&reply["traces"]) {
            let is_id = |id: &&str| id.len() <= 32 && id.bytes().all(|it| it.is_ascii_hexdigit());
            // A summary's id has lost its leading zeros.
            found
                .ids
                .extend(summary["traceID"].as_str().filter(is_id).map(|id| format!("{id:0>32}")));
            let services = summary["rootServiceName"].as_str().into_iter().chain(search.service);
            found.paths.push(services.map(str::to_owned).collect());
        }
        Ok(found)
    }

    /// Tempo's traces, as lines. One that has expired since the search is left out.
    pub(super) fn download(&self, ids: &[String]) -> Result<Vec<u8>, SourceError> {
        let one = |id: &String| {
            let mut replies = ["/api/traces", "/api/v2/traces"]
                .into_iter()
                .map(|path| self.endpoint.get(&format!("{path}/{id}"), &[]));
            replies.find(|reply| !reply.as_ref().is_err_and(SourceError::is_absent)).transpose()
        };
        let share = |ids: &[String]| {
            let mut lines = Vec::new();
            for id in ids {
                one(id)?.into_iter().for_each(|body| add_line(&mut lines, &body));
            }
            Ok(lines)
        };
        std::thread::scope(|scope| {
            let shares = ids.chunks(ids.len().div_ceil(PARALLEL).max(1));
            let running: Vec<_> = shares.map(|ids| scope.spawn(move || share(ids))).collect();
            let ended = running.into_iter().map(|it| {
                it.join().unwrap_or_else(|_| Err(self.endpoint.error("a download failed")))
            });
            Ok(ended.collect::<Result<Vec<_>, SourceError>>()?.concat())
        })
    }
}

fn tempo_query(search: &Search<'_>) -> [(&'static str, String); 4] {
    // TraceQL quotes text as JSON does.
    let equals =
        |field: &str, text: Option<&str>| Some(format!("{field} = {}", Value::from(text?)));
    let conditions =
        [equals("resource.service.name", search.service), equals("name", search.operation)];
    let conditions: Vec<String> = conditions.into_iter().flatten().collect();
    let start = search.range.start.as_second();
    [
        ("q", format!("{{{}}}", conditions.join(" && "))),
        ("start", start.to_string()),
        ("end", search.range.end.as_second().max(start + 1).to_string()),
        ("limit", search.limit.to_string()),
    ]
}
