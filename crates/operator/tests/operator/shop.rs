//! An application of two services: its objects, its traces and its metrics.

use serde_json::{Value, json};
use tailfit_core::{CpuLevel, Histogram, Millis, Period, Route, Rps, Traffic, UsageHistory, hash};
use tailfit_inputs::{Source, read_history};
use tailfit_pipeline::Gathered;

/// Each service, with the milliseconds of CPU that a call takes. The first calls the second.
pub const SERVICES: [(&str, f64); 2] = [("web", 2.0), ("api", 6.0)];
pub const USUAL_RATE: f64 = 200.0;
/// In a history of this length, no metric shows the CPU of `api`.
pub const WITHOUT_API_USAGE: &str = "7m";
/// With a history of this length, there are ten days in which `api` uses 300Mi.
pub const WITH_MEMORY: &str = "8m";
const TRACES: u64 = 900;

pub fn deployment(name: &str, replicas: u32) -> Value {
    let resources = json!({"requests": {"cpu": "500m"}, "limits": {"cpu": "500m"}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": {"spec": {"containers": [{"name": "app", "resources": resources}]}},
    }})
}

/// Four pods that may burst to a core.
pub fn burstable(name: &str) -> Value {
    let mut it = deployment(name, 4);
    it["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] = json!("1");
    it
}

/// A request for 1Gi under a limit of 2Gi.
pub fn add_memory(deployment: &mut Value) {
    let resources = &mut deployment["spec"]["template"]["spec"]["containers"][0]["resources"];
    (resources["requests"]["memory"], resources["limits"]["memory"]) = (json!("1Gi"), json!("2Gi"));
}

pub fn memory_history() -> UsageHistory {
    let rows: String = (0..240).map(|hour| format!("api,{},300\n", hour * 3600)).collect();
    read_history(&Source::memory("history", format!("workload,time_s,memory_mib\n{rows}"))).unwrap()
}

pub fn hpa(name: &str) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": 90});
    json!({"metadata": {"name": name, "labels": {"team": "shop"}}, "spec": {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "minReplicas": 2, "maxReplicas": 20,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        "fieldOfANewerKubernetes": {"kept": true},
    }})
}

/// Nineteen calls in twenty take up to `p95`.
pub fn period(rate: f64, failed_share: f64, p95: Millis) -> Period {
    let route = |(service, _): (&str, f64)| Route {
        service: service.into(),
        route: None,
        rps: Rps(rate),
        failed_rps: Rps(rate * failed_share),
        latency: Histogram(vec![(p95 / 2.0, 0.6), (p95, 0.95), (p95 * 2.0, 1.0)]),
    };
    let rates = SERVICES.map(|(service, _)| (service.into(), vec![Rps(rate)])).into();
    Period { seconds: 15.0, rates, routes: SERVICES.map(route).into(), ..Period::default() }
}

/// The milliseconds that a request takes in each service, with the calls that it waits for.
fn durations(request: u64) -> [f64; 2] {
    let own = |service: usize| {
        let draw = |which| -hash::unit(hash::mix(hash::mix(request, service as u64), which)).ln();
        SERVICES[service].1 * (draw(0) + draw(1)) / 2.0 + 5.0 * draw(2)
    };
    [own(0) + 1.0 + own(1), own(1)]
}

/// In Zipkin's format.
fn traces() -> Value {
    let trace = |request: u64| {
        let [web, api] = durations(request);
        let span = |id: u64, kind: &str, service: &str, start: f64, duration: f64| {
            json!({
                "traceId": format!("{:032x}", request + 1),
                "id": format!("{id:016x}"),
                "parentId": (id > 1).then(|| format!("{:016x}", id - 1)),
                "kind": kind,
                "name": "GET /",
                "localEndpoint": {"serviceName": service},
                "timestamp": 1_767_225_000_000_000 + 500_000 * request + (1000.0 * start) as u64,
                "duration": (1000.0 * duration) as u64,
            })
        };
        [
            span(1, "SERVER", "web", 0.0, web),
            span(2, "CLIENT", "web", web - api - 1.0, api + 1.0),
            span(3, "SERVER", "api", web - api - 0.5, api),
        ]
    };
    (0..TRACES).flat_map(trace).collect()
}

/// The metrics of the traced requests, as if each had taken `slowdown` times as long.
fn measured(slowdown: f64) -> Period {
    let mut period = Period { seconds: 600.0, ..period(USUAL_RATE, 0.0, Millis::ZERO) };
    for (service, route) in period.routes.iter_mut().enumerate() {
        let within =
            |bound| (0..TRACES).filter(|it| slowdown * durations(*it)[service] <= bound).count();
        let bucket = |bound: f64| (Millis(bound), within(bound) as f64 / TRACES as f64);
        route.latency =
            Histogram([5.0, 10.0, 25.0, 50.0, 75.0, 100.0, 250.0, 500.0].map(bucket).into());
    }
    period
}

/// What a training fetches. Since the pods last changed, requests have taken `slowdown` times as
/// long as the traces show.
pub fn gathered(has_api_usage: bool, slowdown: f64) -> Gathered {
    let services = SERVICES.iter().filter(|(name, _)| has_api_usage || *name != "api");
    let rows: String = services.map(|(name, cpu)| format!("{name},{cpu}\n")).collect();
    let (whole, steady) = (measured(1.0), Some(measured(slowdown)));
    let level = |(name, cpu): (&str, f64)| {
        let rps = Rps(USUAL_RATE);
        (name.into(), vec![CpuLevel { rps, pods: 1.0, cores: rps * Millis(cpu) }])
    };
    let cpu = SERVICES.map(level).into();
    let traffic = Traffic { version: Traffic::VERSION, whole, steady, cpu, ..Traffic::default() };
    Gathered {
        traces: vec![Source::memory("traces", traces().to_string())],
        usage: Some(Source::memory("usage", format!("service,cpu_ms_per_request\n{rows}"))),
        traffic: Some(Source::memory("traffic", json!(traffic).to_string())),
        ..Gathered::default()
    }
}
