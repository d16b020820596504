//! The attributes that tell probes, streams, scheduled work and proxies from users' requests, and
//! that name the runtime.

use tailfit_core::{Language, Proxy, SpanHints, UserAgent};

use super::scalar::Scalar;

/// The starts of user agents, in lower case.
const PROBES: [&str; 16] = [
    "kube-probe",
    "elb-healthchecker",
    "googlehc",
    "envoy/hc",
    "consul health check",
    "amazon-route53-health-check",
    "edge health probe",
    "googlestackdrivermonitoring",
    "prometheus/",
    "vm_promscrape",
    "grafanaagent",
    "alloy/",
    "blackbox",
    "datadog agent",
    "pingdom",
    "grpc_health_probe",
];
const SCHEDULERS: [&str; 3] = ["google-cloud-scheduler", "vercel-cron", "amazon/eventbridge"];
const LOAD_GENERATORS: [&str; 8] =
    ["k6/", "grafana k6", "locust", "artillery", "gatling", "hey/", "fortio", "apachebench"];

pub(super) fn note(hints: &mut SpanHints, key: &str, value: &Scalar<'_>) {
    let text = value.text().unwrap_or_default();
    let has = |part: &str| text.to_ascii_lowercase().contains(part);
    match key {
        "user_agent.original"
        | "http.user_agent"
        | "user_agent"
        | "http.useragent"
        | "http.request.header.user-agent"
        | "http.request.header.user_agent" => {
            // Envoy writes a dash for a header that is missing.
            hints.agent = value.text().filter(|it| *it != "-").map(agent);
        }
        "http.response.header.content-type" | "http.response.header.content_type" => {
            hints.is_stream |= has("text/event-stream");
        }
        // A client that also accepts another type usually gets that one.
        "http.request.header.accept" => hints.is_stream |= text == "text/event-stream",
        "http.request.header.upgrade" | "network.protocol.name" => {
            hints.is_stream |= has("websocket");
        }
        "url.scheme" | "http.scheme" => hints.is_stream |= matches!(text, "ws" | "wss"),
        "telemetry.sdk.language" => hints.language = Language::of_sdk(text),
        "jaeger.version" => hints.language = hints.language.or(Language::of_jaeger_client(text)),
        "rpc.system" | "rpc.method" => hints.is_call = true,
        "faas.trigger" => hints.is_scheduled |= text == "timer",
        "job.system" | "faas.cron" | "k8s.cronjob.name" | "k8s.job.name" => {
            hints.is_scheduled = true;
        }
        "node_id" if text.starts_with("sidecar~") => hints.proxy = Some(Proxy::Sidecar),
        "dapr.api" | "dapr.protocol" => hints.proxy = Some(Proxy::Sidecar),
        "component" if text == "proxy" => hints.proxy = hints.proxy.or(Some(Proxy::Gateway)),
        _ => {}
    }
}

fn agent(text: &str) -> UserAgent {
    let is_among = |starts: &[&str]| {
        let opens =
            |start: &&str| text.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start));
        starts.iter().any(opens)
    };
    if is_among(&PROBES) {
        UserAgent::Probe
    } else if is_among(&SCHEDULERS) {
        UserAgent::Scheduler
    } else if is_among(&LOAD_GENERATORS) {
        UserAgent::LoadGenerator
    } else {
        UserAgent::Other
    }
}
