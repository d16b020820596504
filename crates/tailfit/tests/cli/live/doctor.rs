//! `doctor`.

use serde_json::Value;

use super::prometheus::{Metrics, Producer, SPAN_METRICS};
use super::server::Server;
use super::trace_stores::*;
use crate::support::*;

/// The exit status, and the checks that did not pass.
fn diagnose(traces: &Server, metrics: &Server) -> (i32, Vec<String>) {
    let ran = Folder::new()
        .run(&format!("doctor {} --prometheus {} -n shop {HOUR} --json", traces.url, metrics.url));
    let result = ran.json();
    assert_eq!(result["ok"], ran.status == 0);
    let unwell = items(&result["checks"])
        .iter()
        .filter(|it| it["status"] != "ok" && it["status"] != "skipped");
    let describe = |check: &Value| {
        assert!(check["remedy"].is_string());
        format!("{} {}", check["name"].as_str().unwrap(), check["status"].as_str().unwrap())
    };
    (ran.status, unwell.map(describe).collect())
}

#[test]
fn each_fault_is_named_and_does_not_hide_the_others() {
    let (traces, metrics) = (store(Kind::Jaeger, ordinary()), Metrics::default().serve());
    assert_eq!(diagnose(&traces, &metrics), (0, vec![]));

    let few = store(Kind::Tempo, hour(9, |_| ("GET /", 20.0)));
    let no_state = Metrics { kube_state: false, ..Metrics::default() };
    let found = diagnose(&few, &no_state.serve());
    assert_eq!(found, (0, vec!["pods warning".into(), "sample warning".into()]));

    let no_calls =
        Metrics { producer: Producer { calls: "absent", ..SPAN_METRICS }, ..Metrics::default() };
    let empty = store(Kind::Jaeger, Vec::new());
    let found = diagnose(&empty, &no_calls.serve());
    assert_eq!(found, (1, vec!["requests failed".into(), "search failed".into()]));

    // The two addresses the wrong way round.
    let found = diagnose(&metrics, &traces);
    assert_eq!(found, (1, vec!["prometheus failed".into(), "store failed".into()]));
}
