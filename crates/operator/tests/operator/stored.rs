//! What is in users' clusters still opens. Never regenerate `tests/kept`: add files for a new
//! version beside these.

use serde_json::{Value, json};
use tailfit_k8s::ownership::claim::Mode;
use tailfit_operator::ValidSpec;
use tailfit_operator::crd::{PoolSpec, Spec, objective_definition, pool_definition};

use crate::api::items;
use crate::world::*;

/// An objective, its two ConfigMaps, and workloads of which one has a claim that holds an HPA.
fn cluster_v1() -> World {
    let kept: Value = serde_json::from_str(include_str!("../kept/cluster-v1.json")).unwrap();
    let each =
        |plural: &'static str| items(&kept[plural]).iter().map(move |it| (plural, it.clone()));
    World::of(["deployments", "configmaps", OBJECTIVES].into_iter().flat_map(each))
}

#[test]
fn a_version_1_model_state_and_claim_are_taken_up() {
    let mut world = cluster_v1();
    world.rate = 400.0;
    world.run(60);
    assert_eq!((world.sources.trainings().count, world.events("StoreUnreadable")), (0, vec![]));
    assert!(world.capacity("api") > 2.6);
    // That release did not check its twin, so this happens before any cut.
    world.run(55);
    world.assert_condition("TwinConfirmed", "TwinConfirmed", &[]);
    assert!(world.release(&[]));
    let mut hpa = crate::shop::hpa("api");
    hpa["spec"].as_object_mut().unwrap().remove("fieldOfANewerKubernetes");
    assert_eq!(world.get(HPAS, "api")["spec"], hpa["spec"]);
}

#[test]
fn a_v1alpha1_objective_with_every_field_is_read_whole() {
    let kept: Value =
        serde_saphyr::from_str(include_str!("../kept/objective-v1alpha1.yaml")).unwrap();
    let spec: Spec = serde_json::from_value(kept["spec"].clone()).unwrap();
    assert_eq!(json!(spec), kept["spec"]);
    let policy = ValidSpec::of(&serde_json::from_value(kept).unwrap()).unwrap().policy("api");
    assert_eq!(
        (policy.mode, policy.take_over, policy.replicas),
        (Mode::ReplicasAndSize, true, [Some(2), Some(9)])
    );
}

#[test]
fn a_later_claim_is_left_alone() {
    let mut world = cluster_v1();
    world.patch(
        "deployments",
        "api",
        json!({"metadata": {"annotations": {"tailfit.dev/claim": r#"{"version": 2}"#}}}),
    );
    world.run(300);
    world.assert_condition("Acting", "ClaimUnreadable", &["version 2"]);
    assert!(!world.release(&[]) && world.changes().iter().all(|it| it.ends_with("/shop")));
}

#[test]
fn the_chart_has_the_definition_of_these_types() {
    let chart = include_str!("../../../../deploy/chart/crds/latencyobjectives.yaml");
    assert!(
        chart == objective_definition().unwrap(),
        "write it again with tailfit operator --print-crd"
    );
    let chart = include_str!("../../../../deploy/chart/crds/functionpools.yaml");
    assert!(chart == pool_definition().unwrap(), "write it again with --print-crd functionpools");
}

#[test]
fn a_v1alpha1_pool_with_every_field_is_read_whole_and_kept() {
    let kept: Value =
        serde_saphyr::from_str(include_str!("../kept/functionpool-v1alpha1.yaml")).unwrap();
    let spec: PoolSpec = serde_json::from_value(kept["spec"].clone()).unwrap();
    assert_eq!(json!(spec), kept["spec"]);
    let mut world = World::new();
    world.create("functionpools", kept);
    world.run(120);
    assert_eq!(world.get("functionpools", "pool")["status"]["state"], "Acting");
}
