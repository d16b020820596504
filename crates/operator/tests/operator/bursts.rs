//! Surges between two readings, and pods that burst.

use serde_json::json;
use tailfit_core::Millis;
use tailfit_operator::workers::FastReading;

use crate::shop::{self, USUAL_RATE};
use crate::world::*;

/// The factor by which `api` grows from two fast readings, while no usual reading comes.
fn growth(objective: &str, has_ingress: bool, rate: f64, slow_share: f64) -> f64 {
    let mut world = World::new();
    world.has_ingress = has_ingress;
    let mut world = world.settled(json!({"mode": "ReplicasAndSize", "objectives": [objective]}));
    world.run(16 - world.now().seconds() as u32 % 15);
    let before = world.capacity("api");
    for _ in 0..2 {
        let (taken, interval) = (world.now(), Millis::from_seconds(2.0));
        let mut services = shop::period(rate, 0.0, Millis::ZERO).routes;
        let buckets = vec![(Millis(250.0), 1.0 - slow_share), (Millis(2500.0), 1.0)];
        services.iter_mut().for_each(|it| it.latency.0 = buckets.clone());
        world.sources.fast_readings.send_replace(Some(FastReading { taken, interval, services }));
        world.run(2);
    }
    world.run(8);
    world.capacity("api") / before
}

#[test]
fn a_surge_at_the_ingress_is_met_before_the_next_usual_reading() {
    let (usual, quick, slow) = ("p95=150ms", 0.0, 0.9);
    assert!(growth(usual, true, 1.5 * USUAL_RATE, quick) > 1.5);
    assert!(growth(usual, true, USUAL_RATE, slow) > 2.0);
    assert_eq!(growth(usual, true, 1.05 * USUAL_RATE, quick), 1.0);
    // Nothing says that this ingress counts the same requests, or that those requests are too slow.
    assert_eq!(growth(usual, false, 3.0 * USUAL_RATE, quick), 1.0);
    assert_eq!(growth("p50=100ms", true, USUAL_RATE, slow), 1.0);
}

#[test]
fn pods_stop_counting_on_bursts_soon_after_a_restart_without_them() {
    let world = World::of(["web", "api"].map(|name| ("deployments", shop::burstable(name))));
    world.sources.trainings().node_load = Some(0.3);
    let mut world = world.settled(mode("ReplicasAndSize"));
    let bursting = world.capacity("api");
    assert_has(&json!(world.service("api").to_string()), &["room to burst"]);

    world.sources.trainings().node_load = Some(1.0);
    world.restart();
    world.run(180);
    assert_eq!((world.sources.trainings().count, world.events("ModelAdopted").len()), (2, 2));
    assert!(world.capacity("api") > 1.1 * bursting, "{bursting} to {}", world.capacity("api"));
}
