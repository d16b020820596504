//! Every way out gives the workload back as it was, with no less capacity on the way.

use serde_json::json;
use tailfit_operator::release_command::{Release, Scope};

use crate::shop;
use crate::world::*;

fn taken() -> World {
    let world = with_hpa().settled(take_over("ReplicasAndSize"));
    assert!(world.get(HPAS, "api").is_null() && world.sizes("api").iter().all(|it| *it != 0.5));
    world
}

#[track_caller]
fn assert_handed_back(world: &World) {
    let (hpa, own) = (world.get(HPAS, "api"), shop::hpa("api"));
    assert_eq!(
        (&hpa["spec"], &hpa["metadata"]["labels"]),
        (&own["spec"], &own["metadata"]["labels"])
    );
    let metadata = &world.get("deployments", "api")["metadata"];
    let mut keys = ["annotations", "labels"]
        .into_iter()
        .flat_map(|it| metadata[it].as_object().unwrap().keys());
    assert!(keys.all(|it| it.starts_with("tailfit.dev/pause")), "{metadata}");
    assert!(world.sizes("api").iter().all(|it| *it == 0.5), "{:?}", world.sizes("api"));
    assert!(world.fullest < 1.0, "{}", world.fullest);
}

#[test]
fn release_needs_no_operator_and_a_running_one_keeps_away_afterwards() {
    for (is_running, services) in [(false, vec![]), (true, vec![]), (true, vec!["api".to_owned()])]
    {
        let mut world = taken();
        world.operator.take_if(|_| !is_running);
        assert!(world.release(&services));
        world.restart();
        world.run(300);
        assert_handed_back(&world);
        assert!(world.get(OBJECTIVES, "shop")["metadata"]["finalizers"].is_null());
    }
}

#[test]
fn release_never_lowers_capacity() {
    let mut world = World::new().settled(mode("ReplicasAndSize"));
    let before = ["web", "api"].map(|it| world.capacity(it));
    (world.operator, world.fullest) = (None, 0.0);
    let fullness = world.fullness();
    assert!(world.release(&[]));
    assert!(
        world.fullest <= fullness
            && world.capacity("web") >= before[0]
            && world.capacity("api") >= before[1]
    );
}

#[test]
fn large_pods_stay_where_the_hpa_allows_too_few_small_ones() {
    let world = with_hpa();
    world.patch(HPAS, "api", json!({"spec": {"maxReplicas": 2}}));
    let mut world = world.settled(take_over("ReplicasAndSize"));
    let before = (world.sizes("api"), world.events("Scaled").len());
    assert!(before.0.iter().all(|it| *it > 0.6) && world.release(&[]));
    assert_eq!((world.sizes("api"), world.events("Scaled").len()), before);
    assert!(world.get(HPAS, "api").is_object());
}

#[test]
fn a_paused_workload_whose_objective_is_gone_is_pointed_out() {
    let mut world = taken();
    world.patch(
        "deployments",
        "api",
        json!({"metadata": {"annotations": {"tailfit.dev/paused": "true"}}}),
    );
    world.api.objects().delete(OBJECTIVES, "shop");
    world.run(60);
    assert_eq!(world.events("Held").iter().filter(|it| it.contains("tailfit release")).count(), 1);
}

#[test]
fn going_back_to_recommend_hands_back() {
    let mut world = taken();
    world.patch(OBJECTIVES, "shop", json!({"spec": {"services": null}}));
    world.run(60);
    assert_handed_back(&world);
}

#[test]
fn deleting_the_objective_hands_back_even_while_no_operator_runs() {
    for restarts in [false, true] {
        let mut world = taken();
        world.api.objects().delete(OBJECTIVES, "shop");
        if restarts {
            world.restart();
        }
        world.run(60);
        assert_handed_back(&world);
        assert_eq!(world.api.objects().list("configmaps").len(), 0);
    }
}

#[test]
fn killed_after_any_write_it_loses_no_hpa_and_no_capacity() {
    for writes in 0..14 {
        let mut world = with_hpa();
        for spec in [take_over("ReplicasAndSize"), json!({"services": null})] {
            match world.get(OBJECTIVES, "shop").is_null() {
                true => world.ask("shop", spec),
                false => world.patch(OBJECTIVES, "shop", json!({"spec": spec})),
            }
            let done = world.api.objects().writes.len();
            world.api.objects().fails_from = Some(done + writes);
            world.run(30);
            world.restart();
            world.run(240);
        }
        assert_handed_back(&world);
    }
}

#[test]
fn a_workload_with_no_hpa_gets_its_own_replicas_back() {
    let mut world = World::new().settled(mode("Replicas"));
    assert!(world.replicas("api") < 8);
    let released = world.released(&[]);
    assert!(released.is_complete && released.left == "");
    assert_eq!([world.replicas("web"), world.replicas("api")], [4, 8]);
    assert_has(&released.messages, &["Deployment/api in shop: Scaled from", "as it had before"]);
}

#[test]
fn release_starts_no_workload_that_was_switched_off() {
    let mut world = World::new().settled(mode("ReplicasAndSize"));
    world.operator = None;
    world.patch("deployments", "api", json!({"spec": {"replicas": 0}}));
    assert!(world.release(&[]) && world.replicas("api") == 0);
}

#[test]
fn release_does_what_it_can_and_fails_for_a_kind_that_it_cannot_list() {
    for plural in ["statefulsets", "functionpools"] {
        let mut world = taken();
        for status in [403, 422, 500] {
            world.api.objects().unlisted = Some((plural, status));
            let (namespaces, unchecked) = world
                .runtime
                .block_on(Release::namespaces(&world.client, &Scope::default()))
                .unwrap();
            assert_eq!(Vec::from_iter(namespaces), ["shop"]);
            assert_eq!(unchecked, [format!("cannot list {plural}: no list for you")]);
        }
        world.api.objects().unlisted = Some((plural, 403));
        let released = world.released(&[]);
        assert!(!released.is_complete && released.unchecked[0].contains(plural));
        assert_handed_back(&world);
    }
}

#[test]
fn release_needs_no_definition_of_pools() {
    let mut world = taken();
    world.api.objects().unlisted = Some(("functionpools", 404));
    assert!(world.release(&[]));
}
