//! Servers that answer without some of their data, or refuse to be asked not to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::backfill::endpoint;
use super::prometheus::Metrics;
use super::query::{calls_to, metrics_of, moment, poller};
use super::server::{Reply, Request, Server};
use super::trace_stores::*;
use crate::spans::otlp_lines;
use crate::support::*;

fn answer_with(request: &Request, key: &str, value: &Value) -> Reply {
    let mut reply: Value = serde_json::from_str(&Metrics::default().answer(request).1).unwrap();
    reply[key] = value.clone();
    (200, reply.to_string())
}

fn graph_of(server: &Server) -> (Folder, String) {
    let folder = Folder::new();
    folder.write("traces", otlp_lines(&ordinary().concat()));
    (folder, format!("graph traces --prometheus {} -n shop {HOUR}", server.url))
}

#[test]
fn a_partial_reply_is_asked_for_again_and_never_passes_for_less_load() {
    for (key, value, said) in [
        ("isPartial", json!(true), "isPartial"),
        ("warnings", json!(["receive series from 10.0.0.7:10901: connection refused"]), "10.0.0.7"),
    ] {
        let flags = Arc::new([AtomicBool::new(false), AtomicBool::new(false)]);
        let ([is_down, stays_down], seen) = (&*flags, flags.clone());
        let server = Server::new(move |request| {
            match seen[0].swap(seen[1].load(Ordering::Relaxed), Ordering::Relaxed) {
                true => answer_with(request, key, &value),
                false => Metrics::default().answer(request),
            }
        });
        let (poller, (folder, line)) = (poller(&server.url, "shop", 3600), graph_of(&server));
        is_down.store(true, Ordering::Relaxed);
        assert_near(&folder.json(&line)["rps"], 40.0, 1e-9);

        [is_down, stays_down].iter().for_each(|it| it.store(true, Ordering::Relaxed));
        folder.refuses(&format!("{line} --retries 0"), &["partial reply", said]);
        let endpoint = endpoint(&server.url);
        assert!(poller.routes(&endpoint, moment(3600)).unwrap_err().to_string().contains(said));
        assert!(poller.cpu(&endpoint, moment(3600)).is_err());
    }
}

#[test]
fn the_query_engines_warnings_are_reported_and_its_infos_are_not() {
    for (remark, is_doubtful) in [
        ("PromQL warning: encountered a mix of histograms and floats", true),
        ("PromQL info: metric might not be a counter", false),
    ] {
        let server = Server::new(move |request| answer_with(request, "warnings", &json!([remark])));
        let warnings = metrics_of(&server.url, "shop", [0, 3600]).unwrap().warnings;
        assert_eq!(warnings.iter().any(|it| it.code == "metrics-doubtful"), is_doubtful);
        let routes = poller(&server.url, "shop", 3600).routes(&endpoint(&server.url), moment(3600));
        assert_eq!(routes.is_err(), is_doubtful);
    }
}

#[test]
fn a_server_that_refuses_thanoss_parameter_is_asked_without_it() {
    let has_it = |request: &Request| request.query.contains_key("partial_response");
    let server = Server::new(move |request| match has_it(request) {
        true => {
            (400, json!({"error": {"message": "Unknown name \"partial_response\""}}).to_string())
        }
        false => Metrics::default().answer(request),
    });
    let (folder, line) = graph_of(&server);
    assert_near(&folder.json(&line)["rps"], 40.0, 1e-9);
    let routes = poller(&server.url, "shop", 3600).routes(&endpoint(&server.url), moment(3600));
    assert_eq!(calls_to(&routes.unwrap(), "web"), [40.0, 0.0]);
    // Once by the command, and once by the operator.
    assert_eq!(server.seen().into_iter().filter(has_it).count(), 2);

    // Another refusal is no reason to allow partial replies.
    let server = Server::new(|_| (400, json!({"error": "parse error"}).to_string()));
    assert!(metrics_of(&server.url, "shop", [0, 3600]).is_err());
    assert!(server.seen().iter().all(has_it));
}
