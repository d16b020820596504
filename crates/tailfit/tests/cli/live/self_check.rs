//! The check of the twin against metrics: what makes it fail, and what makes it confirm nothing.

use serde_json::{Value, json};

use super::prometheus::Metrics;
use super::server::{Request, Server};
use super::trace_stores::*;
use crate::support::*;

const PLAN: &str = "--slo p95=200ms --model KEPT/queueing-gnn-v1.safetensors";
const SAVED: &str = "plan saved/traces.jsonl --usage saved/usage.csv --traffic saved/traffic.json --manifests saved/manifests.yaml";

/// The bounds that the Collector has by default around these requests.
fn with_default_buckets() -> Metrics {
    let buckets = vec![(10.0, 0.0), (50.0, 1.0), (100.0, 1.0)];
    Metrics { routes: vec![("GET /", 40.0, buckets)], ..Metrics::default() }
}

fn input(metrics: &Server) -> String {
    format!("{} --prometheus {} -n shop {HOUR}", store(Kind::Jaeger, ordinary()).url, metrics.url)
}

/// The usual metrics, and `result` for each query that `is_for` accepts.
fn with_answer(metrics: Metrics, is_for: fn(&str) -> bool, result: fn(f64) -> Value) -> Server {
    Server::new(move |request: &Request| match is_for(&request.query["query"]) {
        true => (200, json!({"data": {"result": result(request.number("time"))}}).to_string()),
        false => metrics.answer(request),
    })
}

#[test]
fn a_wide_bucket_does_not_hide_a_usage_that_is_halved_or_doubled() {
    let (folder, input) = (Folder::new(), input(&with_default_buckets().serve()));
    let accuracy = &folder.json(&format!("plan {input} {PLAN} --save-inputs saved"))["accuracy"];
    assert_eq!([&accuracy["agrees"], &accuracy["confirms"]], [true, true], "{accuracy}");
    assert_eq!([&accuracy["measured_from_ms"], &accuracy["measured_to_ms"]], [10.0, 50.0]);
    for factor in [0.5, 2.0] {
        let [web, api, idle] = [1.0, 3.0, 0.02].map(|it| it * factor);
        let rows = format!("service,cpu_ms_per_request,idle_cpu\nweb,{web},0\napi,{api},{idle}\n");
        let plan = folder.write("saved/usage.csv", rows).json(&format!("{SAVED} {PLAN}"));
        assert_eq!([&plan["accuracy"]["agrees"], &plan["saving_claimed"]], [false, false]);
        assert_near(&plan["accuracy"]["cpu_error"], f64::abs(factor - 1.0), 1e-3);
        assert!(number(&plan["total_cpu"]) >= number(&plan["current_total_cpu"]), "{plan}");
    }
    let doctor = folder.json(&format!("doctor {input}"));
    assert_eq!(named(&doctor["checks"], "buckets")["status"], "warning");
}

#[test]
fn a_check_that_would_pass_with_half_the_cpu_says_that_it_confirms_nothing() {
    let (folder, input) = (Folder::new(), input(&with_default_buckets().serve()));
    folder.ok(&format!("graph {input} --save-inputs saved"));
    let mut traffic = folder.read_json("saved/traffic.json");
    traffic["cpu"] = json!({});
    let plan =
        folder.write("saved/traffic.json", traffic.to_string()).json(&format!("{SAVED} {PLAN}"));
    assert_eq!([&plan["accuracy"]["agrees"], &plan["accuracy"]["confirms"]], [true, false]);
    assert!(plan["accuracy"]["summary"].as_str().unwrap().contains("confirms nothing"));
    assert!(warnings(&plan).contains(&"twin-unconfirmed"));
}

#[test]
fn throttling_that_the_twin_lacks_contradicts_it() {
    let input = input(&Metrics { throttled_share: 0.5, ..Metrics::default() }.serve());
    let plan = Folder::new().json(&format!("plan {input} {PLAN}"));
    let summary = plan["accuracy"]["summary"].as_str().unwrap();
    assert!(
        summary.contains("api is predicted to be throttled") && plan["is_estimate"] == true,
        "{summary}"
    );
}

#[test]
fn an_ingress_shows_the_queue_that_spans_do_not() {
    let buckets = |time: f64| {
        let counts = [("0.05", 4.0), ("0.25", 20.0), ("0.5", 40.0), ("+Inf", 40.0)];
        let series = |(le, rate): (&str, f64)| json!({"metric": {"service": "web", "le": le}, "value": [time, rate.to_string()]});
        Value::from_iter(counts.map(series))
    };
    let metrics = with_answer(Metrics::default(), |it| it.contains("nginx_ingress"), buckets);
    let plan = Folder::new().json(&format!("plan {} {PLAN}", input(&metrics)));
    assert_eq!(
        [&plan["accuracy"]["measured_from_ms"], &plan["accuracy"]["measured_to_ms"]],
        [250.0, 500.0]
    );
    assert_eq!([&plan["current_meets_objectives"], &plan["saving_claimed"]], [false, false]);
}

#[test]
fn a_native_histogram_is_read_like_a_classic_one() {
    let native = |time: f64| {
        let buckets =
            json!([[0, "20", "30", "20"], [0, "30", "40", "19.6"], [0, "64", "80", "0.4"]]);
        let labels = json!({"service_name": "web", "span_name": "GET /"});
        json!([{"metric": labels, "histogram": [time, {"count": "40", "sum": "1200", "buckets": buckets}]}])
    };
    let mut metrics = Metrics::default();
    metrics.producer.buckets = "absent";
    let is_native = |query: &str| query.contains("span_metrics_duration_milliseconds{");
    let plan = Folder::new()
        .json(&format!("plan {} {PLAN}", input(&with_answer(metrics, is_native, native))));
    assert_near(&plan["accuracy"]["measured_ms"], 30.0 + 10.0 * 0.45 / 0.49, 1e-6);
    assert_eq!(plan["accuracy"]["confirms"], true);
}
