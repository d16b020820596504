//! What each mode may change.

use serde_json::json;

use crate::api::text;
use crate::shop;
use crate::world::*;

#[test]
fn recommending_changes_nothing_and_says_why() {
    let world = with_hpa().settled(json!({}));
    assert_eq!(world.changes(), [""; 0]);
    let status = world.status();
    assert_eq!((text(&status["state"]), text(&status["objective"])), ("Recommending", "p95=150ms"));
    for service in ["web", "api"] {
        assert!(world.service(service)["recommendedReplicas"].is_u64());
    }
    let advised = tailfit_inputs::quantity_of(&status["recommendedCpu"]).unwrap();
    assert!((1.6..3.0).contains(&advised), "{status}");
    for line in [
        r#"tailfit_requested_cpu_cores{objective="shop/shop",workload="web"} 2"#,
        r#"tailfit_objective_seconds{objective="shop/shop",target="p95"} 0.15"#,
        "tailfit_recommended_replicas{",
        "tailfit_predicted_latency_seconds{",
        "tailfit_measured_latency_seconds{",
    ] {
        assert!(world.metrics().contains(line), "no {line} in {}", world.metrics());
    }
    let account = world.explain("API").unwrap();
    assert!(account.service.decisions[0].message.starts_with("Recommended "));
    assert!(world.explain("bank").unwrap_err().to_string().contains("api and web"));
}

#[test]
fn replicas_follow_the_load_at_one_size_and_each_change_is_told() {
    let mut world = World::new().settled(mode("Replicas"));
    let low = world.sizes("api");
    assert!((3..=4).contains(&low.len()) && world.fullest < 1.0, "{low:?}");
    world.rate *= 2.0;
    world.run(30);
    assert!(world.fullness() < 0.9 && world.sizes("api").iter().all(|it| *it == 0.5));

    let told = world.explain("api").unwrap().service.decisions;
    assert!(told.iter().any(|it| it.message.starts_with("Scaled from 8 to ")), "{told:?}");
    let scalings = world.changes().iter().filter(|it| it.ends_with("/scale")).count();
    let log = &world.log;
    let lines: Vec<_> = log.iter().filter(|it| it["event"] == "Scaled").collect();
    assert_eq!((world.events("Scaled").len(), lines.len()), (scalings, scalings));
    assert_eq!(lines.last().unwrap()["inputs"]["rps"].as_f64().map(f64::round), Some(400.0));
}

#[test]
fn a_floor_drives_only_the_hpas_minimum_and_the_hpa_outlives_the_operator() {
    let mut world = with_hpa().settled(json!({"services": {"api": {"mode": "Floor"}}}));
    world.rate = 300.0;
    world.run(300);
    let mut spec = world.get(HPAS, "api")["spec"].clone();
    assert!(spec["minReplicas"].as_u64() > Some(4), "{spec}");
    spec["minReplicas"] = json!(2);
    assert_eq!(spec, shop::hpa("api")["spec"]);
    assert!(world.changes().iter().all(|it| it.ends_with("/api")), "{:?}", world.changes());

    (world.operator, world.rate) = (None, 600.0);
    world.run(180);
    assert!(world.capacity("api") >= 4.0);
    assert!(world.release(&[]));
    assert_eq!(world.get(HPAS, "api")["spec"], shop::hpa("api")["spec"]);
}

#[test]
fn another_scalers_workload_is_refused() {
    let mut world = with_hpa().settled(json!({"services": {"api": {"mode": "Replicas"}}}));
    world.assert_condition("Acting", "OtherScaler", &["api", "takeOver"]);
    let owner = json!([{"controller": true, "kind": "ScaledObject", "name": "queue"}]);
    world.patch(HPAS, "api", json!({"metadata": {"ownerReferences": owner}}));
    world.patch(OBJECTIVES, "shop", json!({"spec": take_over("Replicas")}));
    world.run(90);
    world.assert_condition(
        "Acting",
        "OtherScaler",
        &["ScaledObject queue", "tailfit_recommended_replicas"],
    );
    assert_eq!(world.changes(), [""; 0]);

    let world = World::new().settled(mode("Floor"));
    world.assert_condition("Acting", "NoHpa", &["needs an HPA"]);
}

#[test]
fn one_annotation_pauses_it() {
    let mut world = World::new().settled(mode("ReplicasAndSize"));
    world.patch(
        OBJECTIVES,
        "shop",
        json!({"metadata": {"annotations": {"tailfit.dev/paused": "true"}}}),
    );
    let before = world.changes();
    world.rate *= 2.0;
    world.run(120);
    assert_eq!((world.changes(), text(&world.status()["state"])), (before, "Missed"));
    world.assert_condition("Acting", "Paused", &["tailfit.dev/paused"]);
    world.patch(OBJECTIVES, "shop", json!({"metadata": {"annotations": null}}));
    world.run(40);
    assert!(world.fullness() < 0.9);
}

#[test]
fn bounds_hold_for_each_service_and_in_total() {
    let services = json!({"web": {"minReplicas": 3, "minCpu": 0.4}, "api": {"maxReplicas": 5, "maxCpu": "700m"}});
    let mut world =
        World::new().settled(json!({"mode": "ReplicasAndSize", "services": services, "maxCpu": 4}));
    assert_eq!(world.sizes("web"), [0.4; 3]);
    world.rate = 1000.0;
    for _ in 0..200 {
        world.run(1);
        let (web, api) = (world.sizes("web"), world.sizes("api"));
        assert!(api.len() <= 5 && api.iter().all(|it| *it <= 0.7), "{api:?}");
        assert!(web.iter().chain(&api).sum::<f64>() <= 4.001, "{web:?} {api:?}");
    }
    assert!(world.events("Held").iter().any(|it| it.contains("quota")));
}

