//! Warnings of failures, and what pods may ask for.

use serde_json::{Value, json};
use tailfit_core::{HOUR, Mebibytes};
use tailfit_failures::exhaustion::Range;
use tailfit_failures::{CrashLoop, Driver, Outlook, Risk};

use crate::api::text;
use crate::nodes::app;
use crate::world::*;

/// The pods of `api` request 64Mi and may use 100Mi. The first has these annotations.
fn world(annotations: Value) -> (World, String) {
    let world = World::with_api(|api| {
        let resources = &mut api["spec"]["template"]["spec"]["containers"][0]["resources"];
        (resources["requests"]["memory"], resources["limits"]["memory"]) =
            (json!("64Mi"), json!("100Mi"));
    });
    let pod = text(&world.pods("api")[0]["metadata"]["name"]).to_owned();
    world.patch("pods", &pod, json!({"metadata": {"annotations": annotations}}));
    (world, pod)
}

fn risk(pod: &str, reason: &str, limit: f64) -> Risk {
    Risk {
        namespace: "shop".into(),
        pod: pod.into(),
        container: "app".into(),
        probabilities: vec![(reason.into(), 0.9)],
        warning: Some(reason.into()),
        drivers: vec![Driver { channel: "memory".into(), share: 1.0 }],
        limit: Some(Mebibytes(limit)),
        needed: (reason == "OOMKilled").then_some(Mebibytes(2.0 * limit)),
        failures: vec![reason.into()],
        ..Risk::default()
    }
}

/// Each scoring takes five seconds.
fn score(world: &mut World, risk: &Risk, times: usize) {
    for _ in 0..times {
        world.sources.scores.send_replace(Some(Ok(vec![risk.clone()])));
        world.run(5);
    }
}

fn memory(world: &World, pod: &str) -> [String; 2] {
    ["requests", "limits"].map(|it| {
        text(&app(&world.get("pods", pod)["spec"]["containers"])["resources"][it]["memory"]).into()
    })
}

#[test]
fn a_warning_is_one_event_and_a_metric_even_across_a_restart_and_changes_nothing() {
    let (mut world, pod) = world(json!({}));
    let risk = risk(&pod, "OOMKilled", 100.0);
    score(&mut world, &risk, 1);
    assert!(
        world.events("FailureLikely").is_empty() && !world.metrics().contains("failure_warning")
    );
    score(&mut world, &risk, 40);
    world.restart();
    score(&mut world, &risk, 40);
    let [event] = &world.events("FailureLikely")[..] else { panic!() };
    assert_has(&json!(event), &["OOMKilled (90%, judging by memory)", "from 100Mi to 200Mi"]);
    let series = format!(
        r#"tailfit_failure_warning{{namespace="shop",pod="{pod}",container="app",reason="OOMKilled"}} 1"#
    );
    assert!(world.metrics().contains(&series) && world.changes().is_empty());
    world.sources.scores.send_replace(Some(Err("connection refused".into())));
    world.run(1);
    assert!(
        !world.metrics().contains("failure_warning")
            && world.metrics().contains("scored_containers{} 0")
    );
}

#[test]
fn memory_grows_once_for_each_limit_and_no_further_than_the_pod_allows() {
    let (mut world, pod) = world(json!({"tailfit.dev/max-memory": "300Mi"}));
    // The metrics go on showing the old limit.
    score(&mut world, &risk(&pod, "OOMKilled", 100.0), 30);
    assert_eq!(memory(&world, &pod), ["164Mi", "200Mi"]);
    score(&mut world, &risk(&pod, "OOMKilled", 200.0), 3);
    score(&mut world, &risk(&pod, "OOMKilled", 300.0), 200);
    assert_eq!(
        (memory(&world, &pod), world.changes().len()),
        (["264Mi".into(), "300Mi".into()], 2)
    );
    assert_eq!(world.events("MemoryNotRaised").len(), 1);
}

#[test]
fn memory_that_the_node_does_not_grant_is_taken_back() {
    let (mut world, pod) = world(json!({"tailfit.dev/max-memory": "1Gi"}));
    world.nodes.pending = Some("Infeasible");
    score(&mut world, &risk(&pod, "OOMKilled", 100.0), 60);
    assert_eq!((memory(&world, &pod), world.changes().len()), (["64Mi".into(), "100Mi".into()], 2));
    assert_has(&json!(world.events("MemoryNotRaised")[0]), &["taken back"]);
}

