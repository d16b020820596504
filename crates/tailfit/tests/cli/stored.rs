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
