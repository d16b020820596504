//! Traces that have broken other tools.

use serde_json::{Value, json};

use crate::spans::*;
use crate::support::*;

fn chain(trace: u64) -> Vec<Span> {
    let spans =
        [span(1, 0, "a", [0.0, 30.0]), span(2, 1, "b", [5.0, 25.0]), span(3, 2, "c", [10.0, 20.0])];
    spans.map(|span| span.server().in_trace(trace).later(1000.0 * trace as f64)).into()
}

#[test]
fn a_lost_middle_span_makes_no_edge() {
    let mut spans: Vec<Span> = (1..=10).flat_map(chain).collect();
    spans.remove(1);
    let graph = graph(&spans);
    assert_eq!(edges(&graph["repaired_edges"]), ["a>b", "b>c"]);
    assert_eq!(warnings(&graph), ["orphan-spans"]);
    assert_eq!(graph["apis"].as_array().unwrap().len(), 1);
    assert_eq!(graph["apis"][0]["visits"], json!({"a": 1.0, "b": 0.9, "c": 1.0}));
}

#[test]
fn roots_that_never_arrive_still_give_a_graph() {
    let adopted =
        |span: Span| Span { parent: if span.parent == 0 { 99 } else { span.parent }, ..span };
    let graph = graph(&(1..=4).flat_map(chain).map(adopted).collect::<Vec<_>>());
    assert_eq!(edges(&graph["repaired_edges"]), ["a>b", "b>c"]);
    assert_eq!(warnings(&graph), ["absent-roots"]);
    assert_eq!(graph["latency_ms"]["p50"], json!(30.0));
}

#[test]
fn shared_ids_are_one_call_and_the_finished_copy_wins() {
    let root = span(1, 0, "a", [0.0, 30.0]).server().zipkin();
    let (mut unfinished, mut server) =
        (root.clone(), span(11, 1, "b", [6.0, 24.0]).server().zipkin());
    unfinished["duration"] = Value::Null;
    server["shared"] = json!(true);
    let client = span(11, 1, "a", [5.0, 25.0]).client().zipkin();
    let child = span(12, 11, "c", [8.0, 9.0]).server().zipkin();
    let folder = Folder::new();
    let spans = json!([unfinished, server, root, client, child]);
    let graph = folder.write("t", spans.to_string()).json("graph t");
    assert_eq!((&graph["spans"], &graph["latency_ms"]["p50"]), (&json!(4), &json!(30.0)));
    assert_eq!(edges(&graph["edges"]), ["a>b", "b>c"]);
    assert_eq!(graph["apis"][0]["visits"], json!({"a": 1.0, "b": 1.0, "c": 1.0}));
    assert_eq!(folder.json("graph t t"), graph);
}

#[test]
fn a_queue_is_load_but_not_latency() {
    let (root, producer) =
        (span(1, 0, "a", [0.0, 30.0]).server(), span(2, 1, "a", [10.0, 20.0]).producer());
    let child = span(3, 2, "worker", [20_020.0, 20_035.0]).consumer();
    let link = json!({"links": [{"traceId": "01", "spanId": "02"}]});
    let linked = Span { parent: 0, ..child.clone() }.in_trace(2).with(link);
    for consumer in [child, linked] {
        let graph = graph(&[root.clone(), producer.clone(), consumer]);
        assert_eq!(graph["latency_ms"]["p99"], 30.0);
        let call = json!({"from": "a", "to": "worker", "per_request": 1.0, "awaited": false, "queued_ms": 20_000.0});
        assert_eq!(graph["calls"], json!([call]));
        assert_eq!(graph["apis"][0]["visits"]["worker"], 1.0);
    }
}

#[test]
fn a_consumer_whose_producer_was_not_traced_is_background_load() {
    let job = span(1, 0, "worker", [0.0, 900.0]).consumer().in_trace(2);
    let graph = graph(&[span(1, 0, "a", [0.0, 30.0]).server(), job]);
    assert_eq!(graph["latency_ms"]["p99"], 30.0);
    assert_eq!(named(&graph["apis"], "worker op")["background"], true);
}

#[test]
fn a_proxy_does_not_hide_who_calls_whom() {
    let through = |trace, proxy: &str, from: &str, to: &str| {
        let spans = [
            span(1, 0, from, [0.0, 30.0]),
            span(2, 1, proxy, [5.0, 25.0]),
            span(3, 2, to, [6.0, 24.0]),
        ];
        spans.map(|span| span.in_trace(trace))
    };
    for proxy in ["linkerd-proxy", "mesh-proxy"] {
        let graph = graph(&[through(1, proxy, "a", "b"), through(2, proxy, "c", "d")].concat());
        assert_eq!(edges(&graph["repaired_edges"]), ["a>b", "c>d"]);
        assert_eq!(items(&graph["edges"]).len(), 4);
    }
    // With one caller, it is just a service with that word in its name.
    let one_caller = graph(&through(1, "auth-proxy", "a", "b"));
    assert_eq!(edges(&one_caller["repaired_edges"]), ["a>auth-proxy", "auth-proxy>b"]);
}

#[test]
fn what_an_orphaned_proxy_forwards_makes_no_edge() {
    let spans = [
        span(1, 0, "a", [0.0, 30.0]),
        span(3, 2, "istio-proxy", [5.0, 25.0]),
        span(4, 3, "c", [6.0, 24.0]),
    ];
    assert!(edges(&graph(&spans)["repaired_edges"]).is_empty());
}

