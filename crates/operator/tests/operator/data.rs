//! Data that is missing or misleads.

use serde_json::json;
use tailfit_core::Millis;

use crate::world::*;

#[test]
fn absent_metrics_shrink_nothing_and_are_named() {
    for no_cpu in [false, true] {
        let mut world = World::new().settled(mode("ReplicasAndSize"));
        let before = world.capacity("api");
        (world.no_requests, world.no_cpu, world.rate) =
            (Some("has no series for calls_total"), no_cpu, 20.0);
        world.run(600);
        assert!(world.capacity("api") >= before);
        world.assert_condition(
            "MetricsFresh",
            "NoMetrics",
            &["calls_total", "since 2026-01-01T00:10:"],
        );
        assert_eq!(world.events("NoMetrics").len(), 1);
    }
}

#[test]
fn without_prometheus_it_grows_from_the_pods_use() {
    for mode_name in ["Replicas", "ReplicasAndSize"] {
        let mut world = World::new().settled(mode(mode_name));
        (world.no_requests, world.rate) = (Some("connection refused"), 400.0);
        world.run(120);
        assert!(world.fullness() < 0.9, "{mode_name}: {:?}", world.sizes("api"));
    }
}

#[test]
fn the_minimum_is_restored_with_no_metrics_at_all() {
    let mut world = World::new().settled(mode("Replicas"));
    let pause = |value: &str| json!({"metadata": {"annotations": {"tailfit.dev/paused": value}}});
    world.patch("deployments", "api", pause("true"));
    world.patch("deployments", "api", json!({"spec": {"replicas": 1}}));
    (world.no_requests, world.no_cpu) = (Some("503"), true);
    world.run(60);
    assert_eq!(world.sizes("api").len(), 1);
    world.patch("deployments", "api", pause("false"));
    world.run(20);
    assert!(world.sizes("api").len() >= 2);
}

#[test]
fn an_outage_upstream_is_no_saving_but_less_load_is() {
    let mut world = World::new().settled(mode("ReplicasAndSize"));
    let before = world.capacity("api");
    (world.rate, world.failed_share) = (40.0, 0.3);
    world.run(300);
    assert!(world.capacity("api") >= before);
    world.assert_condition("ObjectiveMet", "Missed", &["p95"]);
    world.failed_share = 0.0;
    world.run(1500);
    assert!(world.capacity("api") < before / 2.0, "{:?}", world.sizes("api"));
}

#[test]
fn nothing_is_touched_until_there_is_a_model() {
    let world = with_hpa();
    world.sources.trainings().fault = Some("Jaeger: connection refused");
    let mut world = world.settled(take_over("Replicas"));
    world.assert_condition("ModelReady", "TrainingFailed", &["Jaeger"]);
    assert!(world.changes().is_empty() && world.sources.trainings().count <= 5);
    world.sources.trainings().fault = None;
    world.run(600);
    world.assert_condition("Acting", "Acting", &["api"]);
    world.assert_condition("Seasonal", "TooLittleHistory", &["48 hours", "there are 0"]);
}

#[test]
fn a_model_stays_unless_a_new_one_is_better() {
    let mut world = World::new().settled(mode("Replicas"));
    world.run(1300);
    assert_eq!((world.events("ModelAdopted").len(), world.events("ModelRejected").len()), (1, 1));
    world.sources.trainings().fault = Some("Jaeger: connection refused");
    world.run(3700);
    world.assert_condition("ModelReady", "RetrainingFailed", &["Jaeger"]);
    world.rate *= 2.0;
    world.run(30);
    assert!(world.fullness() < 0.9);
}

#[test]
fn nothing_is_cut_while_the_objective_is_missed() {
    let mut world = World::new();
    world.wait = Millis(200.0);
    let mut world = world.settled(mode("ReplicasAndSize"));
    assert!(world.capacity("api") >= 4.0 && world.capacity("web") >= 2.0, "{}", world.status());
    assert_has(&world.service("api")["hold"], &["while an objective is missed"]);
    world.wait = Millis::ZERO;
    world.run(1800);
    assert!(world.capacity("api") < 3.0, "{}", world.status());
}

#[test]
fn a_service_whose_container_is_a_guess_is_not_cut() {
    let cpu = json!({"requests": {"cpu": "500m"}});
    let two = json!([{"name": "server", "resources": cpu}, {"name": "worker", "resources": cpu}]);
    let world = World::with_api(|it| it["spec"]["template"]["spec"]["containers"] = two)
        .settled(mode("ReplicasAndSize"));
    assert!(world.changes().iter().all(|it| it.contains("/web")) && world.replicas("api") == 8);
    world.assert_condition("Acting", "Unmeasured", &["api", "default-container"]);
    assert!(world.service("api")["recommendedReplicas"].is_null());
}

