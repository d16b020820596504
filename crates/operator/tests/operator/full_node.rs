//! A cluster with no room for more pods, on its nodes or in a ResourceQuota.

use serde_json::{Value, json};

use crate::nodes::{is_ready, reserved};
use crate::world::*;

/// The node then has room for this much more.
fn fill(world: &mut World, room: f64) {
    world.nodes.cores = Some(reserved(&world.api.objects()) + room);
}

fn only_api(mode: &str) -> Value {
    json!({"services": {"api": {"mode": mode}}})
}

fn growths(world: &World) -> usize {
    let log = &world.log;
    log.iter().filter(|it| it["replicas"]["to"].as_u64() > it["replicas"]["from"].as_u64()).count()
}

fn start_rollout(world: &World, surge: u32, unavailable: u32) {
    let update = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
    let template = json!({"metadata": {"labels": {"version": "b"}}});
    world.patch("deployments", "api", json!({"spec": {"strategy": update, "template": template}}));
}

fn is_rolled_out(world: &World) -> bool {
    world.pods("api").iter().all(|it| it["metadata"]["labels"]["pod-template-hash"] == "b")
}

/// With the pods that ran before the load doubled.
fn overloaded(mut world: World) -> (World, u64) {
    let running = world.replicas("api");
    fill(&mut world, 0.0);
    world.rate *= 2.0;
    world.run(30);
    assert!(world.replicas("api") > running);
    (world, running)
}

#[test]
fn pending_pods_are_told_of_not_counted_not_added_to_and_then_withdrawn() {
    let (mut world, running) = overloaded(World::new().settled(only_api("Replicas")));
    let asked = world.replicas("api");
    world.assert_condition(
        "Acting",
        "Unschedulable",
        &["api", "cannot be scheduled", "Insufficient cpu."],
    );
    assert!(world.events("Held").iter().any(|it| it.contains("Insufficient cpu")));
    let told = world.explain("api").unwrap().service;
    let [running_now, pending] = [running, asked - running].map(|it| it as u32);
    assert_eq!(
        (told.acting, told.replicas, told.ready_replicas, told.pending_replicas),
        (false, running_now, Some(running_now), Some(pending))
    );
    let requested = format!(
        r#"tailfit_requested_cpu_cores{{objective="shop/shop",workload="api"}} {}"#,
        running as f64 / 2.0
    );
    assert!(world.metrics().contains(&requested), "{}", world.metrics());

    world.rate *= 2.0;
    world.run(120);
    world.restart();
    world.run(120);
    assert_eq!(world.replicas("api"), asked);
    world.run(60);
    assert_eq!(world.replicas("api"), running);
    assert!(world.events("Scaled").last().unwrap().contains("withdrawn"));
    world.assert_condition("Acting", "Unschedulable", &["none is added until"]);

    (world.nodes.cores, world.rate) = (None, 400.0);
    world.run(200);
    assert!(world.fullness() < 0.9);
    world.assert_condition("Acting", "Acting", &["api"]);
}

#[test]
fn a_pending_pod_waits_for_a_node_autoscaler() {
    let (mut world, _) = overloaded(World::new().settled(only_api("Replicas")));
    world.run(200);
    world.nodes.cores = None;
    world.run(10);
    assert!(
        world.fullness() < 0.9 && world.events("Scaled").iter().all(|it| !it.contains("withdrawn"))
    );
    world.assert_condition("Acting", "Acting", &["api"]);
}

#[test]
fn the_pods_that_run_are_not_made_smaller_for_pods_that_never_come() {
    let mut world = World::new().settled(only_api("ReplicasAndSize"));
    let before = world.capacity("api");
    fill(&mut world, 0.0);
    world.patch(OBJECTIVES, "shop", json!({"spec": {"services": {"api": {"minReplicas": 6}}}}));
    for _ in 0..900 {
        world.run(1);
        assert!(world.capacity("api") >= 0.94 * before, "{}", world.status());
    }
}

#[test]
fn a_floor_goes_back_to_the_pods_that_run() {
    let mut world = with_hpa().settled(only_api("Floor"));
    let running = world.replicas("api");
    fill(&mut world, 0.0);
    world.patch(OBJECTIVES, "shop", json!({"spec": {"services": {"api": {"minReplicas": 9}}}}));
    world.run(60);
    assert_eq!(world.replicas("api"), 9);
    world.run(320);
    assert_eq!(
        (world.replicas("api"), &world.get(HPAS, "api")["spec"]["minReplicas"]),
        (running, &json!(running))
    );
}

