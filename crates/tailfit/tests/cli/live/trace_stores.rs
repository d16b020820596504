//! An invented hour of traffic, and the trace stores that hold it.

use serde_json::{Value, json};

use super::server::{Reply, Request, Server};
use crate::spans::{Span, jaeger_trace, resources, span};

/// When the spans' time begins, in Unix seconds.
pub const EPOCH: f64 = 1_700_000_000.0;
pub const HOUR: &str = "--since 1h --until 2023-11-14T23:13:20Z";

/// `web` takes 2 ms and `api` the rest.
pub fn trace(id: u64, route: &str, second: f64, millis: f64) -> Vec<Span> {
    let spans = [
        span(1, 0, "web", [0.0, millis]).named(route).server(),
        span(2, 1, "web", [1.0, millis - 1.0]).client(),
        span(3, 2, "api", [1.0, millis - 1.0]).server(),
    ];
    spans.map(|span| span.in_trace(id).later(second * 1000.0)).into()
}

/// Traces spread evenly over the hour, each with the route and latency that `kind` gives it.
pub fn hour(count: u64, kind: impl Fn(u64) -> (&'static str, f64)) -> Vec<Vec<Span>> {
    let one =
        |id: u64| trace(id, kind(id).0, (id as f64 - 0.5) * 3600.0 / count as f64, kind(id).1);
    (1..=count).map(one).collect()
}

/// Latencies from 20 to 40 ms, evenly.
pub fn ordinary() -> Vec<Vec<Span>> {
    hour(400, |id| ("GET /", 20.0 + (id * 7 % 400) as f64 / 20.0))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Jaeger,
    /// A release without the old API, which answers unknown routes with its home page.
    JaegerV3,
    Tempo,
}

pub fn store(kind: Kind, traces: Vec<Vec<Span>>) -> Server {
    Server::new(answers(kind, traces))
}

pub fn answers(kind: Kind, traces: Vec<Vec<Span>>) -> impl Fn(&Request) -> Reply {
    move |request| {
        let text = |key: &str| request.query.get(key).map(String::as_str);
        // The newest first, which is no fair sample.
        let search =
            |service: Option<&str>, name: Option<&str>, [start, end]: [f64; 2], limit: &str| {
                let fits = |span: &Span| {
                    service.is_none_or(|it| it == span.service)
                        && name.is_none_or(|it| it == span.name)
                        && (start..=end).contains(&(EPOCH + span.millis[0] / 1000.0))
                };
                let found = traces.iter().rev().filter(|spans| spans.iter().any(fits));
                found.take(request.number(limit) as usize).collect::<Vec<_>>()
            };
        let reply = match (kind, request.path.as_str()) {
            (Kind::Jaeger, "/api/services") => json!({"data": ["api", "jaeger-query", "web"]}),
            (Kind::Jaeger, "/api/traces") => {
                let times = ["start", "end"].map(|key| request.number(key) / 1e6);
                let found = search(text("service"), text("operation"), times, "limit");
                json!({"data": found.into_iter().map(|it| jaeger_trace(it)).collect::<Value>(), "errors": null})
            }
            (Kind::JaegerV3, "/api/v3/services") => json!({"services": ["api", "web"]}),
            (Kind::JaegerV3, "/api/v3/traces") => {
                let second = |key| {
                    let time: jiff::Timestamp = text(key).unwrap().parse().unwrap();
                    time.as_duration().as_secs_f64()
                };
                let times = ["query.start_time_min", "query.start_time_max"].map(second);
                let [service, name] = ["query.service_name", "query.operation_name"].map(text);
                let found = search(service, name, times, "query.num_traces");
                if found.is_empty() {
                    let error = json!({"error": {"httpCode": 404, "message": "No traces found"}});
                    return (404, error.to_string());
                }
                let spans: Vec<Span> = found.into_iter().flatten().cloned().collect();
                json!({"result": {"resourceSpans": resources(&spans, false)}})
            }
            (Kind::JaegerV3, _) => return (200, "<!doctype html>".into()),
            (Kind::Tempo, "/api/search") => {
                let quoted =
                    |field: &str| Some(text("q")?.split_once(field)?.1.split('"').nth(1).unwrap());
                let times =
                    ["start", "end"].map(|key| request.query[key].parse::<i64>().unwrap() as f64);
                let found = search(quoted("service.name ="), quoted(" name ="), times, "limit");
                let summary = |it: &Vec<Span>| {
                    json!({
                        "traceID": format!("{:x}", it[0].trace),
                        "rootServiceName": it[0].service,
                        "startTimeUnixNano": format!("{:.0}", EPOCH * 1e9 + it[0].millis[0] * 1e6),
                    })
                };
                json!({"traces": found.into_iter().map(summary).collect::<Value>()})
            }
            (Kind::Tempo, path) if path.len() == "/api/traces/".len() + 32 => {
                let id = u64::from_str_radix(&path[path.len() - 16..], 16).unwrap();
                json!({"batches": resources(&traces[id as usize - 1], true)})
            }
            _ => return (404, "404 page not found".into()),
        };
        (200, serde_json::to_string_pretty(&reply).unwrap())
    }
}