#[test]
fn routes_with_ids_are_one_api() {
    let root = |n: u64| {
        let root = span(1, 0, "a", [0.0, 5.0]).server().in_trace(n);
        let root = root.named(&format!("GET /users/{n}?cart=0f8fad5b-d9cb-469f-a165-{n:012x}"));
        if n.is_multiple_of(3) { root.tagged("http.route", "/users/:userId") } else { root }
    };
    let graph = graph(&(1..=500).map(root).collect::<Vec<_>>());
    assert_eq!(texts(&graph["apis"], "name"), ["a GET /users/{id}"]);
}

#[test]
fn one_root_name_is_split_by_shape_under_stable_names() {
    let calling = |trace, callee: &str| {
        [span(1, 0, "a", [0.0, 9.0]), span(2, 1, callee, [1.0, 2.0])].map(|s| s.in_trace(trace))
    };
    let first = graph(&[calling(1, "b"), calling(2, "b"), calling(3, "c")].concat());
    let second = graph(
        &[calling(1, "c"), calling(2, "c"), calling(3, "c"), calling(4, "d"), calling(5, "b")]
            .concat(),
    );
    let of_c = first["apis"][1]["name"].as_str().unwrap();
    assert_near(&first["apis"][1]["share"], 1.0 / 3.0, 1e-9);
    assert_eq!(named(&second["apis"], of_c)["visits"], json!({"a": 1.0, "c": 1.0}));
}

#[test]
fn stated_sampling_corrects_the_rate_and_the_mix() {
    // Two routes at 100 requests a second each, traced at 1 in 64 and 1 in 2.
    let route = |name: &'static str, threshold: &'static str, every: u64, first: u64| {
        (0..6400).step_by(every as usize).map(move |n| {
            let root =
                span(1, 0, "a", [0.0, 5.0]).named(name).in_trace(first + n).later(10.0 * n as f64);
            root.with(json!({"traceState": format!("vendor=x,ot=rv:1;th:{threshold}")}))
        })
    };
    let spans = route("GET /a", "fc", 64, 1).chain(route("GET /b", "8", 2, 10_000));
    let graph = graph(&spans.collect::<Vec<_>>());
    assert_near(&graph["rps"], 200.0, 0.01);
    assert_near(&named(&graph["apis"], "a GET /a")["share"], 0.5, 0.01);
}

#[test]
fn span_cycles_are_cut_and_service_cycles_are_kept() {
    let own_parent = [span(1, 1, "x", [0.0, 5.0])];
    let pair =
        [span(1, 2, "x", [0.0, 5.0]), span(2, 1, "y", [1.0, 4.0])].map(|span| span.in_trace(2));
    let valid =
        [span(1, 0, "a", [0.0, 9.0]), span(2, 1, "b", [1.0, 8.0]), span(3, 2, "a", [2.0, 7.0])];
    let graph = graph(&[&own_parent[..], &pair, &valid.map(|span| span.in_trace(3))].concat());
    assert!(texts(&graph["warnings"], "message")[0].starts_with("2 cycle"));
    assert_eq!(named(&graph["apis"], "a op")["visits"], json!({"a": 2.0, "b": 1.0}));
}

#[test]
fn clock_skew_changes_no_latency() {
    let skewed = [
        span(1, 0, "a", [0.0, 30.0]).server(),
        span(2, 1, "a", [5.0, 25.0]).client(),
        span(3, 2, "b", [-60.0, -42.0]).server(),
    ];
    let graph = graph(&skewed);
    assert_eq!(graph["unthrottled_latency_ms"]["p50"], json!(30.0));
    assert_eq!(graph["calls"][0]["awaited"], json!(true));
}

#[test]
fn a_huge_or_deep_trace_is_named_and_the_rest_are_used() {
    let huge = (1..=60_000).map(|id| span(id, u64::from(id > 1), "a", [0.0, 1.0]).in_trace(0xbad));
    let deep = (1..=5000)
        .map(|id| span(id, id - 1, ["a", "b"][id as usize % 2], [0.0, 1.0]).in_trace(0xdeed));
    let graph = graph(&(1..=5).flat_map(chain).chain(huge).chain(deep).collect::<Vec<_>>());
    assert_eq!((&graph["spans"], &graph["latency_ms"]["p50"]), (&json!(65_015), &json!(30.0)));
    let messages = texts(&graph["warnings"], "message");
    assert!(messages[0].contains("0bad") && messages[1].contains("0deed"), "{messages:?}");
}

#[test]
fn probes_do_not_hide_the_tail_and_failures_are_reported() {
    let probes =
        (1..=200).map(|trace| span(1, 0, "a", [0.0, 0.3]).named("GET /healthz").in_trace(trace));
    let order = span(1, 0, "a", [0.0, 80.0]).named("POST /orders").in_trace(999);
    let by_status = order.clone().with(json!({"status": {"code": 2}}));
    for failed in [by_status, order.tagged("http.status_code", "503")] {
        let graph = graph(&probes.clone().chain([failed]).collect::<Vec<_>>());
        assert_eq!(graph["latency_ms"]["p50"], json!(80.0));
        assert_eq!(warnings(&graph), ["requests-failed"]);
    }
}
