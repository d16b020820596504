//! The search APIs of Jaeger, old and new, and of Tempo.

use std::fmt;

use jiff::Timestamp;
use serde_json::Value;
use tailfit_inputs::list;

use super::reply::{self, ReplySummary, add_line};
use crate::endpoint::WEB_PAGE;
use crate::{Endpoint, Result, SourceError, TimeRange};

/// How many traces are downloaded from Tempo at once.
const PARALLEL_DOWNLOADS: usize = 8;
/// Tempo 3 hides its newest 30 s by default, and answers a search that starts within them with the
/// last 15 minutes. The rest allows for a clock that differs from ours.
const TEMPO_CUTOFF_SECONDS: f64 = 35.0;
/// A trace that ended this many seconds before a search's start shows that Tempo moved the start.
const STRAY_SECONDS: f64 = 60.0;
/// Tempo never moves the start of a search that is older than this.
const MOVED_START_SECONDS: f64 = 900.0;
/// On Cassandra, Jaeger reads only this many of a service's spans for each trace that it is asked for.
const SPANS_READ_PER_TRACE: usize = 3;
const MAX_LIMIT_RAISES: usize = 4;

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

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    /// Only Tempo can search without one.
    pub service: Option<&'a str>,
    pub operation: Option<&'a str>,
    pub range: TimeRange,
    pub limit: usize,
}

impl<'a> Search<'a> {
    /// For all of the service's operations.
    pub fn new(service: Option<&'a str>, range: TimeRange, limit: usize) -> Self {
        Self { service, operation: None, range, limit }
    }
}

#[derive(Default)]
pub(super) struct SearchResult {
    /// For each trace, the services that it is known to reach, in that order.
    pub paths: Vec<Vec<String>>,
    /// Jaeger answers with the traces, as lines.
    pub lines: Vec<u8>,
    /// Tempo answers with the ids of the traces.
    pub ids: Vec<String>,
    /// The most spans that any one service has in `lines`.
    max_service_spans: usize,
    /// Whether the store may have more that match.
    pub is_truncated: bool,
    /// Whether Tempo searched an earlier time than it was asked to. Those traces are left out.
    pub is_wrong_time: bool,
}

/// Tempo's traces.
#[derive(Default)]
pub(super) struct Downloaded {
    pub lines: Vec<u8>,
    /// How many were over Tempo's limit on the size of a trace, and are left out.
    pub too_large: usize,
}

impl Kind {
    /// The latest time, up to `end`, that the store can search correctly.
    pub(super) fn searchable_until(self, end: Timestamp) -> Timestamp {
        match self {
            Self::Tempo => end.min(TimeRange::ending(Timestamp::now(), TEMPO_CUTOFF_SECONDS).start),
            Self::Jaeger | Self::JaegerV3 => end,
        }
    }
}

impl<'a> Store<'a> {
    /// Finds out what answers at `endpoint`.
    pub fn detect(endpoint: &'a Endpoint, range: TimeRange) -> Result<Self> {
        // Jaeger answers an unknown route with its home page, so one web page does not prove that
        // there is a login.
        let mut saw_page = false;
        let mut probe = |path: &str, query: &[(&str, String)]| match endpoint.probe(path, query) {
            Err(error) if error.is_web_page => {
                saw_page = true;
                Ok(None)
            }
            reply => reply,
        };
        for (kind, path, key) in [
            (Kind::Jaeger, "/api/services", "data"),
            (Kind::JaegerV3, "/api/v3/services", "services"),
        ] {
            // With no services yet, the new API leaves the key out.
            let is_list =
                |reply: &Value| reply.get(key).is_some() || *reply == serde_json::json!({});
            if let Some(reply) = probe(path, &[])?.filter(is_list) {
                let names = list(&reply[key]).iter().filter_map(Value::as_str);
                let is_own = |name: &&str| *name == "jaeger" || name.starts_with("jaeger-");
                let services = names.filter(|name| !is_own(name)).map(str::to_owned).collect();
                return Ok(Self { endpoint, kind, services });
            }
        }
        let range =
            TimeRange::ending(Kind::Tempo.searchable_until(range.end), range.seconds().min(60.0));
        let search = tempo_query(&Search::new(None, range, 1));
        if probe("/api/search", &search)?.is_some_and(|reply| reply.is_object()) {
            return Ok(Self { endpoint, kind: Kind::Tempo, services: Vec::new() });
        }
        let neither = "is neither Jaeger's query service (port 16686) nor Tempo's (port 3200); if it is served under a path, add the path to the address";
        Err(match saw_page {
            true => endpoint.error(format!("{WEB_PAGE}. Otherwise, the server {neither}")),
            false => endpoint.error(neither),
        })
    }

    /// Searches again with a higher limit while the reply may have been truncated by a count of
    /// spans. Such a reply has fewer traces than the limit.
    pub(super) fn search_fully(&self, search: &Search<'_>) -> Result<SearchResult> {
        let mut limit = search.limit;
        let mut found = self.search(search)?;
        for raises in 0..=MAX_LIMIT_RAISES {
            let is_full = found.paths.len() >= search.limit;
            found.is_truncated = is_full || found.max_service_spans >= limit * SPANS_READ_PER_TRACE;
            if is_full || !found.is_truncated || raises == MAX_LIMIT_RAISES {
                break;
            }
            let spans_needed = found.max_service_spans * search.limit / found.paths.len().max(1);
            limit = 2 * limit.max(spans_needed / SPANS_READ_PER_TRACE);
            found = self.search(&Search { limit, ..*search })?;
        }
        Ok(found)
    }

