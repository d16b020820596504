//! `sample --live`, against a stand-in for the API server. The check in `bench/cluster` uses a real cluster.

use serde_json::{Value, json};

use super::server::Server;
use crate::support::*;

const SAMPLE: &str = "sample traces --usage usage --rps 200 --slo p50=200ms --live -n shop --count 2 --save s.csv \
                      --keep-pod-size --measure-for 300ms --warm-up 50ms";
const BUY: &str = "--request /buy=POST~/buy?fast=1~@order";

/// A folder, and the API server of its kubeconfig's context `staging`, which refuses every change.
fn cluster(hpas: &[Value]) -> (Folder, Server) {
    let containers =
        json!([{"name": "app", "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "2"}}}]);
    let deployment = |name: &str| {
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": {"spec": {"containers": containers}}});
        json!({"metadata": {"name": name, "namespace": "shop"}, "spec": spec})
    };
    let pod = |name: &str| {
        let owner =
            json!([{"controller": true, "kind": "ReplicaSet", "name": format!("{name}-abc")}]);
        let labels = json!({"app": name, "pod-template-hash": "abc"});
        json!({
            "metadata": {"name": name, "namespace": "shop", "labels": labels, "ownerReferences": owner},
            "spec": {"containers": containers},
            "status": {"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": containers},
        })
    };
    let lists = json!({
        "v1": {"groupVersion": "v1", "resources": [{"name": "pods/resize"}]},
        "deployments": {"metadata": {}, "items": (["web", "api"].map(deployment))},
        "pods": {"metadata": {}, "items": (["web", "api"].map(pod))},
        "horizontalpodautoscalers": {"metadata": {}, "items": hpas},
    });
    let forbidden = json!({"code": 403, "message": "Forbidden: User ann cannot patch that"});
    let server = Server::new(move |request| match request.method.as_str() {
        "GET" => (200, lists[request.path.rsplit('/').next().unwrap()].to_string()),
        _ => (403, forbidden.to_string()),
    });
    let kubeconfig = json!({
        "current-context": "staging",
        "contexts": [{"name": "staging", "context": {"cluster": "staging", "namespace": "other"}}],
        "clusters": [{"name": "staging", "cluster": {"server": server.url}}],
    });
    let folder = shop();
    folder.write("order", "{}").write("kubeconfig", kubeconfig.to_string());
    (folder, server)
}

fn sample(folder: &Folder, target: &Server, flags: &str) -> Ran {
    let mut command = folder.command(&format!("{SAMPLE} --target {}/base {flags}", target.url));
    command.env("KUBECONFIG", folder.path("kubeconfig")).output().unwrap().into()
}

#[test]
fn nothing_is_changed_until_all_is_in_order() {
    let (well, to_login) =
        (Server::new(|_| (200, String::new())), Server::new(|_| (302, String::new())));
    let hpa = json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "h"},
        "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "api"}, "maxReplicas": 5},
    });
    for ((folder, api), target, flags, said) in [
        (cluster(&[]), &well, BUY.to_owned(), "take 2 of 2 samples, in about 1 min"),
        (cluster(&[]), &well, "--yes".into(), "say what to send for web POST /buy"),
        (cluster(&[hpa]), &well, format!("{BUY} --yes"), "an autoscaler owns the replicas of api"),
        (cluster(&[]), &to_login, format!("{BUY} --yes"), "302"),
    ] {
        sample(&folder, target, &flags).assert_failed(&[said]);
        assert!(api.seen().iter().all(|it| it.method == "GET"));
        assert!(!folder.path("s.csv.journal").exists());
    }
    assert!(well.seen().is_empty());
}

#[test]
fn a_refused_change_ends_the_run_with_a_journal_to_go_on_from() {
    let ((folder, api), target) = (cluster(&[]), Server::new(|_| (200, String::new())));
    sample(&folder, &target, &format!("{BUY} --yes")).assert_failed(&["Forbidden", "same command"]);
    let journal = folder.read_json("s.csv.journal");
    assert_eq!(journal["changed"], json!(false));
    assert_eq!(journal["original"][0]["cpu"]["limit"], json!(2.0));
    assert_eq!(journal["context"], "staging");
    assert!(
        api.seen().iter().all(|it| it.path == "/api/v1" || it.path.contains("/namespaces/shop/"))
    );

    let seen = target.seen();
    let sent: Vec<String> = seen
        .iter()
        .map(|it| format!("{} {} {} {}", it.method, it.path, it.query.len(), it.body))
        .collect();
    assert_eq!(sent, ["GET /base/ 0 ", "POST /base/buy 1 {}"]);
}

#[test]
fn a_version_1_journal_is_restored_first_and_keeps_its_samples() {
    let ((folder, _api), target) = (cluster(&[]), Server::new(|_| (200, String::new())));
    folder.write("s.csv.journal", include_str!("../../kept/journal-v1.json"));
    let ran = sample(&folder, &target, &format!("{BUY} --yes"));
    assert!(ran.status == 0 && ran.err.starts_with("An earlier run ended"), "{}", ran.err);
    assert!(folder.read_text("s.csv").contains("\n41.5,150,1,1,150,1,1,"));
    assert!(!folder.path("s.csv.journal").exists());
    assert!(sample(&folder, &target, &format!("{BUY} --yes")).err.contains("s.csv: exists"));
}
