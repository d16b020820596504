//! Busy nodes, and pods that burst on them.

use serde_json::{Value, json};

use crate::spans::{otlp_lines, span};
use crate::support::*;

const PLAN: &str = "plan traces --usage usage --manifests m --rps 40 --slo p95=150ms";

fn shop_with(resources: &str) -> Folder {
    let (shop, container) = (shop(), app_container(resources));
    shop.write("m", deployment("web", "", &container) + &deployment("api", "", &container));
    shop
}

fn burstable() -> Folder {
    shop_with("requests: {cpu: 500m}, limits: {cpu: 1}")
}

#[test]
fn a_plan_counts_on_bursting_only_as_far_as_the_nodes_allow() {
    let shop = burstable();
    let flags = ["", "--node-load 0.5", "--node-load 0.98 --node-cores 2"];
    let [unknown, roomy, crowded] = flags.map(|it| shop.json(&format!("{PLAN} {it}")));
    let total = |plan: &Value| number(&plan["total_cpu"]);
    assert!(total(&roomy) < 0.8 * total(&unknown) && total(&crowded) > 1.5 * total(&roomy));
    assert!(items(&unknown["services"]).iter().all(|it| it["burst_cpu"].is_null()));
    for service in items(&roomy["services"]) {
        assert!(number(&service["utilization"]) <= 1.0 && service["burst_cpu"] == 1.0, "{service}");
    }

    shop.write("plan", roomy.to_string());
    let simulate = "simulate traces --usage usage --allocation plan --rps 40";
    let tail = |flags| number(&shop.json(&format!("{simulate} {flags}"))["latency_ms"]["p95"]);
    assert!(tail(flags[1]) < 150.0 && tail(flags[2]) > 150.0);
    let patch = shop.ok(&format!("{PLAN} {} -o patch", flags[1]));
    assert!(
        !patch.lines().any(|it| it.contains("cpu") && it.contains("500m") && !it.contains('#'))
    );
}

#[test]
fn a_given_utilisation_holds_for_pods_that_burst_even_if_it_is_the_usual_one() {
    let plan = "plan traces --usage usage --manifests m --rps 200 --slo p95=300ms --node-load 0.3 --cpu-margin 0";
    let fullest = |flag: &str| {
        let plan = burstable().json(&format!("{plan} {flag}"));
        items(&plan["services"]).iter().map(|it| number(&it["utilization"])).fold(0.0, f64::max)
    };
    assert!(fullest("") > 0.95 && fullest("--max-utilization 0.95") <= 0.95);
}

#[test]
fn pods_that_burst_do_not_keep_growing_while_rates_are_missing() {
    let shop = burstable();
    shop.write("load", "time_s,rps\n0,60\n720,60\n");
    let replay = "replay traces --usage usage --manifests m --workload load --slo p95=200ms";
    let [usual, gap] = ["", "--scenario metrics-gap"].map(|flag| {
        let result = shop.json(&format!("{replay} --node-load 0.7 {flag}"));
        number(&named(&result["controllers"], "tailfit")["core_hours"])
    });
    assert!(gap < 1.15 * usual, "{gap} against {usual}");
}

#[test]
fn guaranteed_pods_and_those_told_not_to_burst_get_only_their_request() {
    let guaranteed = shop_with("requests: {cpu: 500m}, limits: {cpu: 500m}");
    let plans = [
        guaranteed.json(&format!("{PLAN} --node-load 0")),
        burstable().json(&format!("{PLAN} --node-load 0 --no-bursting")),
    ];
    for plan in plans {
        assert!(items(&plan["services"]).iter().all(|it| it["burst_cpu"].is_null()), "{plan}");
    }
}

#[test]
fn measured_nodes_count_unless_they_are_full_or_the_running_pods_have_a_lower_limit() {
    let shop = burstable();
    let bursting = |load: f64, limit: f64| {
        let mut traffic =
            json!({"version": 1, "whole": {"seconds": 60, "rates": {}, "routes": []}});
        traffic["nodes"] = json!({"cores": 8, "load": load});
        traffic["running"] = json!({"api": {"replicas": 1, "request": 0.5, "limit": limit}});
        shop.write("traffic", traffic.to_string());
        let plan = shop.json(&format!("{PLAN} --traffic traffic"));
        ["web", "api"].map(|it| named(&plan["services"], it)["burst_cpu"].is_number())
    };
    assert_eq!([bursting(0.3, 1.0), bursting(0.3, 0.6)], [[true, true], [true, false]]);
    assert_eq!(bursting(0.95, 1.0), [false, false]);
}

