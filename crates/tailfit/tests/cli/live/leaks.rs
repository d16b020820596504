//! Slow leaks and crash loops, on a real Prometheus and a real VictoriaMetrics.

use serde_json::{Value, json};

use super::backfill::{Backend, History, scrapes};
use crate::support::*;

const END: f64 = 3.0 * 86_400.0;
const UNTIL: &str = "--until 2023-11-17T22:13:20Z";
const MIB: f64 = 1_048_576.0;

/// Every container has a limit of 1,000 MiB.
fn history() -> History {
    let (mut history, times) = (History::default(), scrapes(30, 7.0, END as u32));
    let labels = |pod: &str, container: &str| {
        format!(r#"namespace="shop",pod="{pod}",container="{container}""#)
    };
    // It rises for a day, and would reach 1 four hours after the end.
    let rising = |time: f64| (1.0 - (END + 14_400.0 - time) / 86_400.0 * 0.6).max(0.4);
    let memories = [
        ("slow-0", "app", "", &rising as &dyn Fn(f64) -> f64),
        ("flat-0", "app", "", &|_| 0.9),
        ("flat-0", "sidecar", "init_", &rising),
        ("jvm-0", "app", "", &|_| 0.7),
        ("jvm-0", "proxy", "", &|_| 0.1),
    ];
    for (pod, container, kind, share) in memories {
        let own = labels(pod, container);
        for metric in ["working_set_bytes", "rss"] {
            history.add(format!("container_memory_{metric}{{{own}}}"), &times, |it| {
                1000.0 * MIB * share(it)
            });
        }
        history.add(format!("container_cpu_usage_seconds_total{{{own}}}"), &times, |it| {
            0.1 * (it + 1e4)
        });
        let limit =
            format!(r#"kube_pod_{kind}container_resource_limits{{{own},resource="memory"}}"#);
        history.add(limit, &times, |_| 1000.0 * MIB);
    }
    let pool = |id: &str| format!(r#"{{namespace="shop",pod="jvm-0",area="heap",id="{id}"}}"#);
    history.add(format!("jvm_memory_used_bytes{}", pool("old")), &times, |it| {
        500.0 * MIB * rising(it)
    });
    history.add(format!("jvm_memory_max_bytes{}", pool("old")), &times, |_| 500.0 * MIB);
    history.add(format!("jvm_memory_max_bytes{}", pool("eden")), &times, |_| -1.0);

    let young = Vec::from_iter(times.iter().copied().filter(|it| *it > END - 600.0));
    for (pod, container, kind, most) in
        [("flat-1", "migrate", "init_", 5.0), ("once-0", "app", "", 1.0)]
    {
        let (own, status) = (labels(pod, container), format!("kube_pod_{kind}container_status"));
        let count = |time: f64| ((time - young[0]) / 60.0).ceil().min(most);
        history.add(format!("{status}_restarts_total{{{own}}}"), &young, count);
        history.add(
            format!(r#"{status}_last_terminated_reason{{{own},reason="Error"}}"#),
            &young[1..],
            |_| 1.0,
        );
        let waiting = format!(r#"{status}_waiting_reason{{{own},reason="CrashLoopBackOff"}}"#);
        history.add(waiting, &young[1..], |_| f64::from(most > 1.0));
    }
    history
}

#[test]
#[ignore = "needs Prometheus and VictoriaMetrics"]
fn predict_and_scan_find_leaks_of_a_day_and_an_init_container_that_loops() {
    let history = history();
    for backend in Backend::ALL {
        let (running, folder) = (backend.serve(&history), Folder::new());
        let source = format!("--prometheus {} -n shop {UNTIL}", running.url);
        let result = folder.json(&format!("failures predict shipped {source}"));
        let of = |id: &str| {
            items(&result["predictions"])
                .iter()
                .find(|it| it["id"] == format!("shop/{id}"))
                .unwrap()
        };
        for (id, channel) in
            [("slow-0/app", "memory_rss"), ("flat-0/sidecar", "memory_rss"), ("jvm-0/app", "heap")]
        {
            assert_eq!(
                [&of(id)["warning"], &of(id)["drivers"][0]["channel"]],
                ["OOMKilled", channel],
                "{backend:?} {result}"
            );
            assert_near(&of(id)["seconds_left"]["expected"], 14_400.0, 0.4);
        }
        assert_eq!(
            [&of("flat-0/app")["warning"], &of("jvm-0/proxy")["warning"]],
            [&Value::Null; 2]
        );
        assert_eq!(
            [&of("flat-1/migrate")["cause"], &of("once-0/app")["restarts"]],
            ["error", "recovered"]
        );

        let workload = |name: &str| {
            let containers =
                json!([{"name": "app", "resources": {"limits": {"memory": "1000Mi"}}}]);
            let metadata = json!({"name": name, "namespace": "shop"});
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": {"template": {"spec": {"containers": containers}}}})
        };
        folder.write("all", json!({"apiVersion": "v1", "kind": "List", "items": (["jvm", "slow", "flat"].map(workload))}).to_string());
        let scan = folder.json(&format!("scan {source} --manifests all"));
        assert_eq!(texts(&scan["workloads"], "name"), ["flat", "slow", "jvm"], "{scan}");
        let risk = |at: usize| &scan["workloads"][at]["containers"][0]["risks"][0];
        assert_eq!([risk(0), risk(1)], ["crash-loop", "leak"]);
    }
}
