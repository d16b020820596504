//! Pools of functions. The shop's two services stand in for functions.

use serde_json::{Value, json};

use crate::api::{items, managed};
use crate::shop;
use crate::world::*;

const POOLS: &str = "functionpools";

/// Each has two pods that request a quarter of a core, with no limit.
fn world() -> World {
    World::of(["web", "api"].map(|name| {
        let mut it = shop::deployment(name, 2);
        it["spec"]["template"]["spec"]["containers"][0]["resources"] =
            json!({"requests": {"cpu": "250m"}});
        ("deployments", it)
    }))
}

fn ask(world: &World, name: &str, spec: Value) {
    let function = |(name, time): (&str, f64)| json!({"name": name, "durationMs": {"p1": time / 2.0, "p50": time, "p99": 3.0 * time}});
    let least = json!({"cpu": 8, "functions": shop::SERVICES.map(function)});
    world.create(POOLS, json!({"metadata": {"name": name}, "spec": least}));
    world.patch(POOLS, name, json!({"spec": spec}));
}

fn settled(mut world: World, spec: Value) -> World {
    ask(&world, "pool", spec);
    world.run(300);
    world
}

fn status(world: &World) -> Value {
    world.get(POOLS, "pool")["status"].clone()
}

fn api(world: &World) -> Value {
    items(&status(world)["functions"]).iter().find(|it| it["name"] == "api").unwrap().clone()
}

fn requested(world: &World) -> f64 {
    [world.sizes("web"), world.sizes("api")].concat().iter().sum()
}