#[test]
fn tailfit_keeps_up_with_a_rival_that_bursts() {
    let shop = burstable();
    shop.write("load", "time_s,rps\n0,60\n600,60\n");
    let replay = "replay traces --usage usage --manifests m --workload load --slo p95=200ms";
    let result = shop.json(&format!("{replay} --against usage-target --node-load 0.7"));
    let [ours, theirs] = ["tailfit", "usage-target"].map(|it| named(&result["controllers"], it));
    assert!(number(&ours["core_hours"]) < 1.08 * number(&theirs["core_hours"]), "{result}");
    assert_eq!(ours["attainment"], 1.0);
}

#[test]
fn a_burst_is_counted_past_one_core_only_if_the_runtime_and_the_node_allow() {
    let shop = shop_with("requests: {cpu: 500m}");
    let spans = [("web", "Node-3.19.0"), ("api", "Go-2.11.2")];
    let request = |trace: u64| {
        let [web, api] = [span(1, 0, "web", [0.0, 12.0]), span(2, 1, "api", [2.0, 10.0])];
        [(web, spans[0].1), (api, spans[1].1)].map(|(span, client)| {
            span.server()
                .tagged("jaeger.version", client)
                .in_trace(trace)
                .later(trace as f64 * 100.0)
        })
    };
    shop.write("traces", otlp_lines(&Vec::from_iter((1..=300).flat_map(request))));
    let bursts = |nodes: &str| {
        let plan = shop.json(&format!("{PLAN} {nodes}"));
        spans.map(|(name, _)| number(&named(&plan["services"], name)["burst_cpu"]))
    };
    assert_eq!(bursts("--node-load 0.25"), [1.0, 4.0]);
    assert_eq!(bursts("--node-load 0.5 --node-cores 4"), [1.0, 2.0]);
}

#[test]
fn pods_that_do_not_fit_the_counted_nodes_are_warned_of() {
    let shop = burstable();
    let warns = |command: &str, nodes: &str| {
        let result = shop.json(&format!("{command} --node-cores 1 {nodes}"));
        warnings(&result).contains(&"nodes-too-few")
    };
    // There are two pods of 500m. Three nodes with 400m free have enough in all, but room for neither.
    let simulate = "simulate traces --usage usage --allocation m --rps 5";
    let nodes = [(0.5, 2), (0.5, 1), (0.6, 3)];
    let nodes = nodes.map(|(load, count)| format!("--node-load {load} --node-count {count}"));
    assert_eq!(nodes.map(|it| warns(simulate, &it)), [false, true, true]);
    assert!(warns(PLAN, "--node-load 0.7 --node-count 1"));
}

#[test]
fn a_simulation_without_bursting_is_that_of_guaranteed_pods() {
    let simulate = "simulate traces --usage usage --allocation m --rps 40 --node-load 0.5";
    let latency =
        |shop: Folder, flag| shop.json(&format!("{simulate} {flag}"))["latency_ms"].take();
    let guaranteed = latency(shop_with("requests: {cpu: 500m}, limits: {cpu: 500m}"), "");
    assert_eq!(latency(burstable(), "--no-bursting"), guaranteed);
    assert_ne!(latency(burstable(), ""), guaranteed);
}

#[test]
fn a_replay_warns_if_tailfit_misses_minutes_that_todays_pods_meet() {
    let shop = shop_with("requests: {cpu: 4}, limits: {cpu: 4}");
    let warns = |peak: u32| {
        shop.write("load", format!("time_s,rps\n0,20\n180,{peak}\n300,{peak}\n"));
        let replay = "replay traces --usage usage --manifests m --workload load --slo p95=200ms";
        warnings(&shop.json(replay)).contains(&"attainment-lower")
    };
    assert_eq!([20, 80].map(warns), [false, true]);
}

#[test]
fn impossible_nodes_are_refused() {
    let shop = burstable();
    for flag in ["--node-cores 2.5", "--node-count -1"] {
        let ran = shop.run(&format!("{PLAN} --node-load 0.5 {flag}"));
        assert!(ran.err.contains("a whole number from 1 to 1024"), "{}", ran.err);
    }
    for flag in ["--node-load 70", "--node-cores 4"] {
        assert_eq!(shop.run(&format!("{PLAN} {flag}")).status, 2);
    }
    let whole = json!({"seconds": 60, "rates": {}, "routes": []});
    let traffic = json!({"version": 1, "whole": whole, "nodes": {"cores": 0, "load": 0.5}});
    shop.write("traffic", traffic.to_string());
    shop.refuses(&format!("{PLAN} --traffic traffic"), &["traffic", "nodes", "from 1 to 1024"]);
    let service = json!({"name": "api", "replicas": 1, "cpu": 0.5, "burst_cpu": 0.1});
    shop.write("plan", json!({"services": [service]}).to_string());
    shop.refuses("simulate traces --allocation plan --rps 1", &["plan", "burst_cpu"]);
}