#[test]
fn a_minimum_above_the_maximum_is_named_and_changes_nothing() {
    let mut world = World::new().settled(mode("Replicas"));
    let before = world.changes();
    let bounds = json!({"minReplicas": 50, "maxReplicas": 10});
    world.patch(OBJECTIVES, "shop", json!({"spec": {"services": {"api": bounds}}}));
    world.run(120);
    world.assert_condition(
        "Ready",
        "InvalidSpec",
        &["spec.services.api", "minReplicas (50)", "maxReplicas (10)"],
    );
    assert_eq!((world.changes(), world.events("InvalidSpec").len()), (before, 1));
}

#[test]
fn a_misspelt_service_is_named() {
    let world = World::new().settled(json!({"services": {"bank": {"mode": "Replicas"}}}));
    world.assert_condition("Acting", "UnknownService", &["bank", "api and web"]);
}

#[test]
fn a_stateful_set_is_scaled_where_the_spec_names_it() {
    let workload = json!({"kind": "StatefulSet", "name": "api"});
    let mut world = World::with_api(|it| it["kind"] = json!("StatefulSet")).settled(
        json!({"services": {"api": {"mode": "Replicas", "workload": workload, "minReplicas": 2}}}),
    );
    assert!(world.sizes("api").len() < 6);
    world.api.objects().delete(OBJECTIVES, "shop");
    world.run(20);
    assert_eq!(world.get("statefulsets", "api")["metadata"]["annotations"], json!({}));
}

#[test]
fn objectives_that_share_a_service_never_undercut_each_other() {
    for [first, second] in [[1, 7], [7, 1]] {
        let mut world = World::new();
        let spec =
            |fewest: u32| json!({"services": {"api": {"mode": "Replicas", "minReplicas": fewest}}});
        world.ask("shop", spec(first));
        world.run(30);
        world.ask("other", spec(second));
        for _ in 0..600 {
            world.run(1);
            assert!(world.sizes("api").len() >= 7);
        }
        assert_eq!(world.sizes("api").len(), 7);
    }
}

#[test]
fn a_workload_at_zero_stays_off_in_every_mode_until_it_is_started() {
    for name in ["Recommend", "Floor", "Replicas", "ReplicasAndSize"] {
        for is_claimed in [false, true] {
            let mut world = with_hpa();
            world.ask("shop", take_over(name));
            world.run(if is_claimed { 200 } else { 0 });
            world.patch("deployments", "api", json!({"spec": {"replicas": 0}}));
            let before = world.changes();
            world.run(400);
            assert_eq!((world.replicas("api"), world.changes()), (0, before), "{name}");
            assert_eq!(world.service("api")["recommendedReplicas"], 0);
            if name != "Recommend" {
                world.assert_condition("Acting", "ScaledToZero", &["api"]);
            }
            world.patch("deployments", "api", json!({"spec": {"replicas": 1}}));
            world.run(240);
            assert!(world.fullness() < 0.95, "{name}: {}", world.status());
        }
    }
}

#[test]
fn a_deployment_that_an_argo_rollout_refers_to_is_never_scaled() {
    // Two pods are left while Argo scales it down, and none afterwards.
    for replicas in [0, 2] {
        let world = World::with_api(|it| {
            it["spec"]["replicas"] = json!(replicas);
            it["spec"]["selector"] = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["api", "argo"]}]});
        });
        let metadata = json!({
            "name": "api-5f7-x", "creationTimestamp": crate::nodes::stamp(0),
            "labels": {"app": "argo", "rollouts-pod-template-hash": "5f7"},
            "ownerReferences": [{"controller": true, "name": "canary-5f7"}],
        });
        world.create("pods", json!({"metadata": metadata, "spec": shop::deployment("api", 1)["spec"]["template"]["spec"]}));
        let world = world.settled(json!({"services": {"api": {"mode": "ReplicasAndSize"}}}));
        assert_eq!((world.replicas("api"), world.changes()), (replicas, vec![]));
        world.assert_condition("Acting", "OtherScaler", &["api", "Name the Rollout"]);
    }
}

#[test]
fn with_no_bounds_replicas_double_at_most_however_often_it_begins_again() {
    let mut world = World::new().settled(mode("Replicas"));
    world.rate = 5000.0;
    let assert_at_ceiling = |world: &mut World| {
        world.run(400);
        assert_eq!([world.replicas("web"), world.replicas("api")], [8, 16]);
    };
    assert_at_ceiling(&mut world);
    assert_has(&world.service("api")["hold"], &["had 8 replicas", "maxReplicas"]);
    assert!(world.events("Held").iter().any(|it| it.contains("no more than 16")));

    world.restart();
    assert_at_ceiling(&mut world);
    assert_has(&world.released(&[]).left, &["has 16 replicas, and had 8"]);
    world.api.objects().delete(OBJECTIVES, "shop");
    world.ask("shop", mode("Replicas"));
    assert_at_ceiling(&mut world);

    world.patch(OBJECTIVES, "shop", json!({"spec": {"services": {"api": {"maxReplicas": 30}}}}));
    world.run(60);
    assert_eq!(world.replicas("api"), 30);
}

#[test]
fn the_default_ceiling_takes_away_no_pod_that_is_needed() {
    let mut world =
        World::new().settled(json!({"mode": "Replicas", "services": {"api": {"maxReplicas": 30}}}));
    world.rate = 5000.0;
    world.run(200);
    world.patch(OBJECTIVES, "shop", json!({"spec": {"services": null}}));
    world.run(400);
    assert_eq!(world.replicas("api"), 30);
}
