//! Other tools that want the same field.

use serde_json::{Value, json};

use crate::shop;
use crate::world::*;

fn managed(field: &str) -> Value {
    json!([{"manager": "argocd-controller", "time": "2026-01-01T00:00:00Z", "fieldsV1": {"f:spec": {field: {}}}}])
}

#[test]
fn a_tool_that_undoes_replicas_is_named_and_left_alone() {
    let mut world = World::new();
    world.ask("shop", mode("Replicas"));
    for _ in 0..400 {
        world.run(3);
        let synced =
            json!({"metadata": {"managedFields": managed("f:replicas")}, "spec": {"replicas": 8}});
        world.patch("deployments", "api", synced);
    }
    let cuts = world.events("Scaled").iter().filter(|it| it.contains("api: Scaled from 8")).count();
    assert!((2..=4).contains(&cuts), "{cuts}");
    world.assert_condition(
        "Acting",
        "Reverted",
        &["api", "argocd-controller", "ignoreDifferences"],
    );
    assert_eq!(world.sizes("web").len(), 2);
}

#[test]
fn an_hpa_that_comes_back_is_not_deleted_again() {
    let mut world = with_hpa().settled(take_over("ReplicasAndSize"));
    let mut hpa = shop::hpa("api");
    hpa["metadata"]["managedFields"] = managed("f:maxReplicas");
    world.create(HPAS, hpa);
    world.run(600);
    assert!(world.get(HPAS, "api").is_object() && world.fullest < 1.0);
    assert!(world.sizes("api").iter().all(|it| *it == 0.5), "{:?}", world.sizes("api"));
    world.assert_condition("Acting", "Reverted", &["argocd-controller", "Floor"]);
}