#[test]
fn memory_stays_for_another_failure_a_pause_a_vpa_or_a_bound_that_is_no_quantity() {
    for (reason, annotations) in [
        ("Error", json!({"tailfit.dev/max-memory": "1Gi"})),
        ("OOMKilled", json!({"tailfit.dev/max-memory": "1Gi", "tailfit.dev/paused": "true"})),
        ("OOMKilled", json!({"tailfit.dev/max-memory": "1Gi", "vpaUpdates": ""})),
        ("OOMKilled", json!({"tailfit.dev/max-memory": "1Gi", "vpaInPlaceUpdated": "true"})),
        ("OOMKilled", json!({"tailfit.dev/max-memory": "plenty"})),
    ] {
        let (mut world, pod) = world(annotations);
        score(&mut world, &risk(&pod, reason, 100.0), 20);
        assert_eq!((world.changes(), world.events("FailureLikely").len()), (vec![], 1));
    }
}

#[test]
fn memory_stays_in_a_pod_with_pod_level_resources() {
    let (mut world, pod) = world(json!({"tailfit.dev/max-memory": "1Gi"}));
    world.patch("pods", &pod, json!({"spec": {"resources": {"limits": {"memory": "100Mi"}}}}));
    score(&mut world, &risk(&pod, "OOMKilled", 100.0), 20);
    assert_eq!(world.changes(), [""; 0]);
    assert_has(&json!(world.events("MemoryNotRaised")[0]), &["spec.resources"]);
}

#[test]
fn one_replacement_runs_beside_a_failing_pod_that_asks_for_it_and_goes_again() {
    for (asks, more) in [("true", 1), ("false", 0)] {
        let (world, pod) = world(json!({"tailfit.dev/replace-failing": asks}));
        let mut world = world.settled(mode("Replicas"));
        world.run(900);
        let usual = world.pods("api").len();
        score(&mut world, &risk(&pod, "Error", 100.0), 4);
        assert_eq!(world.pods("api").len(), usual + more);
        score(&mut world, &risk(&pod, "Error", 100.0), 200);
        assert_eq!(world.pods("api").len(), usual + more);
        world.sources.scores.send_replace(Some(Ok(Vec::new())));
        world.run(900);
        assert_eq!(world.pods("api").len(), usual);
    }
}

#[test]
fn the_time_left_is_in_the_event_and_the_metrics_and_a_distant_failure_gets_no_replacement() {
    let (world, pod) = world(json!({"tailfit.dev/replace-failing": "true"}));
    let mut world = world.settled(mode("Replicas"));
    world.run(900);
    let (usual, left) =
        (world.pods("api").len(), Range { earliest: 2.0, expected: 3.0, latest: 5.0 });
    score(
        &mut world,
        &Risk { time_left: Some(left.map(|it| HOUR * it)), ..risk(&pod, "OOMKilled", 100.0) },
        4,
    );
    assert_has(&json!(world.events("FailureLikely")[0]), &["in about 3.0 h (2.0 h to 5.0 h)"]);
    assert!(world.metrics().contains(r#"container="app",estimate="earliest"} 7200"#));
    assert_eq!(world.pods("api").len(), usual);
}

#[test]
fn a_crash_loop_is_one_event_and_a_metric_and_changes_nothing() {
    let (mut world, pod) = world(json!({"tailfit.dev/max-memory": "1Gi"}));
    let found = CrashLoop { cause: "command", advice: "Check its command.".into() };
    let looping = Risk {
        warning: None,
        outlook: Some(Outlook::KeepsFailing(found)),
        ..risk(&pod, "OOMKilled", 100.0)
    };
    score(&mut world, &looping, 40);
    let [event] = &world.events("CrashLoopLikely")[..] else { panic!() };
    assert_has(&json!(event), &["app will keep failing. Check its command."]);
    assert!(world.metrics().contains(r#"cause="command"} 1"#) && world.changes().is_empty());
    score(&mut world, &Risk { outlook: Some(Outlook::Recovered), ..looping }, 1);
    assert!(
        !world.metrics().contains("tailfit_crash_loop") && world.events("FailureLikely").is_empty()
    );
}