#[test]
fn a_service_with_no_measured_cpu_is_not_cut() {
    let spec =
        json!({"mode": "ReplicasAndSize", "sources": {"history": crate::shop::WITHOUT_API_USAGE}});
    let world = World::new().settled(spec.clone());
    assert_eq!(world.sizes("api"), [0.5; 8]);
    world.assert_condition("Acting", "Unmeasured", &["api", "No metric"]);

    // Nor is one that is already claimed when a model loses its measurements.
    let mut world = World::new().settled(mode("ReplicasAndSize"));
    world.patch(OBJECTIVES, "shop", json!({"spec": spec}));
    world.run(15);
    let before = world.capacity("api");
    world.rate = 120.0;
    world.run(1200);
    assert!(world.capacity("api") >= before && world.service("api")["reason"] == "no-model");
}

#[test]
fn pods_stay_that_a_sidecar_with_a_limit_needs() {
    let proxy = json!({"name": "proxy", "resources": {"limits": {"cpu": "100m"}}});
    for (proxy_cpu, pods) in [(0.4, 6), (5.0, 8)] {
        let mut world = World::with_api(|it| {
            it["spec"]["template"]["spec"]["containers"]
                .as_array_mut()
                .unwrap()
                .push(proxy.clone());
        });
        world.proxy_cpu = proxy_cpu;
        assert_eq!(world.settled(mode("ReplicasAndSize")).replicas("api"), pods);
    }
}

#[test]
fn a_twin_that_measurements_contradict_cuts_nothing_until_it_is_confirmed() {
    for name in ["Recommend", "Replicas", "ReplicasAndSize"] {
        let world = World::new();
        world.sources.trainings().slowdown = 2.0;
        let mut world = world.settled(mode(name));
        let assert_uncut = |world: &World| {
            assert_eq!(
                [world.sizes("web"), world.sizes("api")],
                [vec![0.5; 4], vec![0.5; 8]],
                "{name}"
            );
            assert_eq!(world.status()["recommendedCpu"], "6");
        };
        assert_uncut(&world);
        world.assert_condition(
            "TwinConfirmed",
            "TwinContradicted",
            &["nothing is cut", "predicted at"],
        );
        assert_has(&world.service("api")["hold"], &["contradict the twin"]);
        assert_eq!(world.events("TwinContradicted").len(), 1);
        world.restart();
        world.run(400);
        assert_uncut(&world);

        world.sources.trainings().slowdown = 1.0;
        world.run(1500);
        world.assert_condition("TwinConfirmed", "TwinConfirmed", &["predicted at"]);
        assert!(tailfit_inputs::quantity_of(&world.status()["recommendedCpu"]).unwrap() < 3.5);
    }
}

#[test]
fn a_twin_that_is_only_too_slow_stops_no_cut() {
    let world = World::new();
    world.sources.trainings().slowdown = 0.5;
    let world = world.settled(mode("ReplicasAndSize"));
    world.assert_condition("TwinConfirmed", "TwinUnchecked", &["apart"]);
    assert!(world.capacity("api") < 2.5);
}

#[test]
fn a_contradicted_twin_still_grows_and_gives_back_only_what_it_added() {
    let world = World::new();
    world.sources.trainings().slowdown = 2.0;
    let mut world = world.settled(mode("Replicas"));
    world.rate = 800.0;
    world.run(60);
    assert!(world.replicas("api") > 8 && world.fullness() < 0.9);
    world.rate = 50.0;
    world.run(3000);
    assert_eq!(world.replicas("api"), 8);
}

#[test]
fn a_later_contradiction_stops_cuts_even_if_the_old_model_stays() {
    let mut world = World::new().settled(mode("Replicas"));
    world.sources.trainings().slowdown = 2.0;
    world.run(1300);
    let before = world.replicas("api");
    world.rate = 20.0;
    world.run(900);
    assert_eq!((world.replicas("api"), world.events("ModelRejected").len()), (before, 1));
    assert!(before > 2 && world.status()["state"] == "TwinContradicted");
}

#[test]
fn on_a_contradicted_twin_more_pods_make_up_for_a_smaller_size() {
    let world = World::new();
    world.sources.trainings().slowdown = 2.0;
    let api = json!({"mode": "ReplicasAndSize", "maxCpu": "250m"});
    assert_eq!(world.settled(json!({"services": {"api": api}})).sizes("api"), [0.25; 16]);
}
