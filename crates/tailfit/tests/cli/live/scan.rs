//! `scan` through a mock API server, on a real Prometheus and a real VictoriaMetrics.

use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::backfill::{Backend, History, scrapes};
use super::server::{Request, Server};
use crate::support::*;

const EIGHT_DAYS: u32 = 8 * 86_400;
const SCAN: &str = "scan --until 2023-11-22T22:13:20Z";
const SERVICES: [(&str, u16); 2] = [("prometheus-server", 80), ("vmsingle", 8428)];
const MIB: f64 = 1_048_576.0;

/// `web` has two generations of pods, of which the first had a short peak. `cache` was killed once.
fn history() -> History {
    let (mut history, times) = (History::default(), scrapes(120, 7.0, EIGHT_DAYS));
    let (early, late) = times.split_at(times.len() / 2);
    for (namespace, pod, times) in [
        ("shop", "web-6d4cf56db6-x7k2p", early),
        ("shop", "web-7f9b8c5d44-qwrtz", late),
        ("shop", "cache-0", &times),
        ("shop", "db-1", &times),
        ("bank", "ledger-6d4cf56db6-x7k2p", &times),
    ] {
        for (container, scale) in [("app", 1.0), ("", 9.0)] {
            let labels =
                format!(r#"{{namespace="{namespace}",pod="{pod}",container="{container}"}}"#);
            let memory = |time: f64| {
                if pod.starts_with("web") && time == early[500] { 600.0 } else { 200.0 }
            };
            history.add(format!("container_cpu_usage_seconds_total{labels}"), times, |it| {
                scale * 0.2 * (it + 1e4)
            });
            history.add(format!("container_memory_working_set_bytes{labels}"), times, |it| {
                scale * MIB * memory(it)
            });
        }
    }
    let cache = r#"namespace="shop",pod="cache-0",container="app""#;
    let reason = format!(
        r#"kube_pod_container_status_last_terminated_reason{{{cache},reason="OOMKilled"}}"#
    );
    history.add(reason, &early[100..200], |_| 1.0);
    history.add(
        format!(r#"kube_pod_container_resource_limits{{{cache},resource="memory"}}"#),
        early,
        |_| 1000.0 * MIB,
    );
    history
}

fn workload(namespace: &str, name: &str) -> Value {
    let resources = json!({"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "2Gi"}});
    let template = json!({"spec": {"containers": [{"name": "app", "resources": resources}]}});
    json!({"metadata": {"namespace": namespace, "name": name}, "spec": {"replicas": 1, "template": template}})
}

/// HPAs may be listed only in `shop`. Each of `urls` is behind the next of `SERVICES`.
fn api_server(urls: &[&str]) -> Server {
    let services = Vec::from_iter(SERVICES.into_iter().zip(urls.iter().map(|it| it.to_string())));
    Server::new(move |request: &Request| {
        for ((name, port), url) in &services {
            let proxy = format!("/api/v1/namespaces/monitoring/services/{name}:{port}/proxy");
            if let Some(path) = request.path.strip_prefix(&proxy) {
                let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
                let reply =
                    client.get(format!("{url}{path}")).query(&request.query).send().unwrap();
                return (reply.status().as_u16(), reply.text().unwrap());
            }
        }
        let versions =
            ["apps/v1", "autoscaling/v2"].map(|it| json!({"versions": [{"groupVersion": it}]}));
        let service = |(name, port): (&str, u16)| json!({"metadata": {"namespace": "monitoring", "name": name}, "spec": {"ports": [{"port": port}]}});
        let items = match request.path.rsplit('/').next().unwrap() {
            "apis" => return (200, json!({"groups": versions}).to_string()),
            "horizontalpodautoscalers" if !request.path.contains("/shop/") => {
                return (403, json!({"status": "Failure", "code": 403, "message": "forbidden", "reason": "Forbidden"}).to_string());
            }
            "namespaces" => json!(["shop", "bank"].map(|it| json!({"metadata": {"name": it}}))),
            "deployments" => json!([workload("shop", "web"), workload("bank", "ledger")]),
            "statefulsets" => json!([workload("shop", "cache"), workload("shop", "db")]),
            "pods" => json!([{
                "metadata": {"namespace": "shop", "name": "db-0", "ownerReferences": [{"kind": "StatefulSet", "name": "db", "controller": true}]},
                "spec": {"containers": [{"name": "app"}]},
                "status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2023-11-01T00:00:00Z"}]},
            }]),
            "services" => json!(Vec::from_iter(services.iter().map(|it| service(it.0)))),
            _ => json!([]),
        };
        (200, json!({"items": items}).to_string())
    })
}

fn scan_with(api: &Server, flags: &str) -> Ran {
    let config = json!({
        "clusters": [{"name": "c", "cluster": {"server": api.url}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    });
    Folder::new().write("config", config.to_string()).run_with_env(
        &format!("{SCAN} {flags}"),
        "KUBECONFIG",
        "config",
    )
}

#[test]
fn a_cluster_without_prometheus_gives_one_clear_error() {
    let ran = scan_with(&api_server(&[]), "");
    ran.assert_failed(&["no Prometheus", "--prometheus"]);
    assert_eq!(ran.out, "");
    scan_with(&api_server(&[]), "-n shp").assert_failed(&["no namespace \"shp\""]);
}

#[test]
fn a_service_without_pods_is_asked_once() {
    let stopped = Server::new(|_: &Request| (503, "no endpoints available".to_owned()));
    scan_with(&api_server(&[&stopped.url]), "").assert_failed(&["no Prometheus", "503"]);
    assert_eq!(stopped.seen().len(), 1);
}

#[test]
#[ignore = "needs Prometheus and VictoriaMetrics"]
fn it_finds_the_server_only_reads_and_cuts_nothing_where_it_may_not_look() {
    let history = history();
    for backend in Backend::ALL {
        let running = backend.serve(&history);
        let api = api_server(&[&running.url]);
        let ran = scan_with(&api, "--json");
        assert_eq!(ran.status, 0, "{backend:?}: {}", ran.err);
        let scan = ran.json();
        let container = |name| &named(&scan["workloads"], name)["containers"][0];
        assert_near(&container("web")["cpu_request"], 0.23, 0.01);
        let memory =
            ["web", "cache", "ledger", "db"].map(|it| number(&container(it)["memory_request_mib"]));
        assert_eq!(memory, [690.0, 1250.0, 1024.0, 1024.0], "{backend:?}");
        assert!(
            container("ledger")["reason"].as_str().unwrap().contains("horizontalpodautoscalers")
        );
        assert!(api.seen().iter().all(|it| it.method == "GET"));
        assert!(!scan_with(&api, "-o patch").out.contains("ledger"));

        let line = format!("{SCAN} --prometheus {} -n bank --json", running.url);
        let alone = Folder::new().run_with_env(&line, "KUBECONFIG", "absent").json();
        assert_eq!(texts(&alone["workloads"], "name"), ["ledger"]);
        assert_eq!(alone["workloads"][0]["containers"][0]["memory_request_mib"], 208.0);
    }
}

#[test]
#[ignore = "needs Prometheus and VictoriaMetrics"]
fn a_store_of_a_week_comes_before_a_prometheus_that_keeps_hours() {
    let (mut hours, times) = (History::default(), scrapes(120, 7.0, EIGHT_DAYS));
    let series = r#"container_memory_working_set_bytes{namespace="shop",pod="web-7f9b8c5d44-qwrtz",container="app"}"#;
    hours.add(series.to_owned(), &times[times.len() - 90..], |_| 200.0 * MIB);
    let [prometheus, store] = Backend::ALL;
    let (short, long) = (prometheus.serve(&hours), store.serve(&history()));
    let scan = scan_with(&api_server(&[&short.url, &long.url]), "--json").json();
    assert_eq!(named(&scan["workloads"], "web")["containers"][0]["memory_request_mib"], 690.0);
}
