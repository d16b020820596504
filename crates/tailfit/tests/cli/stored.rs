//! Files that users stored with an earlier release still open. Never regenerate `tests/kept`: add
//! files for a new version beside these.

use serde_json::Value;

use crate::support::*;

#[test]
fn version_1_models_predict_version_1_samples_as_they_did() {
    let then: Value = serde_json::from_str(include_str!("../kept/predictions-v1.json")).unwrap();
    for method in ["queueing-gnn", "graf", "graf-no-mpnn"] {
        let now = Folder::new()
            .json(&format!("model eval KEPT/{method}-v1.safetensors KEPT/samples-v1.csv"));
        assert_eq!(now["samples"], 12);
        for (now, then) in items(&now["predictions_ms"]).iter().zip(items(&then[method])) {
            assert_near(now, number(then), 1e-4);
        }
    }
}

#[test]
fn a_version_1_plan_can_be_simulated() {
    let then: Value = serde_json::from_str(include_str!("../kept/plan-v1.json")).unwrap();
    let now = shop().json("simulate traces --usage usage --allocation KEPT/plan-v1.json --rps 100");
    for key in ["name", "replicas", "cpu"] {
        let column = |result: &Value| {
            items(&result["services"]).iter().map(|it| it[key].clone()).collect::<Vec<_>>()
        };
        assert_eq!(column(&now), column(&then));
    }
}

#[test]
fn later_versions_are_refused_by_number() {
    let shop = shop();
    shop.write("s.csv", "latency_ms,web:rps,web:replicas,web:cpu,version\n1,1,1,1,2\n");
    shop.refuses("model eval KEPT/graf-v1.safetensors s.csv", &["version 2"]);
    shop.write("plan", r#"{"version": 2, "services": []}"#)
        .refuses("simulate traces --allocation plan", &["version 2"]);
}

#[test]
fn a_version_1_traffic_file_gives_its_rates_and_throttling() {
    let shop = shop();
    let graph = shop.json("graph traces --traffic KEPT/traffic-v1.json");
    assert_near(&graph["rps"], 50.0, 1e-9);
    assert_near(&named(&graph["apis"], "web POST /buy")["share"], 0.4, 1e-9);
    assert_eq!(named(&graph["services"], "api")["throttled"], true);
    let plan = shop.json("plan traces --usage usage --traffic KEPT/traffic-v1.json --slo p95=200ms --model KEPT/queueing-gnn-v1.safetensors");
    assert_near(&plan["accuracy"]["measured_ms"], 93.75, 1e-9);

    let kept = include_str!("../kept/traffic-v1.json");
    for (from, to, said) in
        [("\"version\": 1", "\"version\": 2", "version 2"), ("30.0", "-30.0", "whole.routes[0]")]
    {
        shop.write("t.json", kept.replacen(from, to, 1))
            .refuses("graph traces --traffic t.json", &["t.json", said]);
    }
}
