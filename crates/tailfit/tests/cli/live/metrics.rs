//! Plans from Prometheus and a trace store, with no files.

use serde_json::Value;

use super::prometheus::{Metrics, Producer, SPAN_METRICS};
use super::trace_stores::*;
use crate::spans::{Span, span};
use crate::support::*;

const PLAN: &str = "--slo p95=200ms --model KEPT/queueing-gnn-v1.safetensors";

const ISTIO: Producer = Producer {
    calls: "istio_requests_total",
    buckets: "istio_request_duration_milliseconds_bucket",
    service: "destination_workload",
    route: None,
    millis_in_unit: 1.0,
};

fn live(metrics: Metrics, traces: Vec<Vec<Span>>) -> String {
    let (traces, metrics) = (store(Kind::Jaeger, traces), metrics.serve());
    format!("{} --prometheus {} -n shop {HOUR}", traces.url, metrics.url)
}

fn usage(folder: &Folder) -> String {
    folder.read_text("saved/usage.csv")
}

const USAGE: &str = "service,cpu_ms_per_request,rps,idle_cpu\napi,3.00000,40.00000,0.02000\nweb,1.00000,40.00000,0.00000\n";

#[test]
fn a_live_plan_opens_with_its_accuracy_and_its_saved_files_give_the_same() {
    let (folder, input) = (Folder::new(), live(Metrics::default(), ordinary()));
    let mut plan = folder.json(&format!("plan {input} {PLAN} --save-inputs saved"));
    // Neither the sidecar nor the pod's total is counted, and idle CPU is fitted apart.
    assert_eq!(usage(&folder), USAGE);
    assert_eq!((number(&plan["current_total_cpu"]), &plan["saving_claimed"]), (2.0, &true.into()));
    assert_near(&plan["rps"], 60.0, 1e-6);
    assert_near(&plan["accuracy"]["measured_ms"], 30.0 + 10.0 * 0.45 / 0.49, 1e-6);
    assert_near(&plan["accuracy"]["predicted_ms"], 39.2, 0.05);
    assert!(folder.ok(&format!("plan {input} {PLAN}")).starts_with("For the pods that ran"));

    let files = "saved/traces.jsonl --usage saved/usage.csv --traffic saved/traffic.json --manifests saved/manifests.yaml";
    let mut offline = folder.json(&format!("plan {files} {PLAN}"));
    [&mut plan, &mut offline].into_iter().for_each(|it| it["solve_ms"] = Value::Null);
    assert_eq!(plan, offline);
    folder.refuses(&format!("graph {input} --save-inputs saved"), &["traces.jsonl", "exists"]);
}

#[test]
fn no_saving_is_claimed_unless_the_twin_agrees_with_what_was_measured() {
    let with = |shares| Metrics { routes: vec![("GET /", 40.0, shares)], ..Metrics::default() };
    for (metrics, said) in [
        (with(vec![(20.0, 0.0), (100.0, 0.5), (150.0, 1.0)]), "That is over 20%"),
        (with(vec![(10.0, 0.0), (30.0, 0.5)]), "no latency histogram reaches"),
        (with(vec![(20e3, 0.0), (30e3, 0.5), (40e3, 1.0)]), "another unit"),
        (Metrics { kube_state: false, ..Metrics::default() }, "give --manifests"),
    ] {
        let (folder, line) = (Folder::new(), format!("plan {} {PLAN}", live(metrics, ordinary())));
        let (plan, table) = (folder.json(&line), folder.ok(&line));
        assert_eq!(plan["saving_claimed"], false, "{said}");
        assert!(warnings(&plan).contains(&"twin-unconfirmed"));
        assert!(table.lines().next().unwrap().contains(said), "{table}");
        assert!(table.contains("No saving is claimed") && !table.contains(" less, "), "{table}");
    }
}

#[test]
fn every_producer_gives_the_same_usage_and_latency() {
    let named = |calls, buckets, service, route, millis_in_unit| Producer {
        calls,
        buckets,
        service,
        route,
        millis_in_unit,
    };
    let (calls, buckets) = ("traces_spanmetrics_calls_total", "traces_spanmetrics_latency_bucket");
    let tempo = named(calls, buckets, "service", Some("span_name"), 1e3);
    let unprefixed = Producer {
        calls: "(calls_total",
        buckets: "(duration_milliseconds_bucket",
        ..SPAN_METRICS
    };
    let buckets = "metrics_duration_seconds_bucket";
    let in_seconds = Producer { buckets, millis_in_unit: 1e3, ..SPAN_METRICS };
    for (producer, flags) in [
        (ISTIO, ""),
        (named("(response_total", "response_latency_ms_bucket", "deployment", None, 1.0), ""),
        (tempo, ""),
        (unprefixed, ""),
        (in_seconds, ""),
        (named("hits[", "took[", "app", None, 1e3), "--queries KEPT/queries-v1.yaml"),
    ] {
        let (folder, input) =
            (Folder::new(), live(Metrics { producer, ..Metrics::default() }, ordinary()));
        folder.ok(&format!("graph {input} {flags} --save-inputs saved"));
        assert_eq!(usage(&folder), USAGE, "{}", producer.calls);
        let traffic = folder.read_json("saved/traffic.json");
        assert_near(&traffic["whole"]["routes"][1]["latency"][1][0], 30.0, 1e-9);
    }
}

