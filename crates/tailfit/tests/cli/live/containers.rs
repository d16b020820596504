//! `failures record` and `predict`, on a mock of what cAdvisor and kube-state-metrics leave in Prometheus.

use std::ops::Range;

use serde_json::{Value, json};

use super::server::{Request, Server};
use crate::support::*;

/// 2026-01-01T00:00Z.
const START: i64 = 1_767_225_600;
const MIB: f64 = 1_048_576.0;

/// Each pod has a limit of 100Mi. `leak-0` gains 1Mi a minute from 20Mi, and is killed after 80.
/// `flat-0` keeps 40Mi and has a GPU, and `typo-0` never starts.
fn server() -> Server {
    Server::new(|request: &Request| {
        let (query, mut result) = (&request.query["query"], Vec::new());
        let mut add =
            |metric: &str, labels: Value, minutes: Range<i64>, value: &dyn Fn(f64) -> f64| {
                let [from, to] = match request.query.contains_key("time") {
                    true => [request.number("time") - 300.0, request.number("time")],
                    false => [request.number("start"), request.number("end")],
                };
                let asked = minutes.filter(|it| (from..=to).contains(&((START + 60 * it) as f64)));
                let point = |it: i64| json!([START + 60 * it, value(it as f64).to_string()]);
                let series =
                    json!({"metric": labels, "values": Value::from_iter(asked.map(point))});
                result.extend(query.contains(metric).then_some(series));
            };
        let of = |pod: &str, reason: &str| json!({"namespace": "shop", "pod": pod, "container": "app", "reason": reason});
        for metric in ["working_set", "memory_rss"] {
            add(metric, of("leak-0", ""), 1..81, &|minute| (19.0 + minute) * MIB);
            add(metric, of("flat-0", ""), 1..121, &|_| 40.0 * MIB);
        }
        for pod in ["leak-0", "flat-0"] {
            add("resource_limits", of(pod, ""), 1..121, &|_| 100.0 * MIB);
            add("cpu_usage", of(pod, ""), 1..121, &|_| 0.01);
        }
        let gpu = json!({"exported_namespace": "shop", "exported_pod": "flat-0", "exported_container": "app"});
        add("DCGM", gpu, 1..121, &|_| 0.75);
        add("status_terminated_reason", of("leak-0", "OOMKilled"), 81..121, &|_| 1.0);
        add("status_last_terminated_reason", of("typo-0", "StartError"), 5..121, &|_| 1.0);
        (200, json!({"status": "success", "data": {"result": result}}).to_string())
    })
}

#[test]
fn windows_end_a_lead_before_the_kill_and_what_never_started_is_counted_apart() {
    let (folder, server) = (Folder::new(), server());
    let source = format!("--prometheus {}", server.url);
    let record =
        format!("failures record {source} --since 2h --until 2026-01-01T02:00Z --save data");
    let result = folder.json(&record);
    let counts =
        |it: &Value| ["windows", "containers", "without_window"].map(|key| number(&it[key]));
    assert_eq!(texts(&result["classes"], "label"), ["OOMKilled", "Running", "StartError"]);
    let classes = Vec::from_iter(items(&result["classes"]).iter().map(counts));
    assert_eq!(classes, [[2.0, 1.0, 0.0], [26.0, 2.0, 0.0], [0.0, 0.0, 1.0]]);
    let text = folder.read_text("data");
    assert!(text.starts_with("id,label,step,container,family,start,lead_s,cpu,throttling,memory,memory_rss,disk,network,gpu\n"));
    assert!(text.ends_with("@1767229800,OOMKilled,59,shop/leak-0/app#1767225660,leak,2026-01-01T00:11:00Z,600,0.01,0,0.89,0.89,0,0,0\n"));
    assert!(text.contains(",0.4,0.4,0,0,0.75\n"));

    // The slot is read back from the file.
    folder.ok("failures train data --method forest --save model");
    let now = folder.json(&format!("failures predict model {source} --until 2026-01-01T02:00Z"));
    assert_eq!(texts(&now["predictions"], "id"), ["shop/flat-0/app"]);
    assert_eq!(warnings(&now), [""; 0]);
    for (flag, cause) in [
        ("--slot 10s", "--slot: Prometheus has a sample only every 60 s"),
        ("--container a\"}", "--container"),
    ] {
        folder.run(&format!("{record} {flag}")).assert_failed(&[cause]);
    }
}

#[test]
fn the_shipped_model_warns_of_a_leak_and_says_how_much_memory_it_needs() {
    let result = Folder::new().json(&format!(
        "failures predict shipped --prometheus {} --until 2026-01-01T01:10Z",
        server().url
    ));
    let [flat, leak] = items(&result["predictions"]) else { panic!("{result}") };
    assert_eq!((&flat["warning"], &leak["warning"]), (&Value::Null, &json!("OOMKilled")));
    assert!(leak["advice"].as_str().unwrap().contains("from 100Mi to 160Mi"), "{leak}");
    // It has 89 of 100Mi, and gains one in a minute.
    let left = ["earliest", "latest"].map(|it| number(&leak["seconds_left"][it]));
    assert!(left[0] < 660.0 && 600.0 < left[1] && left[1] < 2.5 * left[0], "{leak}");
    assert_eq!(warnings(&result), [""; 0]);
}
