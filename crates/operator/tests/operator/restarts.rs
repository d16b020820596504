//! Restarts, outages of the API server, and several operators.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tailfit_core::Millis;
use tailfit_k8s::connection::fenced;
use tailfit_operator::{Candidate, Role};

use crate::world::*;

#[test]
fn a_restart_trains_nothing_cuts_nothing_and_writes_no_unchanged_status() {
    let mut world = World::new().settled(mode("ReplicasAndSize"));
    world.run(900);
    let (capacity, trainings) = (world.capacity("api"), world.sources.trainings().count);
    world.rate *= 0.6;
    world.restart();
    world.run(115);
    assert!(world.capacity("api") >= capacity && world.sources.trainings().count == trainings);

    let mut world = World::new().settled(json!({}));
    world.run(900);
    let before = world.api.objects().writes.len();
    world.restart();
    world.run(50);
    assert_eq!(world.api.objects().writes[before..], [""; 0]);
}

#[test]
fn it_goes_on_after_a_minute_without_the_api_server() {
    let mut world = World::new().settled(mode("ReplicasAndSize"));
    world.api.objects().fails_from = Some(0);
    world.rate = 400.0;
    world.run(60);
    world.api.objects().fails_from = None;
    world.run(20);
    assert!(world.fullness() < 0.9);
}

#[test]
fn a_damaged_store_is_named_and_a_model_is_trained_again() {
    let mut world = World::new().settled(mode("Replicas"));
    let maps = world.api.objects().list("configmaps");
    for map in maps {
        let name = map["metadata"]["name"].as_str().unwrap();
        world.patch("configmaps", name, json!({"binaryData": {"content.json.gz": "AAAA"}}));
    }
    world.restart();
    world.run(60);
    assert!(world.events("StoreUnreadable")[0].contains("-model"));
    world.assert_condition("Acting", "Acting", &["api and web"]);
}

#[test]
fn an_operator_keeps_only_the_objectives_that_it_selects() {
    let mut world = World::new();
    world.start("team=bank", world.client.clone());
    let mut world = world.settled(mode("Replicas"));
    assert_eq!(world.api.objects().writes, [""; 0]);
    world.patch(OBJECTIVES, "shop", json!({"metadata": {"labels": {"team": "bank"}}}));
    world.run(60);
    world.assert_condition("Acting", "Acting", &[]);

    // Another operator's objective is not taken for one that is gone.
    world.start("team=shop", world.client.clone());
    let before = world.changes();
    world.run(400);
    assert_eq!(world.changes(), before);
}

#[test]
fn a_stalled_leader_stops_before_another_starts_and_rejoins_as_follower() {
    let mut world = World::new();
    world.operator = None;
    let World { runtime, client, .. } = &world;
    let mut candidates =
        ["a", "b"].map(|identity| Candidate::new(client.clone(), "tailfit", "lease", identity));
    let (mut roles, mut leaders) = ([Role::Unsure; 2], String::new());
    for second in 0..80 {
        let now = Millis::from_seconds(second.into());
        for (at, candidate) in candidates.iter_mut().enumerate() {
            let is_stalled = at == 0 && (20..40).contains(&second);
            if second % 2 == 0 && !is_stalled {
                roles[at] = runtime.block_on(candidate.try_to_lead(|| now)).unwrap();
            }
        }
        leaders.push(match roles.map(|it| it.leads(now)) {
            [true, true] => panic!("two lead at {second}"),
            [true, false] => 'a',
            [false, true] => 'b',
            [false, false] => '-',
        });
    }
    assert_eq!(leaders, ["a".repeat(28), "-".repeat(6), "b".repeat(46)].concat());
    assert_eq!(roles[0], Role::Follower);
    runtime.block_on(candidates[1].resign()).unwrap();
    let now = Millis::from_seconds(80.0);
    assert!(runtime.block_on(candidates[0].try_to_lead(|| now)).unwrap().leads(now));
}

#[test]
fn nothing_is_written_once_the_fence_has_closed() {
    let (mut world, leads) = (World::new(), Arc::new(AtomicBool::new(true)));
    let fence = leads.clone();
    let client = world
        .runtime
        .block_on(async { fenced(world.client.clone(), move || fence.load(Ordering::SeqCst)) });
    world.start("", client);
    let mut world = world.settled(mode("Replicas"));
    let before = world.api.objects().writes.clone();
    leads.store(false, Ordering::SeqCst);
    world.rate *= 2.0;
    world.run(60);
    assert_eq!(world.api.objects().writes, before);
    leads.store(true, Ordering::SeqCst);
    world.run(30);
    assert!(world.fullness() < 0.9);
}

#[test]
fn an_objective_whose_calls_hang_delays_no_other() {
    let world = World::new();
    // It is the first in every order, and its status can never be written.
    world.ask("a-hanging", json!({}));
    world.api.objects().hanging = Some("/a-hanging/");
    let mut world = world.settled(mode("Replicas"));
    for rate in [210, 220, 230, 240, 250, 260] {
        world.rate = rate.into();
        world.run(15);
        let series = r#"tailfit_requests_per_second{objective="shop/shop"} "#;
        let shown =
            world.metrics().lines().find_map(|it| it.strip_prefix(series)?.parse::<f64>().ok());
        assert_eq!(shown.map(f64::round), Some(rate.into()));
    }
    assert_has(&json!(world.events("StatusUnwritten")[0]), &["did not answer in 4 s"]);
}

#[test]
fn a_shutdown_stores_the_state_and_then_writes_nothing() {
    let mut world = World::new().settled(mode("Replicas"));
    let writes = |world: &World| world.api.objects().writes.clone();
    let before = writes(&world).len();
    world.runtime.block_on(world.operator.as_ref().unwrap().0.shut_down());
    world.rate *= 2.0;
    world.run(60);
    let [stored] = &writes(&world)[before..] else { panic!() };
    assert!(stored.ends_with("-state"));
}
