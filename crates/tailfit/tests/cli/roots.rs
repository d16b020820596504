//! Which root spans are requests, and which services are one.

use serde_json::{Value, json};

use crate::spans::{Span, otlp_lines, span};
use crate::support::*;

const SIMULATE: &str = "simulate traces --usage usage --rps 50 --allocation plan";

/// `web` takes 5 ms of its own and calls `api`, which takes 10. Span ids go from `first`.
fn request(first: u64, parent: u64) -> Vec<Span> {
    vec![
        span(first, parent, "web", [1.0, 16.0]).named("GET /menu").server(),
        span(first + 1, first, "web", [3.0, 13.0]).client(),
        span(first + 2, first + 1, "api", [3.0, 13.0]).named("GET /stock").server(),
    ]
}

/// 200 traces of each kind, at 20 a second.
fn recorded(kinds: &[Vec<Span>]) -> Folder {
    let of_kind = |(kind, spans): (usize, &Vec<Span>)| {
        let at = move |n: u64| {
            let place = move |it: Span| it.in_trace(1000 * kind as u64 + n).later(50.0 * n as f64);
            spans.clone().into_iter().map(place)
        };
        Vec::from_iter((1..=200).flat_map(at))
    };
    let folder = Folder::new();
    folder.write("traces", otlp_lines(&Vec::from_iter(kinds.iter().enumerate().flat_map(of_kind))));
    folder.write("usage", "service,cpu_ms_per_request\nweb,4\napi,8\n");
    folder.write("plan", r#"{"services": [{"name": "web", "replicas": 1, "cpu": 1}, {"name": "api", "replicas": 1, "cpu": 1}]}"#);
    folder
}

fn classes(graph: &Value) -> Vec<String> {
    let roots = texts(&graph["roots"], "name").into_iter().zip(texts(&graph["roots"], "class"));
    roots.map(|(name, class)| format!("{name}: {class}")).collect()
}

fn internal(span: Span) -> Span {
    Span { kind: 1, ..span }
}

#[test]
fn a_root_that_is_not_a_request_counts_towards_neither_the_rate_nor_the_latency() {
    let served = |name: &str, millis: f64| span(1, 0, "web", [0.0, millis]).named(name).server();
    let list = json!({"attributes": [{"key": "http.response.header.content-type", "value": {"arrayValue": {"values": [{"stringValue": "text/event-stream"}]}}}]});
    for (root, class) in [
        (served("GET /menu", 0.3).tagged("user_agent.original", "kube-probe/1.31"), "probe"),
        (served("GET /q/health/ready", 0.3), "probe"),
        (span(1, 0, "api", [0.0, 0.3]).client().tagged("db.system", "postgresql"), "ping"),
        (internal(span(1, 0, "api", [0.0, 900.0]).named("cron.cleanup")), "scheduled"),
        (span(1, 0, "api", [0.0, 900.0]).named("refresh"), "background"),
        (served("GET /feed", 900.0).with(list), "stream"),
        (served("GET /chat", 900.0).tagged("http.response.status_code", "101"), "stream"),
        (served("GET /wait", 30e3), "stream"),
        (served("flags.Service/WatchAll", 6e3), "stream"),
    ] {
        let name = format!("{} {}", root.service, root.name);
        let graph = recorded(&[request(1, 0), vec![root]]).json("graph traces");
        assert_eq!(classes(&graph), ["web GET /menu: request".into(), format!("{name}: {class}")]);
        assert_near(&graph["rps"], 20.0, 1e-6);
        assert_near(&graph["latency_ms"]["p99"], 15.0, 1e-6);
    }
}

#[test]
fn the_manifests_name_probes_and_a_flag_overrules_any_class() {
    let folder =
        recorded(&[request(1, 0), vec![span(1, 0, "web", [0.0, 1.0]).named("GET /ok").server()]]);
    let probed = "containers: [{name: web, readinessProbe: {httpGet: {path: '/ok?full=1'}}}]";
    folder.write("m.yaml", deployment("web", "", probed));
    let rate = |flags: &str| number(&folder.json(&format!("graph traces {flags}"))["rps"]).round();
    let flags =
        ["", "--manifests m.yaml", "--class /ok=probe", "--manifests m.yaml --class /ok=request"];
    assert_eq!(flags.map(rate), [40.0, 20.0, 20.0, 40.0]);
    let table = folder.ok("graph traces --manifests m.yaml");
    assert!(table.contains("path of a probe in the manifests"));
    folder.refuses("graph traces --class /gone=probe", &["--class", "/gone", "web GET /ok"]);
    folder.refuses("graph traces --entry shop", &["--entry", "shop", "web and api"]);
}

#[test]
fn a_load_generators_calls_are_the_requests() {
    for name in ["load-generator", "k6", "shoppers"] {
        let call =
            |n: u64| [vec![span(n, 1, name, [0.0, 17.0]).client()], request(n + 1, n)].concat();
        let calls = [10, 20, 30]
            .into_iter()
            .flat_map(|n| call(n).into_iter().map(move |it| it.later(n as f64 * 2.0)));
        let folder =
            recorded(&[Vec::from_iter(calls.chain([internal(span(1, 0, name, [0.0, 90.0]))]))]);
        let result = folder.json(SIMULATE);
        assert_eq!(texts(&result["apis"], "name"), ["web GET /menu"], "{name}");
        assert_near(&named(&result["services"], "web")["rps"], 50.0, 1e-9);
    }
}

#[test]
fn an_entry_makes_its_calls_the_requests_and_the_rest_load() {
    let direct = vec![span(1, 0, "api", [0.0, 10.0]).named("GET /stock").server()];
    let folder = recorded(&[request(1, 0), direct]);
    let at = |entry: &str| folder.json(&format!("{SIMULATE} --entry {entry}"));
    assert_near(&named(&at("web")["services"], "api")["rps"], 100.0, 1e-9);
    let result = at("api");
    assert_eq!(texts(&result["apis"], "name"), ["api GET /stock"]);
    assert_near(&named(&result["services"], "web")["utilization"], 25.0 * 0.004, 1e-9);
}

#[test]
fn background_work_uses_cpu_and_an_open_connection_does_not() {
    let busy = |root: Span, usage: &str| {
        let folder = recorded(&[request(1, 0), vec![root]]);
        let result = folder.write("usage", usage).json(SIMULATE);
        (number(&named(&result["services"], "api")["utilization"]) * 1000.0).round()
    };
    let (each, total) =
        ("service,cpu_ms_per_request\napi,8", "service,cpu_cores,rps\nweb,0.2,50\napi,0.4,50");
    let job = || internal(span(1, 0, "api", [0.0, 5.0]).named("job"));
    // The job is taken to be as busy as a call, which computes for 8 ms of 10.
    assert_eq!([busy(job(), each), busy(job(), total)], [600.0, 400.0]);
    let ping = span(1, 0, "api", [0.0, 0.3]).client().tagged("db.system", "redis");
    assert_eq!(busy(ping, each), 400.0);
    let stream = span(1, 0, "api", [0.0, 600e3]).named("Listen").server();
    assert_eq!(busy(stream, "service,cpu_ms_per_request\nweb,4"), 500.0);
}

#[test]
fn a_long_span_is_guessed_to_compute_for_two_seconds_at_most() {
    let folder = recorded(&[request(1, 0), vec![span(1, 0, "worker", [0.0, 110e3]).consumer()]]);
    folder.write("plan", r#"{"services": [{"name": "worker", "replicas": 4, "cpu": 1}]}"#);
    let result = folder.json(&SIMULATE.replace("--rps 50", "--rps 1"));
    assert_near(&result["services"][0]["utilization"], 0.5, 1e-9);
}

#[test]
fn a_refused_objective_names_the_slow_route() {
    let export = span(1, 0, "web", [0.0, 3000.0]).named("GET /export").server();
    let ran = recorded(&[request(1, 0), vec![export]])
        .run("plan traces --usage usage --rps 5 --slo p95=100ms");
    assert_eq!(ran.status, 3);
    assert!(ran.out.contains("web GET /export has 100% of the requests that miss"), "{}", ran.out);
}

#[test]
fn a_sidecars_spans_and_the_sdks_are_one_service() {
    // Told by Istio's attributes, or by its way of naming alone.
    for (web, api, is_tagged) in
        [("site.shop", "stock.shop", true), ("web.shop", "api.shop", false)]
    {
        let proxy = |id, parent, name: &str, millis| match span(id, parent, name, millis) {
            span if is_tagged => {
                span.tagged("node_id", &format!("sidecar~10.0.0.1~{name}~shop.svc"))
            }
            span => span,
        };
        let mut spans = request(1, 7);
        spans[2].parent = 9;
        spans.extend([
            proxy(7, 0, web, [0.0, 17.0]).server(),
            proxy(8, 2, web, [3.0, 13.0]).client(),
            proxy(9, 8, api, [3.0, 13.0]).server(),
        ]);
        let folder = recorded(&[spans]);
        let graph = folder.json("graph traces");
        assert_eq!(edges(&graph["repaired_edges"]), ["web>api"]);
        assert_eq!(graph["apis"][0]["name"], "web GET /menu");
        // The queue before the SDK's span is part of what the caller waits.
        assert_near(&graph["latency_ms"]["p50"], 17.0, 1e-6);
        assert_near(&named(&folder.json(SIMULATE)["services"], "api")["utilization"], 0.4, 1e-9);
    }
}

#[test]
fn a_lost_span_does_not_fold_one_service_into_another() {
    let sidecar = |id, parent| {
        span(id, parent, "cart.shop", [3.0, 9.0])
            .tagged("node_id", "sidecar~10.0.0.1~cart-0.shop~shop.svc")
    };
    let root = span(1, 0, "web", [0.0, 16.0]).server();
    let whole = vec![root.clone(), span(2, 1, "web", [3.0, 9.0]).client(), sidecar(3, 2).server()];
    let graph = recorded(&[whole, vec![root, sidecar(4, 3).client()]]).json("graph traces");
    assert_eq!(edges(&graph["repaired_edges"]), ["web>cart.shop"]);
}

#[test]
fn namespaces_stay_apart() {
    let within = |namespace| {
        let spans = request(1, 0).into_iter().map(|it| it.tagged("k8s.namespace.name", namespace));
        Vec::from_iter(spans)
    };
    let folder = recorded(&[within("north"), within("north"), within("south")]);
    let all = folder.json("graph traces");
    assert_eq!(edges(&all["repaired_edges"]), ["web.north>api.north", "web.south>api.south"]);
    let south = folder.json("graph traces --namespace south");
    assert_eq!(edges(&south["repaired_edges"]), ["web>api"]);
    assert_near(&south["rps"], 20.0, 1e-6);
    let workloads = |namespace| {
        deployment("web", "replicas: 3,", "containers: [{name: web}]").replace("shop", namespace)
    };
    let result = folder.write("plan", workloads("south")).json(SIMULATE);
    assert_eq!(texts(&result["services"], "name"), ["web.south"]);
    assert_near(&result["services"][0]["rps"], 50.0 / 3.0, 1e-9);
    let north = recorded(&[within("north")]);
    north.write("usage", "staging web-0 9m 9Mi").refuses(SIMULATE, &["in staging", "from north"]);
}

#[test]
fn an_sdks_default_name_gives_way_to_its_workloads() {
    let text = otlp_lines(&request(1, 0));
    let resource = |key: &str, name: &str| {
        format!(r#""unknown_service:java"}}}},{{"key":"{key}","value":{{"stringValue":"{name}""#)
    };
    let text = text
        .replace("\"web\"", &resource("host.name", "web-6d4cf56db6-x7k2p"))
        .replace("\"api\"", &resource("k8s.pod.name", "api-6d4cf56db6-x7k2p"));
    let graph = Folder::new().write("t", text).json("graph t");
    assert_eq!(edges(&graph["repaired_edges"]), ["web>api"]);
}

#[test]
fn jaeger_keeps_the_sampling_in_a_tag() {
    let spans = request(1, 0).into_iter().map(|it| it.tagged("w3c.tracestate", "ot=th:c"));
    assert_near(&recorded(&[spans.collect()]).json("graph traces")["rps"], 80.0, 1e-6);
}
