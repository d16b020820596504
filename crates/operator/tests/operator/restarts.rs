//! Restarts, outages of the API server, and several operators.

use serde_json::json;
use tailfit_core::Millis;
use tailfit_operator::{Candidate, Operator, Role};

use crate::api::Api;
use crate::world::*;

#[test]
fn a_restart_trains_nothing_cuts_nothing_and_writes_no_unchanged_status() {
    let mut world = World::new().settled(mode("ReplicasAndSize"));
    world.run(900);
    let (capacity, trainings) = (world.capacity("api"), world.staff.trainings);
    world.rate *= 0.6;
    world.restart();
    world.run(115);
    assert!(world.capacity("api") >= capacity && world.staff.trainings == trainings);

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
    world.assert_condition("Acting", "Acting", &["web and api"]);
}

#[test]
fn an_operator_keeps_only_the_objectives_that_it_selects() {
    let mut world = World::new();
    world.operator = Some(Operator::new(settings("team=bank")));
    let mut world = world.settled(mode("Replicas"));
    assert_eq!(world.api.objects().writes, [""; 0]);
    world.patch(OBJECTIVES, "shop", json!({"metadata": {"labels": {"team": "bank"}}}));
    world.run(60);
    world.assert_condition("Acting", "Acting", &[]);

    // Another operator's objective is not taken for one that is gone.
    world.operator = Some(Operator::new(settings("team=shop")));
    let before = world.changes();
    world.run(400);
    assert_eq!(world.changes(), before);
}

#[test]
fn a_stalled_leader_stops_before_another_starts_and_rejoins_as_follower() {
    let api = Api::default();
    let mut candidates = ["a", "b"].map(|identity| Candidate::new("tailfit", "lease", identity));
    let (mut roles, mut leaders) = ([Role::Unsure; 2], String::new());
    for second in 0..80 {
        let now = Millis::from_seconds(second.into());
        for (at, candidate) in candidates.iter_mut().enumerate() {
            let is_stalled = at == 0 && (20..40).contains(&second);
            if second % 2 == 0 && !is_stalled {
                roles[at] = candidate.bid(&api, || now).unwrap();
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
    candidates[1].resign(&api).unwrap();
    let now = Millis::from_seconds(80.0);
    assert!(candidates[0].bid(&api, || now).unwrap().leads(now));
}
