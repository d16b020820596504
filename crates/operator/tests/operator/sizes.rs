//! Resizing in place, and what stands in its way.

use serde_json::{Value, json};

use crate::api::text;
use crate::nodes::{app, is_ready, size};
use crate::world::*;

fn with_pod(spec: Value) -> World {
    World::with_api(|it| it["spec"]["template"]["spec"] = spec).settled(mode("ReplicasAndSize"))
}

fn resizes(world: &World) -> usize {
    world.changes().iter().filter(|it| it.contains("/pods/api-")).count()
}

#[test]
fn the_app_is_resized_by_name_with_its_limit_and_its_template_is_left() {
    let cpu = json!({"requests": {"cpu": "500m"}, "limits": {"cpu": "500m"}});
    let spec =
        json!({"containers": [{"name": "linkerd-proxy"}, {"name": "app", "resources": cpu}]});
    let world = with_pod(spec.clone());
    assert!(resizes(&world) > 0 && world.fullest < 1.0 && world.capacity("api") < 2.0);
    for pod in world.pods("api") {
        let resources = &app(&pod["spec"]["containers"])["resources"];
        assert_eq!(resources["requests"], resources["limits"]);
        assert_eq!(pod["spec"]["containers"][0], spec["containers"][0]);
    }
    assert_eq!(world.get("deployments", "api")["spec"]["template"]["spec"], spec);
}

#[test]
fn pods_that_cannot_be_resized_in_place_are_only_counted() {
    let policy = json!([{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]);
    let restarting =
        json!({"name": "app", "resources": {"requests": {"cpu": "500m"}}, "resizePolicy": policy});
    for (container, said) in [(json!({"name": "app"}), "needs a rollout"), (restarting, "restart")]
    {
        let world = with_pod(json!({"containers": [container]}));
        assert!(resizes(&world) == 0 && world.sizes("api").len() < 8);
        assert_has(&world.service("api")["hold"], &[said]);
    }
}

#[test]
fn a_resize_that_is_not_granted_is_withdrawn_for_replicas() {
    for obstacle in ["Infeasible", "Deferred", "forbidden"] {
        let mut world = World::new().settled(mode("ReplicasAndSize"));
        match obstacle {
            "forbidden" => world.api.objects().forbidden = Some("/resize"),
            reason => world.nodes.pending = Some(reason),
        }
        world.rate = 280.0;
        world.run(150);
        assert!(world.fullness() < 0.9, "{obstacle}: {}", world.status());
        for pod in [world.pods("web"), world.pods("api")].concat() {
            let asked = &app(&pod["spec"]["containers"])["resources"]["requests"]["cpu"];
            assert!(tailfit_inputs::quantity_of(asked) <= Some(size(&pod)), "{obstacle}: {pod}");
        }
    }
}

#[test]
fn a_rollout_at_peak_gets_its_size_before_it_serves() {
    let mut world = World::new()
        .settled(json!({"mode": "ReplicasAndSize", "services": {"api": {"maxReplicas": 2}}}));
    assert!(world.sizes("api").iter().all(|it| *it > 0.6));
    world.patch(
        "deployments",
        "api",
        json!({"spec": {"template": {"metadata": {"labels": {"version": "b"}}}}}),
    );
    for old in world.pods("api") {
        world.api.objects().delete("pods", text(&old["metadata"]["name"]));
        for _ in 0..8 {
            world.run(1);
            assert!(world.pods("api").iter().all(|it| !is_ready(it) || size(it) > 0.6));
        }
    }
}

#[test]
fn a_canary_blocks_shrinking_of_its_workload_alone_and_never_growth() {
    let mut world = World::new();
    world.patch(
        "deployments",
        "api",
        json!({"spec": {"replicas": 9, "template": {"metadata": {"labels": {"version": "b"}}}}}),
    );
    world.run(10);
    let mut world = world.settled(mode("Replicas"));
    assert_eq!((world.sizes("api").len(), world.sizes("web").len()), (9, 2));
    assert_has(&world.service("api")["hold"], &["rollout"]);
    world.rate = 800.0;
    world.run(45);
    assert!(world.fullness() < 0.9);
}

#[test]
fn steady_load_settles_on_one_count() {
    let mut world = World::new().settled(mode("Replicas"));
    let before = world.changes().len();
    for step in 0..120 {
        world.rate = 200.0 * (1.0 + 0.03 * f64::from(step).sin());
        world.run(15);
    }
    assert!(world.changes().len() <= before + 1, "{:?}", world.events("Scaled"));
}