#[test]
fn routes_sampled_unequally_get_their_measured_shares() {
    let traces = hour(1020, |id| (if id % 51 == 0 { "GET /a" } else { "GET /b/7" }, 20.0));
    let routes = vec![("GET /a", 100.0, vec![]), ("GET /b/:id", 100.0, vec![])];
    let input = live(Metrics { routes, ..Metrics::default() }, traces);
    // In the short windows of a small sample, the rare route is found only by its name.
    for flags in ["", "--max-traces 48"] {
        let graph = Folder::new().json(&format!("graph {input} {flags}"));
        assert_near(&named(&graph["apis"], "web GET /a")["share"], 0.5, 1e-9);
        assert_near(&graph["rps"], 200.0, 1e-9);
    }
}

#[test]
fn a_tail_samplers_slow_traces_are_weighted_down() {
    let traces = hour(400, |id| ("GET /", if id % 10 == 0 { 20.0 } else { 900.0 }));
    let routes = vec![("GET /", 40.0, vec![(50.0, 0.98), (1000.0, 1.0)])];
    let graph = Folder::new()
        .json(&format!("graph {}", live(Metrics { routes, ..Metrics::default() }, traces)));
    let latencies = [&graph["latency_ms"]["p95"], &graph["latency_ms"]["p99"]].map(number);
    assert_eq!(latencies, [20.0, 900.0]);
}

#[test]
fn gaps_and_invalid_values_are_not_read_as_zero() {
    let damage = |second: f64| match second as u32 {
        1..=720 => Some(""),
        721..=960 => Some("NaN"),
        961..=1200 => Some("+Inf"),
        1201..=1440 => Some("-5"),
        _ => None,
    };
    let (folder, input) =
        (Folder::new(), live(Metrics { damage, ..Metrics::default() }, ordinary()));
    let graph = folder.json(&format!("graph {input} --step 1m --save-inputs saved"));
    assert_eq!(usage(&folder), USAGE);
    assert_eq!(warnings(&graph), ["metrics-gaps"; 2]);
    assert!(texts(&graph["warnings"], "message")[1].starts_with("24 values"));
}

#[test]
fn a_long_range_is_split_with_no_point_twice() {
    let (folder, metrics) = (Folder::new(), Metrics::default().serve());
    folder.write("traces", crate::spans::otlp_lines(&ordinary().concat()));
    folder.ok(&format!(
        "graph traces --prometheus {} -n shop --since 8d --step 30s --save-inputs saved",
        metrics.url
    ));
    let traffic = folder.read_json("saved/traffic.json");
    assert_eq!(items(&traffic["whole"]["rates"]["web"]).len(), 8 * 2880);
    assert_near(&traffic["whole"]["routes"][0]["rps"], 40.0, 1e-9);
}

#[test]
fn counters_name_a_throttled_service_that_traces_do_not() {
    let input = live(Metrics { throttled_share: 0.3, ..Metrics::default() }, ordinary());
    let graph = Folder::new().json(&format!("graph {input}"));
    let throttled = ["api", "web"].map(|name| named(&graph["services"], name)["throttled"] == true);
    assert_eq!(throttled, [true, false]);
}

#[test]
fn an_hpa_seen_in_metrics_bounds_the_plan_but_is_not_patched_without_its_manifest() {
    let (folder, input) =
        (Folder::new(), live(Metrics { autoscaled: true, ..Metrics::default() }, ordinary()));
    let plan = folder.json(&format!("plan {input} {PLAN} --save-inputs saved"));
    assert_eq!(named(&plan["services"], "web")["replicas"], 3);
    for manifests in ["", "--manifests saved/manifests.yaml"] {
        folder.refuses(&format!("plan {input} {PLAN} {manifests} -o patch"), &["real manifests"]);
    }
}

#[test]
fn a_namespace_cannot_change_a_query() {
    let metrics = Metrics::default().serve();
    Folder::new()
        .refuses(&format!("graph t --prometheus {} -n a\"}}or", metrics.url), &["--namespace"]);
    assert!(metrics.seen().is_empty());
}

#[test]
fn a_mesh_is_read_behind_a_gateway_beside_a_queue_and_under_other_names() {
    let behind_gateway = |mut spans: Vec<Span>| {
        let gateway = Span { id: 9, service: "gateway".into(), ..spans[0].clone() };
        spans[0].parent = 9;
        let of_web = spans.iter_mut().filter(|it| it.service == "web");
        of_web.for_each(|it| it.service = "front.shop".into());
        spans.push(gateway);
        spans
    };
    let message = |id: u64| {
        let consumer = span(1, 0, "front.shop", [0.0, 1.0]).consumer().in_trace(id);
        vec![consumer.later((id - 1000) as f64 * 4000.0)]
    };
    let traces: Vec<Vec<Span>> =
        ordinary().into_iter().map(behind_gateway).chain((1001..=1800).map(message)).collect();
    let url = Metrics { producer: ISTIO, ..Metrics::default() }.serve().url;
    let input = format!("traces --prometheus {url} -n shop {HOUR} --map front.shop=web");
    let folder = Folder::new();
    folder.write("traces", crate::spans::otlp_lines(&traces.concat()));
    assert_near(&folder.json(&format!("graph {input}"))["rps"], 40.0, 1e-9);
    assert_eq!(folder.json(&format!("plan {input} {PLAN}"))["accuracy"]["agrees"], true);
}

#[test]
fn cpu_is_read_over_many_scrapes() {
    let (folder, metrics) = (Folder::new(), Metrics::default().serve());
    folder.write("traces", crate::spans::otlp_lines(&ordinary().concat()));
    for (since, window) in [("24h", "[360s]"), ("30m", "[300s]"), ("10m", "[600s]")] {
        folder.ok(&format!("graph traces --prometheus {} -n shop --since {since}", metrics.url));
        let queries = metrics.seen().into_iter().map(|it| it.query["query"].clone());
        let cpu = queries.rev().find(|query| query.contains("rate(container_cpu_usage")).unwrap();
        assert!(cpu.contains(window), "{since}: {cpu}");
    }
}
