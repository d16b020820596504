//! A cut needs evidence.

use serde_json::{Value, json};

use crate::patches::{PLAN, documents, find, hpa};
use crate::spans::{Span, otlp_lines, span};
use crate::support::*;

const LARGE: &str = "containers: [{name: app, resources: {limits: {cpu: 1, memory: 64Mi}}}]";

fn large_shop() -> Folder {
    let shop = shop();
    let manifests = ["web", "api"].map(|name| deployment(name, "replicas: 6,", LARGE));
    shop.write("m.yaml", manifests.concat());
    shop
}

/// Whether the plan takes CPU from `web`, and from `api`.
fn cuts(plan: &Value) -> [bool; 2] {
    ["web", "api"].map(|name| {
        let it = named(&plan["services"], name);
        number(&it["replicas"]) < 6.0 || number(&it["cpu"]) < 1.0
    })
}

/// 100 requests a second for ten minutes. One in ten is 60 ms slower than the rest.
fn traffic(latency: Value) -> Value {
    let route = json!({"service": "web", "rps": 100, "latency": latency});
    let period = json!({"seconds": 600, "rates": {"web": vec![100; 10]}, "routes": [route]});
    json!({"version": 1, "whole": period, "steady": period})
}

#[test]
fn a_patch_is_refused_with_the_flag_that_would_supply_what_it_lacks() {
    let (shop, patch) = (large_shop(), format!("{PLAN} -o patch"));
    shop.refuses(&patch.replace("--rps 100", ""), &["sampled", "--rps"]);
    assert_eq!(cuts(&shop.json(&PLAN.replace("--rps 100", ""))), [false; 2]);
    let top =
        |pods| String::from_iter((0..pods).map(|n| format!("web-{n} 30m 9Mi\napi-{n} 80m 9Mi\n")));
    shop.write("usage", top(2) + "api-2 0m 0Mi");
    assert_eq!(cuts(&shop.json(&format!("{PLAN} --usage-rps 100"))), [false; 2]);
    shop.write("usage", top(6)).refuses(&patch, &["--usage-rps"]);
    assert_eq!(cuts(&shop.json(&format!("{PLAN} --usage-rps 100"))), [true; 2]);
    for (usage, cause) in [
        ("service,cpu_ms_per_request\nweb,0.002\napi,0.005", "seconds"),
        ("service,cpu_ms_per_request\nweb,2\napi,0.005", "for api, since the usage is too small"),
        ("service,cpu_ms_per_request\nweb,2\napi,0", "for api, since the usage is too small"),
        ("service,cpu_cores,rps\nweb,200,100\napi,500,100", "too large"),
    ] {
        shop.write("usage", usage).refuses(&patch, &[cause, "--usage"]);
    }
}

#[test]
fn a_guess_is_never_cut_and_is_called_an_estimate() {
    let shop = large_shop();
    let measured = shop.json(PLAN);
    assert_eq!((cuts(&measured), &measured["is_estimate"]), ([true; 2], &json!(false)));
    let partly = shop.write("usage", "service,cpu_ms_per_request\nweb,2").json(PLAN);
    assert_eq!((cuts(&partly), &partly["is_estimate"]), ([true, false], &json!(true)));
    assert_eq!(named(&partly["services"], "api")["reason_code"], "held");
    let table = shop.ok(&PLAN.replace("--usage usage", ""));
    assert!(table.contains("Estimate for"), "{table}");
    assert!(!table.to_lowercase().contains("verified"), "{table}");
    let grown = shop.json(&PLAN.replace("--rps 100", "--rps 1200"));
    assert!(number(&named(&grown["services"], "api")["replicas"]) > 6.0);
}

#[test]
fn what_was_measured_overrules_the_twin() {
    let (shop, plan) = (large_shop(), format!("{PLAN} --traffic traffic.json"));
    let with = |traffic: Value| shop.write("traffic.json", traffic.to_string()).json(&plan);
    let agreeing = || traffic(json!([[50, 0.9], [100, 1.0]]));
    assert_eq!(cuts(&with(agreeing())), [true; 2]);
    // The second is slower than its histogram can show.
    for latency in [json!([[50, 0.5], [250, 0.9], [500, 1.0]]), json!([[50, 0.5], [250, 0.9]])] {
        let result = with(traffic(latency));
        assert_eq!(cuts(&result), [false; 2]);
        assert_eq!(result["current_meets_objectives"], json!(false));
        assert!(shop.ok(&plan).contains("Today's allocation was measured to miss it."));
    }
    let mut throttled = agreeing();
    throttled["throttled"] = json!({"api": 0.3});
    assert_eq!(cuts(&with(throttled)), [true, false]);
    let mut failing = agreeing();
    failing["whole"]["routes"][0]["failed_rps"] = json!(30);
    assert_eq!(cuts(&with(failing)), [false; 2]);
}

#[test]
fn a_percentile_that_few_traces_show_cuts_nothing() {
    assert_eq!(cuts(&large_shop().json(&PLAN.replace("p95", "p99"))), [false; 2]);
}

#[test]
fn every_warning_is_in_the_header() {
    let shop = large_shop();
    shop.write("usage", "service,cpu_ms_per_request,\"a\nb: c\"\nweb,2,0");
    let ran = shop.run(&format!("{PLAN} -o patch"));
    let warnings = Vec::from_iter(ran.err.lines().filter_map(|it| it.strip_prefix("warning: ")));
    assert!(warnings.len() >= 4, "{}", ran.err);
    warnings.iter().for_each(|it| assert!(ran.out.contains(&format!("# Warning: {it}\n")), "{it}"));
    assert_eq!(find(&documents(&ran.out), "api")["replicas"], 6);
}