#[test]
fn by_default_it_only_recommends() {
    let world = settled(world(), json!({}));
    assert_eq!((world.changes(), &status(&world)["state"]), (vec![], &json!("Recommending")));
    assert!(api(&world)["recommendedReplicas"].as_u64().unwrap() > 2);
    assert_has(&api(&world)["message"], &["200 req/s"]);
    assert!(
        world.metrics().contains(r#"tailfit_function_replicas{pool="shop/pool",function="api"} 2"#)
    );
}

#[test]
fn it_follows_the_load_up_at_once_and_down_after_a_minute() {
    for controller in ["ma-ppo", "queueing"] {
        let mut world =
            settled(world(), json!({"mode": "ReplicasAndSize", "controller": controller}));
        let usual = world.sizes("api").len();
        world.rate = 500.0;
        world.run(45);
        let busy = world.sizes("api").len();
        assert!(busy > usual && busy >= 4, "{controller}: {usual} {busy}");
        world.rate = 20.0;
        world.run(45);
        assert!(world.sizes("api").len() >= busy);
        world.run(900);
        assert!(
            world.sizes("api").len() < usual && world.sizes("api")[0] < 0.25,
            "{controller}: {:?}",
            world.sizes("api")
        );
        assert!(!world.events("Scaled").is_empty() && !world.events("Resized").is_empty());
    }
}

#[test]
fn requests_never_pass_the_pool_even_while_new_pods_have_the_templates_size() {
    let mut world = settled(world(), json!({"mode": "ReplicasAndSize", "cpu": "1500m"}));
    for rate in [20.0, 900.0, 100.0, 900.0] {
        world.rate = rate;
        for _ in 0..200 {
            world.run(1);
            assert!(
                requested(&world) <= 1.5 + 1e-9,
                "{:?} {:?}",
                world.sizes("web"),
                world.sizes("api")
            );
        }
    }
    assert!(requested(&world) > 1.2);
    assert_has(&api(&world)["message"], &["no room"]);
}

#[test]
fn missing_metrics_and_an_outage_cut_nothing() {
    for (no_requests, failed_share) in [(Some("connection refused"), 0.0), (None, 0.5)] {
        let mut world = settled(world(), mode("ReplicasAndSize"));
        let before = world.capacity("api");
        (world.no_requests, world.failed_share, world.rate) = (no_requests, failed_share, 5.0);
        world.run(900);
        assert!(world.capacity("api") >= before - 1e-9);
        assert_has(&api(&world)["message"], &["not cut"]);
        assert_eq!(world.events("NoMetrics").len(), no_requests.iter().count());
    }
}

#[test]
fn what_something_else_scales_is_left_alone_and_the_rest_go_on() {
    let patch = |metadata: Value| {
        move |world: &World| world.patch("deployments", "api", json!({"metadata": metadata}))
    };
    let older = |world: &World| {
        ask(
            world,
            "elder",
            json!({"mode": "Replicas", "functions": [{"name": "api", "durationMs": {"p50": 1}, "minReplicas": 2, "maxReplicas": 2}]}),
        )
    };
    type Cause<'a> = &'a dyn Fn(&World);
    let causes: [(Cause<'_>, &str); 5] = [
        (
            &|world| world.patch("deployments", "api", json!({"spec": {"replicas": 0}})),
            "scaled to zero",
        ),
        (&|world| world.create(HPAS, shop::hpa("api")), "The HPA api"),
        (&patch(json!({"annotations": {"tailfit.dev/paused": "true"}})), "paused"),
        (
            &patch(
                json!({"ownerReferences": [{"controller": true, "kind": "Revision", "name": "api-1"}]}),
            ),
            "Revision api-1",
        ),
        (&older, "older pool elder"),
    ];
    for (cause, said) in causes {
        let mut world = world();
        world.rate = 500.0;
        cause(&world);
        let world = settled(world, mode("ReplicasAndSize"));
        assert_has(&api(&world)["hold"], &[said]);
        // A pause is recorded in a label.
        let is_allowed =
            |it: &String| it.contains("/web") || said == "paused" && it.ends_with("/api");
        assert!(!world.changes().is_empty() && world.changes().iter().all(is_allowed), "{said}");
    }
}

#[test]
fn a_tool_that_undoes_a_functions_replicas_is_named_and_left_alone() {
    let mut world = world();
    ask(&world, "pool", mode("Replicas"));
    for _ in 0..400 {
        world.run(3);
        let synced =
            json!({"metadata": managed("argocd-controller", "replicas"), "spec": {"replicas": 2}});
        world.patch("deployments", "api", synced);
    }
    let writes = world.events("Scaled").iter().filter(|it| it.contains("api:")).count();
    assert!((2..=4).contains(&writes), "{writes}");
    assert_has(&api(&world)["hold"], &["argocd-controller", "ignoreDifferences"]);
}

#[test]
fn an_objective_that_no_run_meets_does_not_fill_the_pool() {
    let functions = json!([{"name": "api", "durationMs": {"p50": 10}, "objectiveMs": 5}]);
    let world = settled(world(), json!({"mode": "Replicas", "functions": functions}));
    assert_eq!(world.sizes("api").len(), 2);
    assert_has(&api(&world)["hold"], &["shorter than any run"]);
}

#[test]
fn pods_with_a_limit_are_not_resized() {
    let world = settled(World::new(), mode("ReplicasAndSize"));
    assert!(world.changes().iter().all(|it| it.ends_with("/scale")));
    assert_has(&api(&world)["hold"], &["CPU limit"]);
}

#[test]
fn functions_come_and_go_and_a_release_pauses_the_pool() {
    let mut world = settled(world(), mode("Replicas"));
    world.api.objects().delete("deployments", "web");
    world.rate = 500.0;
    world.run(60);
    assert_eq!(status(&world)["state"], "NoDeployment");
    let busy = world.sizes("api").len();
    assert!(busy >= 4 && world.release(&[]));
    world.rate = 5.0;
    world.run(300);
    assert_eq!(world.sizes("api").len(), busy);
}

#[test]
fn a_spec_that_cannot_fit_is_named_and_changes_nothing() {
    let falling = json!([{"name": "api", "durationMs": {"p50": 9, "p99": 3}}]);
    for (spec, said) in [
        (json!({"cpu": "200m"}), "need at least"),
        (json!({"functions": falling}), "spec.functions[0]: durationMs is less at p99"),
    ] {
        let mut world = world();
        ask(&world, "pool", mode("Replicas"));
        world.patch(POOLS, "pool", json!({"spec": spec}));
        world.run(60);
        assert_eq!((world.changes(), world.events("InvalidSpec").len()), (vec![], 1));
        assert_has(&status(&world)["conditions"][0]["message"], &[said]);
    }
}

#[test]
fn a_pool_that_is_overfull_is_cut_only_once_all_is_known() {
    let mut world = world();
    ["web", "api"]
        .iter()
        .for_each(|it| world.patch("deployments", it, json!({"spec": {"replicas": 8}})));
    (world.no_requests, world.rate) = (Some("connection refused"), 900.0);
    let mut world = settled(world, json!({"mode": "ReplicasAndSize", "cpu": 2}));
    assert_eq!(world.changes(), Vec::<String>::new());
    world.no_requests = None;
    world.run(200);
    assert!(requested(&world) <= 2.0 + 1e-9);
}

#[test]
fn a_function_that_filled_the_pool_gives_way_to_one_that_comes_later() {
    let mut world = world();
    world.rate = 2000.0;
    let web = world.get("deployments", "web");
    world.api.objects().delete("deployments", "web");
    world.pods("web").iter().for_each(|it| {
        world.api.objects().delete("pods", it["metadata"]["name"].as_str().unwrap())
    });
    let mut world = settled(world, json!({"mode": "Replicas", "cpu": 3}));
    assert_eq!(world.sizes("api").len(), 12);
    world.create("deployments", web);
    world.run(200);
    assert_eq!([world.sizes("web").len(), world.sizes("api").len()], [6, 6]);
}

#[test]
fn small_pods_are_not_counted_at_the_templates_size_once_they_cannot_be_resized() {
    let functions = json!([{"name": "api", "durationMs": {"p50": 6, "p99": 18}, "cpuFraction": 0.1, "maxCpu": "125m"}]);
    let mut world = world();
    world.rate = 700.0;
    let mut world =
        settled(world, json!({"mode": "ReplicasAndSize", "cpu": 1, "functions": functions}));
    let before = world.sizes("api");
    world.patch(POOLS, "pool", json!({"spec": mode("Replicas")}));
    world.run(200);
    assert_eq!((before.len() > 4, world.sizes("api")), (true, before));
}

#[test]
fn on_a_full_node_it_adds_no_more_and_withdraws_its_pending_pods() {
    let mut world = settled(world(), mode("Replicas"));
    let running = world.replicas("api");
    (world.nodes.cores, world.rate) = (Some(requested(&world)), 400.0);
    world.run(45);
    let asked = world.replicas("api");
    world.rate = 900.0;
    world.run(200);
    assert!(
        asked > running && world.replicas("api") == asked && status(&world)["state"] == "NoRoom"
    );
    assert_has(&api(&world)["hold"], &["Insufficient cpu"]);
    world.run(110);
    assert_eq!((world.replicas("api"), world.events("NoRoom").len()), (running, 1));
}

#[test]
fn a_function_whose_pods_cannot_grow_keeps_their_size_and_still_scales_down() {
    let functions = json!([{"name": "api", "durationMs": {"p50": 6, "p99": 18}, "minCpu": "500m"}]);
    let mut world = world();
    world.rate = 500.0;
    let mut world = settled(world, json!({"mode": "ReplicasAndSize", "functions": functions}));
    let before = world.sizes("api");
    let evicted = world.pods("api").remove(0);
    world.api.objects().delete("pods", evicted["metadata"]["name"].as_str().unwrap());
    world.nodes.pending = Some("Infeasible");
    world.run(200);
    let sizes = world.sizes("api");
    assert_eq!(sizes, [&before[1..], &[0.25]].concat());
    world.rate = 20.0;
    world.run(100);
    assert!(world.sizes("api").len() < sizes.len(), "{sizes:?}");
}

#[test]
fn a_short_pool_serves_the_higher_priority_first_and_starves_no_function() {
    let pods = |priorities: [i32; 2]| {
        let function = |(name, priority): (&str, i32)| json!({"name": name, "priority": priority, "durationMs": {"p50": 100, "p99": 300}});
        let functions = Vec::from_iter(["web", "api"].into_iter().zip(priorities).map(function));
        let mut world =
            settled(world(), json!({"mode": "Replicas", "cpu": 3, "functions": functions}));
        world.run(600);
        ["web", "api"].map(|it| world.sizes(it).len())
    };
    assert_eq!([[0, 0], [1, 0], [-1, 0]].map(pods), [[6, 6], [9, 3], [3, 9]]);
}