#[test]
fn pending_pods_that_tailfit_did_not_add_keep_their_place() {
    let mut world = World::new().settled(only_api("Replicas"));
    let running = world.replicas("api");
    let evicted = world.pods("api").pop().unwrap();
    world.api.objects().delete("pods", evicted["metadata"]["name"].as_str().unwrap());
    fill(&mut world, 0.0);
    world.run(900);
    assert_eq!(
        (world.replicas("api"), &world.service("api")["pendingReplicas"]),
        (running, &json!(1))
    );
}

#[test]
fn pods_that_find_no_node_do_not_stall_a_rollout() {
    let (mut world, _) = overloaded(World::new().settled(only_api("Replicas")));
    start_rollout(&world, 0, 1);
    world.run(90);
    assert!(is_rolled_out(&world));
}

#[test]
fn one_pod_that_tailfit_added_gives_way_to_a_rollouts_surge() {
    for is_enough in [true, false] {
        let mut world = World::new()
            .settled(json!({"services": {"api": {"mode": "Replicas", "minReplicas": 12}}}));
        fill(&mut world, if is_enough { 0.0 } else { -2.0 });
        start_rollout(&world, 1, 0);
        for _ in 0..1200 {
            world.run(1);
            assert!(world.pods("api").iter().filter(|it| is_ready(it)).count() >= 11);
        }
        assert_eq!(is_rolled_out(&world), is_enough);
    }
}

#[test]
fn pods_that_a_quota_refuses_are_withdrawn_and_asked_for_ever_less_often() {
    let mut world = World::new().settled(only_api("Replicas"));
    let (running, mut asking) = (world.replicas("api"), 0);
    world.nodes.quota = Some(world.api.objects().list("pods").len());
    world.rate *= 2.0;
    world.run(30);
    world.assert_condition("Acting", "PodsRefused", &["api", "exceeded quota"]);
    for _ in 0..3400 {
        world.run(1);
        asking += u32::from(world.replicas("api") > running);
    }
    assert!(growths(&world) == 5 && asking < 180, "{} {asking}", growths(&world));
}

#[test]
fn a_stateful_set_whose_pods_never_come_is_taken_to_be_refused() {
    let workload = json!({"kind": "StatefulSet", "name": "api"});
    let mut world = World::with_api(|it| it["kind"] = json!("StatefulSet"))
        .settled(json!({"services": {"api": {"mode": "Replicas", "workload": workload}}}));
    (world.nodes.quota, world.rate) = (Some(12), 900.0);
    world.run(120);
    assert_eq!(world.get("statefulsets", "api")["spec"]["replicas"], 8);
    world.assert_condition("Acting", "PodsRefused", &["ResourceQuota"]);
}

/// `api` has two pods that are twice as large as its template, and no operator runs.
fn grown() -> World {
    let api = json!({"mode": "ReplicasAndSize", "takeOver": true, "minCpu": 1, "maxReplicas": 2});
    let mut world = with_hpa().settled(json!({"services": {"api": api}}));
    world.operator = None;
    assert_eq!(world.sizes("api"), [1.0; 2]);
    world
}

#[test]
fn release_says_what_it_waits_for_and_leaves_no_pending_pod() {
    let mut world = World::with_api(|it| it["spec"]["replicas"] = json!(2));
    world = world.settled(
        json!({"services": {"api": {"mode": "ReplicasAndSize", "minCpu": 1, "maxReplicas": 2}}}),
    );
    world.operator = None;
    fill(&mut world, 0.5);
    let released = world.released(&[]);
    assert!(released.is_complete && released.seconds < 125);
    assert_eq!(world.sizes("api"), [1.0, 1.0, 0.5]);
    assert_has(
        &released.messages,
        &[
            "Scaled from 2 to 4",
            "Waiting for 4 ready pods, and it has 3. 1 pod cannot be scheduled",
            "Scaled back from 4 to 3",
        ],
    );
    assert_has(&released.left, &["2 pods could not safely get", "has 3 replicas, and had 2"]);
}

#[test]
fn release_adds_no_pod_where_pods_are_pending_already() {
    let mut world = grown();
    fill(&mut world, 0.0);
    world.patch("deployments", "api", json!({"spec": {"replicas": 3}}));
    world.run(2);
    let released = world.released(&[]);
    assert!(released.is_complete && released.seconds < 10 && world.get(HPAS, "api").is_object());
    assert!(world.capacity("api") >= 2.0 && world.replicas("api") <= 3);
    assert_has(&released.left, &["could not safely get"]);
}