#[test]
fn a_cut_does_not_slow_an_api_that_no_objective_sees() {
    let request = |trace: u64| {
        let spans = match trace.is_multiple_of(50) {
            true => vec![
                span(1, 0, "web", [0.0, 62.0]).named("POST /buy").server(),
                span(2, 1, "api", [1.0, 61.0]).server(),
            ],
            false => vec![span(1, 0, "web", [0.0, 2.0]).named("GET /").server()],
        };
        spans.into_iter().map(move |it| it.in_trace(trace).later(trace as f64 * 100.37))
    };
    let shop = large_shop();
    shop.write("traces", otlp_lines(&Vec::from_iter((1..=1000).flat_map(request))));
    shop.write("usage", "service,cpu_ms_per_request\nweb,2\napi,60");
    let plan = shop.json("plan traces --usage usage --slo p95=60ms --rps 100 --manifests m.yaml");
    assert!(cuts(&plan)[0], "{plan}");
    let buy = named(&plan["apis"], "web POST /buy");
    assert!(number(&buy["latency_ms"]["p95"]) <= 1.5 * 62.0, "{plan}");
}

#[test]
fn a_lower_load_is_not_taken_to_need_less_than_was_measured_unless_idle_cpu_is_known() {
    let (shop, plan) = (large_shop(), PLAN.replace("--rps 100", "--rps 10"));
    let size = |usage: &str| {
        number(&named(&shop.write("usage", usage).json(&plan)["services"], "api")["cpu"])
    };
    assert_eq!(size("service,cpu_cores,rps\nweb,0.6,300\napi,1.5,300"), 0.75);
    let busy = shop.write("usage", "service,cpu_cores,rps\nweb,0.6,300\napi,3.6,300").json(&plan);
    assert_eq!([&busy["services"][0]["replicas"], &busy["services"][0]["cpu"]], [4.0, 0.9]);
    assert!(size("service,cpu_cores,rps,idle_cpu\nweb,0.6,300,0\napi,1.5,300,0") < 0.5);
}

#[test]
fn pods_are_not_taken_from_behind_a_proxy_with_a_low_limit() {
    let pod = LARGE.replace("}}}]", "}}}, {name: envoy, resources: {limits: {cpu: 100m}}}]");
    let plan = shop().write("m.yaml", deployment("api", "replicas: 6,", &pod)).json(PLAN);
    assert!(plan["services"][0]["replicas"] == 6 && number(&plan["services"][0]["cpu"]) < 1.0);
}

#[test]
fn a_guess_is_not_cut_through_its_hpas_target() {
    let (shop, guessed) = (shop(), PLAN.replace("--usage usage", ""));
    let small =
        deployment("api", "", "containers: [{name: app, resources: {requests: {cpu: 200m}}}]");
    let by_share = "type: Utilization, averageUtilization: 50";
    let by_value = hpa("api", 20).replacen(by_share, "type: AverageValue, averageValue: 60m", 1);
    shop.write("m.yaml", small.clone() + &by_value);
    let patch = documents(&shop.ok(&format!("{guessed} -o patch")));
    assert_eq!(find(&patch, "scaler")["metrics"][0]["resource"]["target"]["averageValue"], "60m");
    // Two pods must grow to carry this load, and keep their target all the same.
    let api = shop.write("m.yaml", small + &hpa("api", 2)).json(&guessed)["services"][0].take();
    assert!(number(&api["cpu"]) > 0.2 && number(&api["hpa"]["target"]) <= 0.5, "{api}");
}

#[test]
fn a_service_that_fails_or_runs_long_jobs_in_the_traces_is_not_cut() {
    let shop = large_shop();
    let cuts_with = |more: &dyn Fn(u64) -> Vec<Span>| {
        let spans = (1..=30).flat_map(|n| {
            more(n).into_iter().map(move |it| it.in_trace(1000 + n).later(n as f64 * 1e3))
        });
        shop.write("more", otlp_lines(&Vec::from_iter(spans)));
        cuts(&shop.json(&PLAN.replace("traces", "traces more")))
    };
    let failed = span(2, 1, "api", [1.0, 3.0]).server().tagged("http.status_code", "500");
    let root = span(1, 0, "web", [0.0, 5.0]).named("GET /").server();
    assert_eq!(cuts_with(&|_| vec![root.clone(), failed.clone()]), [true, false]);
    let job = || span(1, 0, "api", [0.0, 180e3]).named("cron");
    assert_eq!(cuts_with(&|n| Vec::from_iter((n == 1).then(job))), [true, false]);
}

#[test]
fn a_pod_is_not_counted_on_for_more_than_one_thread_or_one_message() {
    let shop = shop();
    let large = |name| deployment(name, "replicas: 12,", &LARGE.replace("cpu: 1", "cpu: 2"));
    let message = |n: u64| {
        span(1, 0, "worker", [0.0, 60.0]).consumer().in_trace(1000 + n).later(n as f64 * 100.37)
    };
    shop.write("more", otlp_lines(&Vec::from_iter((1..=300).map(message))));
    shop.write("m.yaml", large("api") + &large("worker"));
    shop.write("usage", "service,cpu_ms_per_request\nweb,2\napi,30\nworker,1");
    let plan =
        shop.json("plan traces more --usage usage --slo p95=200ms --rps 100 --manifests m.yaml");
    // Three cores of calls, and six messages at once, on threads that are 80% busy.
    assert!(number(&named(&plan["services"], "api")["replicas"]) >= 4.0, "{plan}");
    assert_eq!(named(&plan["services"], "worker")["replicas"], 8);
}
