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

/// The request and the limit of each pod of `api`, in millicores.
fn asked(world: &World) -> Vec<[u64; 2]> {
    let millicores = |pod: &Value, section: &str| {
        let cpu = &app(&pod["spec"]["containers"])["resources"][section]["cpu"];
        (tailfit_inputs::quantity_of(cpu).unwrap() * 1000.0).round() as u64
    };
    world
        .pods("api")
        .iter()
        .map(|pod| ["requests", "limits"].map(|it| millicores(pod, it)))
        .collect()
}

fn with_limit(limit: &str) -> World {
    World::with_api(|it| {
        it["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] =
            json!(limit);
    })
}

fn sized(cpu: &str) -> Value {
    json!({"services": {"api": {"mode": "ReplicasAndSize", "minCpu": cpu, "maxCpu": cpu}}})
}

#[test]
fn a_higher_limit_stays_until_the_request_reaches_it_and_release_puts_it_back() {
    let cases =
        [("2", "300m", [300, 2000]), ("2", "900m", [900, 2000]), ("600m", "900m", [900, 1000])];
    for (limit, request, expected) in cases {
        let mut world = with_limit(limit);
        let before = asked(&world)[0];
        world.ask("shop", sized(request));
        world.run(300);
        assert!(asked(&world).iter().all(|it| *it == expected), "{:?}", asked(&world));
        assert!(world.release(&[]));
        assert_eq!(asked(&world), [before; 8]);
    }
}

#[test]
fn a_pod_keeps_its_own_qos_class_where_its_template_has_another() {
    let world = with_limit("2");
    let guaranteed = crate::shop::deployment("api", 8)["spec"]["template"].clone();
    world.patch("deployments", "api", json!({"spec": {"template": guaranteed}}));
    let world = world.settled(sized("900m"));
    assert!(asked(&world).iter().all(|it| *it == [900, 2000]), "{:?}", asked(&world));
}

#[test]
fn pods_that_a_vpa_has_resized_in_place_are_only_counted() {
    let world = World::new();
    let marked = json!({"metadata": {"annotations": {"vpaInPlaceUpdated": "true"}}});
    world.patch("pods", text(&world.pods("api")[0]["metadata"]["name"]), marked);
    let world = world.settled(mode("ReplicasAndSize"));
    assert!(resizes(&world) == 0 && world.sizes("api").len() < 8);
    assert_has(&world.service("api")["hold"], &["VerticalPodAutoscaler"]);
}

#[test]
fn pods_with_pod_level_resources_are_only_counted_and_at_that_size() {
    let cpu = json!({"requests": {"cpu": "500m"}, "limits": {"cpu": "500m"}});
    for container in [json!({"name": "app"}), json!({"name": "app", "resources": cpu})] {
        let world = with_pod(json!({"resources": cpu, "containers": [container]}));
        assert!(
            resizes(&world) == 0 && (3..=4).contains(&world.replicas("api")),
            "{}",
            world.status()
        );
        assert_eq!(world.service("api")["podCpu"], "500m");
        assert_has(&world.service("api")["hold"], &["spec.resources"]);
    }
}

#[test]
fn a_limit_range_bounds_every_resize_even_where_the_spec_asks_for_more() {
    for spec in [mode("ReplicasAndSize"), sized("900m"), sized("100m")] {
        let world = World::new();
        let limits = json!([{"type": "Container", "min": {"cpu": "400m"}, "max": {"cpu": "600m"}}]);
        world.create(
            "limitranges",
            json!({"metadata": {"name": "cpu"}, "spec": {"limits": limits}}),
        );
        let world = world.settled(spec);
        let sizes = [world.sizes("api"), world.sizes("web")].concat();
        assert!(
            resizes(&world) > 0 && sizes.iter().all(|it| (0.4..=0.6).contains(it)),
            "{sizes:?}"
        );
    }
}

#[test]
fn an_account_that_may_not_list_limit_ranges_goes_on() {
    let world = World::new();
    world.api.objects().unlisted = Some(("limitranges", 403));
    let mut world = world.settled(mode("ReplicasAndSize"));
    world.assert_condition("Ready", "Valid", &[]);
    assert!(resizes(&world) > 0 && world.release(&[]));
}
