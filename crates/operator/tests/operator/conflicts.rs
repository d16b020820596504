//! Other tools that want the same field.

use serde_json::json;

use crate::api::managed;
use crate::shop;
use crate::world::*;

#[test]
fn a_tool_that_undoes_replicas_is_named_and_left_alone() {
    let mut world = World::new();
    world.ask("shop", mode("Replicas"));
    for _ in 0..400 {
        world.run(3);
        let synced =
            json!({"metadata": managed("argocd-controller", "replicas"), "spec": {"replicas": 8}});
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
    let hpa = shop::hpa("api");
    world.create(HPAS, hpa);
    world.patch(HPAS, "api", json!({"metadata": managed("argocd-controller", "maxReplicas")}));
    world.run(600);
    assert!(world.get(HPAS, "api").is_object() && world.fullest < 1.0);
    assert!(world.sizes("api").iter().all(|it| *it == 0.5), "{:?}", world.sizes("api"));
    world.assert_condition("Acting", "Reverted", &["argocd-controller", "Floor"]);
}

#[test]
fn a_minimum_that_the_user_raises_is_the_new_floor_and_outlives_tailfit() {
    for is_running in [true, false] {
        let mut world = with_hpa().settled(json!({"services": {"api": {"mode": "Floor"}}}));
        world.operator.take_if(|_| !is_running);
        let edit =
            json!({"metadata": managed("kubectl", "minReplicas"), "spec": {"minReplicas": 12}});
        world.patch(HPAS, "api", edit);
        world.run(900);
        assert!(world.sizes("api").len() == 12 && world.release(&[]));
        assert_eq!(world.get(HPAS, "api")["spec"]["minReplicas"], 12);
    }
}

#[test]
fn replacing_the_workload_loses_nothing_of_its_hpa() {
    for mode in ["Replicas", "Floor"] {
        let mut world = with_hpa().settled(take_over(mode));
        world.restart();
        world.patch(
            "deployments",
            "api",
            json!({"metadata": {"annotations": null, "labels": null}}),
        );
        world.run(60);
        assert!(world.release(&[]));
        assert_eq!(world.get(HPAS, "api")["spec"], shop::hpa("api")["spec"], "{mode}");
    }
}

#[test]
fn a_services_new_workload_does_not_inherit_the_old_ones_hpa() {
    let mut world = with_hpa().settled(take_over("Replicas"));
    let mut other = shop::deployment("api", 4);
    other["kind"] = json!("StatefulSet");
    world.create("statefulsets", other);
    let workload = json!({"kind": "StatefulSet", "name": "api"});
    world.patch(OBJECTIVES, "shop", json!({"spec": {"services": {"api": {"workload": workload}}}}));
    world.run(300);
    let claim = &world.get("statefulsets", "api")["metadata"]["annotations"]["tailfit.dev/claim"];
    assert!(!claim.as_str().unwrap().contains("scaleTargetRef"), "{claim}");
    assert_eq!(world.get(HPAS, "api")["spec"], shop::hpa("api")["spec"]);
}

#[test]
fn it_does_not_claim_to_act_while_its_writes_are_refused() {
    let mut world = World::new().settled(mode("Replicas"));
    world.api.objects().forbidden = Some("/scale");
    world.rate *= 2.0;
    world.run(60);
    world.assert_condition("Acting", "WriteFailed", &["api", "forbidden"]);
    assert!(world.metrics().contains(r#"tailfit_acting{objective="shop/shop",workload="api"} 0"#));
}

#[test]
fn nor_while_the_objective_that_holds_a_shared_service_does_not() {
    let paused = json!({"metadata": {"annotations": {"tailfit.dev/paused": "true"}}});
    for fault in [paused, json!({"spec": {"objectives": ["soon"]}})] {
        let mut world = World::new();
        world.ask("other", mode("Replicas"));
        world.run(30);
        world.ask("shop", mode("Replicas"));
        world.run(60);
        world.assert_condition("Acting", "Acting", &["api"]);
        world.patch(OBJECTIVES, "other", fault);
        world.run(20);
        world.assert_condition("Acting", "OtherObjective", &["other"]);
    }
}
