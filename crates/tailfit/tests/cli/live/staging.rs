//! `sample --live`, against a stand-in for kubectl. The check in `bench/cluster` uses a real cluster.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::server::Server;
use crate::support::*;

const SAMPLE: &str = "sample traces --usage usage --rps 200 --slo p50=200ms --live -n shop --count 2 --save s.csv \
                      --keep-pod-size --measure-for 300ms --warm-up 50ms";
const BUY: &str = "--request /buy=POST~/buy?fast=1~@order";

/// It lists what is in `objects`, and refuses every change.
const KUBECTL: &str = r#"#!/bin/sh
echo "$*" >> calls
case "$*" in
  "config current-context") echo staging ;;
  *" get --raw"*) echo '"pods/resize"' ;;
  *" get "*) cat objects ;;
  *) echo "Error from server (Forbidden): User ann cannot patch that" >&2; exit 1 ;;
esac
"#;

fn cluster(more: &[Value]) -> Folder {
    let containers =
        json!([{"name": "app", "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "2"}}}]);
    let workload = |name: &str| {
        let owner = json!([{"kind": "ReplicaSet", "name": format!("{name}-abc")}]);
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": containers});
        [
            json!({"kind": "Deployment", "metadata": {"name": name}, "spec": {"template": {"spec": {"containers": containers}}}}),
            json!({
                "kind": "Pod",
                "metadata": {"name": name, "labels": {"pod-template-hash": "abc"}, "ownerReferences": owner},
                "spec": {"containers": containers},
                "status": status,
            }),
        ]
    };
    let (folder, objects) = (shop(), [&workload("web"), &workload("api"), more].concat());
    folder
        .write("objects", json!({"items": objects}).to_string())
        .write("order", "{}")
        .write("kubectl", KUBECTL);
    std::fs::set_permissions(folder.path("kubectl"), PermissionsExt::from_mode(0o755)).unwrap();
    folder
}

fn sample(folder: &Folder, target: &Server, flags: &str) -> Ran {
    let path = format!("{}:{}", folder.path("").display(), std::env::var("PATH").unwrap());
    folder
        .command(&format!("{SAMPLE} --target {}/base {flags}", target.url))
        .env("PATH", path)
        .output()
        .unwrap()
        .into()
}

fn calls(folder: &Folder) -> String {
    String::from_utf8(folder.read("calls")).unwrap()
}

#[test]
fn nothing_is_changed_until_all_is_in_order() {
    let (well, to_login) =
        (Server::new(|_| (200, String::new())), Server::new(|_| (302, String::new())));
    let hpa = json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "h"},
        "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "api"}, "maxReplicas": 5},
    });
    for (folder, target, flags, said) in [
        (cluster(&[]), &well, BUY.to_owned(), "take 2 of 2 samples, in about 1 min"),
        (cluster(&[]), &well, "--yes".into(), "say what to send for web POST /buy"),
        (cluster(&[hpa]), &well, format!("{BUY} --yes"), "an autoscaler owns the replicas of api"),
        (cluster(&[]), &to_login, format!("{BUY} --yes"), "302"),
    ] {
        let ran = sample(&folder, target, &flags);
        assert!(ran.status == 1 && ran.err.contains(said), "{}", ran.err);
        assert!(!calls(&folder).contains("patch") && !folder.path("s.csv.journal").exists());
    }
    assert!(well.seen().is_empty());
}

#[test]
fn a_refused_change_ends_the_run_with_a_journal_to_go_on_from() {
    let (folder, target) = (cluster(&[]), Server::new(|_| (200, String::new())));
    let ran = sample(&folder, &target, &format!("{BUY} --yes"));
    assert!(
        ran.status == 1 && ran.err.contains("Forbidden") && ran.err.contains("same command"),
        "{}",
        ran.err
    );
    let journal: Value = serde_json::from_slice(&folder.read("s.csv.journal")).unwrap();
    assert_eq!(
        (&journal["changed"], &journal["original"][0]["cpu"]["limit"]),
        (&false.into(), &2.0.into())
    );
    assert!(
        calls(&folder)
            .lines()
            .skip(1)
            .all(|call| call.starts_with("--context=staging --namespace=shop"))
    );

    let sent: Vec<String> = target
        .seen()
        .iter()
        .map(|it| format!("{} {} {} {}", it.method, it.path, it.query.len(), it.body))
        .collect();
    assert_eq!(sent, ["GET /base/ 0 ", "POST /base/buy 1 {}"]);
}

#[test]
fn a_version_1_journal_is_restored_first_and_keeps_its_samples() {
    let (folder, target) = (cluster(&[]), Server::new(|_| (200, String::new())));
    folder.write("s.csv.journal", include_str!("../../kept/journal-v1.json"));
    let ran = sample(&folder, &target, &format!("{BUY} --yes"));
    assert!(ran.status == 0 && ran.err.starts_with("An earlier run ended"), "{}", ran.err);
    assert!(String::from_utf8(folder.read("s.csv")).unwrap().contains("\n41.5,150,1,1,150,1,1,"));
    assert!(!folder.path("s.csv.journal").exists());
    assert!(sample(&folder, &target, &format!("{BUY} --yes")).err.contains("s.csv: exists"));
}
