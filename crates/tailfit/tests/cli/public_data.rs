//! Real traces and measurements, from the data sets that `docs/benchmarks.md` credits.

use serde_json::{Value, json};

use crate::support::*;

const BOUTIQUE: &str = "DATA/traces/boutique.otlp.jsonl.gz --usage DATA/usage/boutique.csv";
const HOTEL: &str = "DATA/traces/hotel.jaeger.json.gz";

fn throttled(traces: &str) -> Vec<String> {
    let graph = Folder::new().json(&format!("graph {traces}"));
    let services = items(&graph["services"]).iter().filter(|service| service["throttled"] == true);
    services.map(|service| service["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs ../shared/data"]
fn every_file_is_read_as_its_facts_say() {
    let facts: Value =
        serde_json::from_slice(&std::fs::read(data("traces/FACTS.json")).unwrap()).unwrap();
    assert!(facts.as_object().unwrap().len() >= 16);
    for (file, expected) in facts.as_object().unwrap() {
        let graph = Folder::new().json(&format!("graph DATA/traces/{file}"));
        let pairs: Value =
            items(&graph["edges"]).iter().map(|edge| json!([edge["from"], edge["to"]])).collect();
        let services = texts(&graph["services"], "name");
        let found = json!({"traces": graph["traces"], "spans": graph["spans"], "services": services, "edges": pairs});
        assert_eq!(found, *expected, "{file}");
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn throttling_is_found_where_it_is_and_nowhere_else() {
    // The checkout service also stalls in step, but only because it calls currency without a span.
    assert_eq!(throttled(BOUTIQUE), ["currencyservice", "productcatalogservice"]);
    for clean in
        [HOTEL, "DATA/traces/hotrod.jaeger.json.gz", "DATA/traces/social-network.jaeger.json.gz"]
    {
        assert_eq!(throttled(clean), [""; 0], "{clean}");
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn at_light_load_the_twin_gives_the_recorded_latencies() {
    for traces in [BOUTIQUE, HOTEL] {
        let folder = Folder::new();
        let graph = folder.json(&format!("graph {traces}"));
        let pods = |name: &&str| json!({"name": name, "replicas": 1, "cpu": 1});
        folder.write("plan", json!({"services": texts(&graph["services"], "name").iter().map(pods).collect::<Value>()}).to_string());
        let twin =
            folder.json(&format!("simulate {traces} --allocation plan --rps 2 --keep-stalls"));
        for percentile in ["p50", "p95", "p99"] {
            let recorded = number(&graph["latency_ms"][percentile]);
            assert_near(&twin["latency_ms"][percentile], recorded, 0.1);
        }
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn boutique_needs_more_cpu_than_it_requests() {
    let plan = Folder::new().json(&format!(
        "plan {BOUTIQUE} --manifests DATA/manifests/boutique.yaml --rps 300 --slo p95=300ms"
    ));
    assert_eq!(plan["current_total_cpu"], json!(1.2));
    assert_eq!(plan["current_meets_objectives"], json!(false));
    assert!((4.1..4.8).contains(&number(&plan["total_cpu"])), "{}", plan["total_cpu"]);
    assert!(number(&plan["objectives"][0]["verified_ms"]) < 300.0);
    assert!(texts(&plan["warnings"], "message")[0].starts_with("currencyservice was throttled"));
}

#[test]
#[ignore = "needs ../shared/data"]
fn hotel_is_planned_without_usage() {
    let plan = Folder::new().json(&format!("plan {HOTEL} --slo p99=200ms"));
    // 14.1 traces a second, sampled at 0.3.
    assert_near(&plan["rps"], 47.1, 0.01);
    assert!(number(&plan["objectives"][0]["verified_ms"]) < 200.0);
    assert!(number(&plan["total_cpu"]) < 6.0);
    let wrong_usage = format!("plan {HOTEL} --usage DATA/usage/boutique.csv --slo p99=200ms");
    Folder::new().refuses(&wrong_usage, &["other services"]);
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_backtest_of_borg_jobs_gives_the_published_baseline_and_beats_it() {
    let scan = Folder::new().json("scan --history DATA/history/borg-jobs.csv.gz");
    let score = |name: &str, resource: &str| {
        let is_it = |it: &&serde_json::Value| it["name"] == name && it["resource"] == resource;
        let found = items(&scan["backtest"]).iter().find(is_it).unwrap();
        [number(&found["slack"]), number(&found["exceeded"])]
    };
    for (found, published) in
        [(score("krr", "memory"), [0.298, 2.0 / 49.0]), (score("krr", "cpu"), [0.184, 0.066])]
    {
        assert!(found.iter().zip(published).all(|(a, b)| (a - b).abs() < 0.003), "{found:?}");
    }
    let [slack, exceeded] = score("tailfit", "memory");
    assert!(slack < 0.266 && exceeded < 2.5 / 49.0, "{slack} {exceeded}");
}