    pub(super) fn search(&self, search: &Search<'_>) -> Result<SearchResult> {
        let Search { service, operation, range: TimeRange { start, end }, limit } = *search;
        let (path, [service_key, operation_key], window) = match self.kind {
            Kind::Tempo => return self.search_tempo(search),
            Kind::Jaeger => {
                let [start, end] = [start, end].map(|time| time.as_microsecond().to_string());
                let window = [("start", start), ("end", end), ("limit", limit.to_string())];
                ("/api/traces", ["service", "operation"], window)
            }
            Kind::JaegerV3 => {
                let window = [
                    ("query.start_time_min", start.to_string()),
                    ("query.start_time_max", end.to_string()),
                    ("query.num_traces", limit.to_string()),
                ];
                ("/api/v3/traces", ["query.service_name", "query.operation_name"], window)
            }
        };
        let mut query = Vec::from_iter(service.map(|it| (service_key, it.to_owned())));
        query.extend(operation.map(|it| (operation_key, it.to_owned())));
        query.extend(window);
        let body = match self.endpoint.get(path, &query) {
            // API v3 answers 404 when nothing matches.
            Err(error) if error.is_not_found() && self.kind == Kind::JaegerV3 => Vec::new(),
            reply => reply?,
        };
        let ReplySummary { paths, max_service_spans } =
            reply::summarize(&body).map_err(|error| self.endpoint.error(error))?;
        let mut lines = Vec::new();
        if !paths.is_empty() {
            add_line(&mut lines, &body);
        }
        Ok(SearchResult { paths, lines, max_service_spans, ..SearchResult::default() })
    }

    fn search_tempo(&self, search: &Search<'_>) -> Result<SearchResult> {
        let body = self.endpoint.get("/api/search", &tempo_query(search))?;
        let reply: Value = serde_json::from_slice(&body).map_err(|error| {
            self.endpoint.error(format!("the answer to a search is not JSON: {error}"))
        })?;
        let mut found = SearchResult::default();
        let start = search.range.start;
        let is_recent = start > TimeRange::ending(Timestamp::now(), MOVED_START_SECONDS).start;
        let earliest = start.as_second() as f64 - STRAY_SECONDS;
        for summary in list(&reply["traces"]) {
            if is_recent && end_of(summary).is_some_and(|end| end < earliest) {
                found.is_wrong_time = true;
                continue;
            }
            let is_id = |id: &&str| id.len() <= 32 && id.bytes().all(|it| it.is_ascii_hexdigit());
            // A summary's id has lost its leading zeros.
            let id = summary["traceID"].as_str().filter(is_id);
            found.ids.extend(id.map(|id| format!("{id:0>32}")));
            let services = summary["rootServiceName"].as_str().into_iter().chain(search.service);
            found.paths.push(services.map(str::to_owned).collect());
        }
        Ok(found)
    }

    /// A trace that has expired since the search is left out.
    pub(super) fn download(&self, ids: &[String]) -> Result<Downloaded> {
        let download_one = |id: &String| {
            let mut replies = ["/api/traces", "/api/v2/traces"]
                .into_iter()
                .map(|path| self.endpoint.get(&format!("{path}/{id}"), &[]));
            replies.find(|reply| !reply.as_ref().is_err_and(SourceError::is_not_found)).transpose()
        };
        let batch = |ids: &[String]| {
            let mut batch = Downloaded::default();
            for id in ids {
                match download_one(id) {
                    Err(error) if error.is_unprocessable() => batch.too_large += 1,
                    Ok(Some(body)) if is_partial(&body) => batch.too_large += 1,
                    reply => reply?.into_iter().for_each(|it| add_line(&mut batch.lines, &it)),
                }
            }
            Ok::<_, SourceError>(batch)
        };
        std::thread::scope(|scope| {
            let batches = ids.chunks(ids.len().div_ceil(PARALLEL_DOWNLOADS).max(1));
            let running: Vec<_> = batches.map(|ids| scope.spawn(move || batch(ids))).collect();
            let mut all = Downloaded::default();
            for thread in running {
                let failed = |_| self.endpoint.error("the download of a trace failed");
                let batch = thread.join().map_err(failed)??;
                all.too_large += batch.too_large;
                all.lines.extend(batch.lines);
            }
            Ok(all)
        })
    }
}

/// When the trace of one of Tempo's summaries ended, in Unix seconds.
fn end_of(summary: &Value) -> Option<f64> {
    let start: f64 = summary["startTimeUnixNano"].as_str()?.parse().ok()?;
    Some(start / 1e9 + summary["durationMs"].as_f64().unwrap_or_default() / 1e3)
}

/// Tempo's API v2 returns part of a trace that is too large. API v1 refuses that trace.
fn is_partial(body: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Reply {
        status: String,
    }
    serde_json::from_slice(body).is_ok_and(|it: Reply| it.status.eq_ignore_ascii_case("partial"))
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
