//! The ready queries on real servers, for series as each producer documents them.

use tailfit_core::{Histogram, Percentile};
use tailfit_sources::prometheus::FetchedMetrics;

use super::backfill::{Backend, History, scrapes};
use super::query::*;

const SECONDS: [u32; 2] = [0, 1200];
const SERVED: &str = r#"span_kind="SPAN_KIND_SERVER",span_name="GET /""#;

impl History {
    fn counter(&mut self, name: &str, labels: &str, rate: f64) {
        let times = scrapes(15, 4.0, SECONDS[1]);
        self.add(format!("{name}{{{labels}}}"), &times, |time| (time + 1e4) * rate);
    }

    fn gauge(&mut self, name: &str, labels: &str, value: f64) {
        self.add(format!("{name}{{{labels}}}"), &scrapes(30, 4.0, SECONDS[1]), |_| value);
    }

    fn cpu(&mut self, namespace: &str, pod: &str, container: &str, cores: f64) {
        let labels = format!(r#"namespace="{namespace}",pod="{pod}",container="{container}""#);
        self.counter("container_cpu_usage_seconds_total", &labels, cores);
    }

    fn spans(&mut self, service: &str, labels: &str, rate: f64) {
        let labels = format!(r#"service_name="{service}",{SERVED}{labels}"#);
        self.counter("traces_span_metrics_calls_total", &labels, rate);
    }
}

fn on_each_server(history: &History, check: impl Fn(&str)) {
    Backend::ALL.into_iter().for_each(|backend| check(&backend.serve(history).url));
}

/// Checks a service's calls a second, its failed calls, and the CPU milliseconds of each.
#[track_caller]
fn assert_measured(fetched: &FetchedMetrics, service: &str, [calls, failed, cpu]: [f64; 3]) {
    let found = calls_to(&fetched.traffic.whole.routes, service);
    assert_within(0.01, found[0], calls, service);
    assert_within(0.01, found[1], failed, service);
    assert_within(0.01, fetched.traffic.peaks[service].rps.0, calls, service);
    assert_within(0.01, usage_of(fetched, service).cpu_per_call.0, cpu, service);
}

#[test]
#[ignore = "needs prometheus, promtool and victoria-metrics"]
fn istio_counts_each_call_once_and_failed_grpc_calls_as_failed() {
    let mut history = History::default();
    for (workload, reporters) in [
        ("sidecar", ["source", "destination"]),
        ("ambient", ["source", "waypoint"]),
        ("both", ["waypoint", "destination"]),
    ] {
        history.cpu("shop", &format!("{workload}-5d8f7c9b6-aaaaa"), "app", 0.2);
        // Success, a client's mistake, and three ways to fail, of which one shows in both labels.
        let results = [
            (200, "0", 80.0),
            (200, "5", 10.0),
            (200, "13", 5.0),
            (503, "14", 3.0),
            (500, "", 2.0),
        ];
        for (reporter, (http, grpc, rate)) in
            reporters.into_iter().flat_map(|it| results.map(|result| (it, result)))
        {
            let labels = format!(
                r#"reporter="{reporter}",destination_workload="{workload}",destination_workload_namespace="shop",response_code="{http}",grpc_response_status="{grpc}""#
            );
            history.counter("istio_requests_total", &labels, rate);
        }
    }
    on_each_server(&history, |url| {
        let fetched = metrics_of(url, "shop", SECONDS).unwrap();
        for workload in ["sidecar", "ambient", "both"] {
            assert_measured(&fetched, workload, [100.0, 10.0, 2.0]);
        }
    });
}

#[test]
#[ignore = "needs prometheus, promtool and victoria-metrics"]
fn linkerd_counts_the_calls_of_every_kind_of_workload() {
    let mut history = History::default();
    for (owner, pod) in [
        (r#"deployment="web""#, "web-5d8f7c9b6-aaaaa"),
        (r#"statefulset="cart-db""#, "cart-db-0"),
        (r#"replicaset="canary-5d8f7c9b6""#, "canary-5d8f7c9b6-aaaaa"),
    ] {
        history.cpu("shop", pod, "app", 0.15);
        for (class, rate) in [("success", 49.0), ("failure", 1.0)] {
            let labels =
                format!(r#"direction="inbound",namespace="shop",{owner},classification="{class}""#);
            history.counter("response_total", &labels, rate);
        }
    }
    on_each_server(&history, |url| {
        let fetched = metrics_of(url, "shop", SECONDS).unwrap();
        for workload in ["web", "cart-db", "canary"] {
            assert_measured(&fetched, workload, [50.0, 1.0, 3.0]);
        }
    });
}

#[test]
#[ignore = "needs prometheus, promtool and victoria-metrics"]
fn span_metrics_with_no_suffix_are_found_and_their_bounds_tell_their_unit() {
    let mut history = History::default();
    let namespaces = [("millis", "traces_span_metrics_", 1.0), ("seconds", "", 1e-3)];
    for (namespace, prefix, scale) in namespaces {
        history.cpu(namespace, "web-5d8f7c9b6-aaaaa", "app", 0.2);
        let labels = format!(r#"service_name="web",{SERVED},k8s_namespace_name="{namespace}""#);
        history.counter(&format!("{prefix}calls"), &labels, 100.0);
        for (bound, rate) in [(10.0, 0.0), (50.0, 95.0), (15e3, 100.0), (f64::INFINITY, 100.0)] {
            let bound = (bound * scale).to_string().replace("inf", "+Inf");
            history.counter(
                &format!("{prefix}duration_bucket"),
                &format!(r#"{labels},le="{bound}""#),
                rate,
            );
        }
    }
    on_each_server(&history, |url| {
        for (namespace, ..) in namespaces {
            let fetched = metrics_of(url, namespace, SECONDS).unwrap();
            assert_measured(&fetched, "web", [100.0, 0.0, 2.0]);
            let median =
                Histogram::pooled(&fetched.traffic.whole.routes).percentile(Percentile::P50);
            assert_within(0.01, median.unwrap().0, 10.0 + 40.0 * 50.0 / 95.0, namespace);
        }
    });
}

#[test]
#[ignore = "needs prometheus, promtool and victoria-metrics"]
fn calls_in_another_namespace_never_make_a_call_seem_cheaper() {
    let mut history = History::default();
    for (namespace, rate) in [("shop", 100.0), ("staging", 300.0)] {
        for service in ["named", "scraped", "mixed"] {
            history.cpu(namespace, &format!("{service}-5d8f7c9b6-aaaaa"), "app", rate * 0.002);
        }
        history.spans("named", &format!(r#",namespace="{namespace}""#), rate);
        history.spans("scraped", &format!(r#",namespace="{namespace}",pod="a""#), rate);
    }
    history.spans("mixed", "", 400.0);
    history.spans("alone", "", 100.0);
    history.cpu("shop", "alone-5d8f7c9b6-aaaaa", "app", 0.2);
    history.cpu("staging", "alone-5d8f7c9b6-aaaaa", "app", 0.002);
    history.cpu("staging", "alone-too-5d8f7c9b6-aaaaa", "app", 1.0);
    history.cpu("preview", "mixed-5d8f7c9b6-aaaaa", "app", 0.1);
    on_each_server(&history, |url| {
        let fetched = metrics_of(url, "shop", SECONDS).unwrap();
        for service in ["named", "scraped", "alone"] {
            assert_measured(&fetched, service, [100.0, 0.0, 2.0]);
        }
        assert!(fetched.usage.iter().all(|it| it.service != "mixed"));
        let warning = fetched.warnings.iter().find(|it| it.code == "usage-ambiguous").unwrap();
        assert!(warning.message.contains("of mixed do not"), "{}", warning.message);
        let refusal = metrics_of(url, "preview", SECONDS).err().unwrap().to_string();
        assert!(refusal.contains("shop and staging"), "{refusal}");
        assert!(refusal.contains("k8s.namespace.name"), "{refusal}");
    });
}

#[test]
#[ignore = "needs prometheus, promtool and victoria-metrics"]
fn rollouts_and_pod_level_resources_give_the_cpu_of_the_container_that_serves() {
    let mut history = History::default();
    for (name, kind, sets) in [
        ("canary", "Rollout", &["5d8f7c9b6", "7c9b65d8f"][..]),
        ("pooled", "Deployment", &["5d8f7c9b6"]),
        ("unclear", "Deployment", &["5d8f7c9b6"]),
    ] {
        history.spans(name, r#",k8s_namespace_name="shop""#, 100.0);
        for set in sets.iter().map(|hash| format!("{name}-{hash}")) {
            let owned = |label: &str, own: &str, kind: &str, owner: &str| {
                format!(
                    r#"namespace="shop",{label}="{own}",owner_kind="{kind}",owner_name="{owner}""#
                )
            };
            let pod = format!("{set}-aaaaa");
            history.gauge("kube_replicaset_owner", &owned("replicaset", &set, kind, name), 1.0);
            history.gauge("kube_pod_owner", &owned("pod", &pod, "ReplicaSet", &set), 1.0);
            history.cpu("shop", &pod, "server", 0.4 / sets.len() as f64);
            history.cpu("shop", &pod, "cache", 0.01);
        }
    }
    // The Deployment that holds the Rollout's template runs nothing.
    history.gauge("kube_deployment_spec_replicas", r#"namespace="shop",deployment="canary""#, 0.0);
    let request =
        r#"namespace="shop",pod="unclear-5d8f7c9b6-aaaaa",container="cache",resource="cpu""#;
    history.gauge("kube_pod_container_resource_requests", request, 0.1);
    on_each_server(&history, |url| {
        let fetched = metrics_of(url, "shop", SECONDS).unwrap();
        for service in ["canary", "pooled"] {
            assert_measured(&fetched, service, [100.0, 0.0, 4.0]);
        }
        assert_eq!(fetched.traffic.running["canary"].replicas, 2);
        assert!(fetched.usage.iter().all(|it| it.service != "unclear"));
        let warning = fetched.warnings.iter().find(|it| it.code == "usage-ambiguous").unwrap();
        assert!(
            warning.message.contains("may be cache, or server, which uses more"),
            "{}",
            warning.message
        );
    });
}

#[test]
#[ignore = "needs prometheus, promtool and victoria-metrics"]
fn a_pod_whose_cpu_is_not_scraped_never_makes_a_call_seem_cheaper() {
    let mut history = History::default();
    // The second pod of `api` is Pending, and that of `web` serves half of the calls.
    for (service, is_ready) in [("api", 0.0), ("web", 1.0)] {
        history.spans(service, r#",k8s_namespace_name="shop""#, 100.0);
        history.cpu("shop", &format!("{service}-5d8f7c9b6-aaaaa"), "app", 0.2);
        for (pod, value) in [("aaaaa", 1.0), ("bbbbb", is_ready)] {
            let labels =
                format!(r#"namespace="shop",pod="{service}-5d8f7c9b6-{pod}",condition="true""#);
            history.gauge("kube_pod_status_ready", &labels, value);
        }
    }
    on_each_server(&history, |url| {
        let fetched = metrics_of(url, "shop", SECONDS).unwrap();
        assert_measured(&fetched, "api", [100.0, 0.0, 2.0]);
        assert_eq!(fetched.usage.len(), 1);
        assert!(fetched.warnings[0].message.contains("CPU of web-5d8f7c9b6-bbbbb is not"));
    });
}
