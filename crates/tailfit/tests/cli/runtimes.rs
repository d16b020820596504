//! Workers, event loops and warm-up: how they are learned, and what a plan makes of them.

use serde_json::{Value, json};
use tailfit_core::hash;

use crate::patches::{documents, find};
use crate::spans::{Span, otlp_lines, span};
use crate::support::*;

const PLAN: &str = "plan traces --usage usage --manifests m.yaml --rps 40 --slo p95=150ms";

/// `web` gets 20 calls a second at random, and `workers` serve them. Each call waits 19 ms for a
/// database.
fn recorded(language: &str, workers: usize) -> Folder {
    let (mut free, mut arrival, mut spans) = (vec![0.0; workers], 0.0, Vec::<Span>::new());
    for trace in 1..=600 {
        arrival -= 50.0 * hash::unit(hash::mix(7, trace)).ln();
        free.sort_by(f64::total_cmp);
        let start = f64::max(arrival, free[0]);
        free[0] = start + 21.1;
        let server = span(1, 0, "web", [0.0, 21.0]).named("GET /").server();
        let server =
            server.tagged("telemetry.sdk.language", language).tagged("k8s.pod.name", "web-0");
        let query = span(2, 1, "web", [1.0, 20.0]).client();
        spans.extend([server, query].map(|it| it.in_trace(trace).later(start)));
    }
    let folder = Folder::new();
    folder
        .write("traces", otlp_lines(&spans))
        .write("usage", "service,cpu_ms_per_request\nweb,2\n");
    deploy(&folder, "", "");
    folder
}

fn deploy(folder: &Folder, spec: &str, container: &str) {
    let resources = "resources: {requests: {cpu: 1}, limits: {cpu: 1}}";
    let containers = format!("containers: [{{name: app, {container} {resources}}}]");
    folder.write("m.yaml", deployment("web", &format!("replicas: 1, {spec}"), &containers));
}

fn simulated(folder: &Folder) -> Value {
    folder.json("simulate traces --usage usage --allocation m.yaml --rps 40")
}

fn assumes(result: &Value, words: &str) -> bool {
    items(&result["assumptions"]).iter().any(|it| it.as_str().unwrap().contains(words))
}

#[test]
fn slots_come_from_the_usage_file_then_the_command_then_the_spans() {
    let folder = recorded("python", 1);
    let one = simulated(&folder);
    assert!(assumes(&one, "holds 1 call at once, since its spans"), "{one}");
    // An M/D/1 queue at 84% has a mean wait of 55 ms, which the spans of 21 ms do not show.
    assert!(number(&one["latency_ms"]["p95"]) > 150.0, "{one}");

    deploy(&folder, "", "command: [gunicorn, -w, 8, 'a:a'],");
    let eight = simulated(&folder);
    assert!(assumes(&eight, "holds 8 calls at once, as its command"), "{eight}");
    assert_near(&eight["latency_ms"]["p95"], 21.0, 0.05);

    folder.write("usage", "service,cpu_ms_per_request,slots\nweb,2,2\n");
    assert!(assumes(&simulated(&folder), "holds 2 calls at once, as the usage file"));
    folder.write("usage", "service,cpu_ms_per_request,slots\nweb,2,1.5\n");
    folder.refuses("graph traces --usage usage", &["usage", "line 2", "slots"]);
}

#[test]
fn no_slots_are_assumed_where_calls_overlap_freely_or_the_language_has_no_pool() {
    assert!(!assumes(&simulated(&recorded("go", 1)), "at once"));
    // A configuration file in the image overrides gunicorn's default of one worker.
    let folder = recorded("python", 50);
    deploy(&folder, "", "command: [gunicorn, 'a:a'],");
    assert!(!assumes(&simulated(&folder), "at once"));
    assert!(assumes(&simulated(&folder), "more calls than its command allows by default"));

    let folder = recorded("", 1);
    let believes_command = || assumes(&simulated(&folder), "as its command");
    deploy(&folder, "", "command: [gunicorn, 'a:a'], envFrom: [{configMapRef: {name: web}}],");
    assert!(!believes_command());
    deploy(&folder, "", "command: [gunicorn, 'a:a'],");
    assert!(believes_command());
    // One worker cannot serve 100 calls of 21 ms in a second.
    folder.write("usage", "service,cpu_ms_per_request,rps\nweb,2,100\n");
    assert!(!believes_command());
}

#[test]
fn a_plan_that_is_simulated_keeps_the_slots_of_its_manifests() {
    let folder = recorded("python", 50);
    deploy(&folder, "", "command: [gunicorn, -w, 1, --threads, 1, 'a:a'],");
    let mut plan = folder.json(PLAN);
    let p95 = |plan: &Value| {
        folder.write("plan.json", plan.to_string());
        let result = folder.json("simulate traces --usage usage --allocation plan.json --rps 40");
        number(&result["latency_ms"]["p95"])
    };
    (plan["services"][0]["replicas"], plan["services"][0]["cpu"]) = (1.into(), 1.into());
    assert!(p95(&plan) > 150.0);
    plan["services"][0]["slots"] = 8.into();
    assert!(p95(&plan) < 25.0);
}

#[test]
fn a_probe_whose_time_is_no_number_is_refused() {
    let folder = recorded("java", 50);
    deploy(&folder, "", "livenessProbe: {initialDelaySeconds: 30s},");
    folder.refuses(PLAN, &["m.yaml", "web", "initialDelaySeconds", "30s"]);
}

#[test]
fn where_slots_bind_a_plan_adds_small_pods_and_says_why() {
    let folder = recorded("python", 1);
    let plan = folder.json(PLAN);
    let web = named(&plan["services"], "web");
    assert_eq!(web["replicas"], 2, "{plan}");
    assert!(number(&web["cpu"]) <= 0.3, "{plan}");
    assert!(web["reason"].as_str().unwrap().contains("Slots, not CPU"), "{web}");

    // A single pod with data of its own cannot have a second.
    deploy(&folder, "strategy: {type: Recreate},", "");
    let refused = folder.run(PLAN);
    assert_eq!(refused.status, 3);
    assert!(refused.out.contains("more workers"), "{}", refused.out);
}

#[test]
fn a_patch_is_large_enough_for_its_own_rollout() {
    let folder = recorded("java", 50);
    let size = |columns: &str, values: &str| {
        folder.write(
            "usage",
            format!("service,cpu_ms_per_request,background_share{columns}\nweb,2,0{values}\n"),
        );
        let plan = folder.json(&format!("{PLAN} --min-pod-cpu 0.05"));
        let web = named(&plan["services"], "web");
        (number(&web["cpu"]), web["reason_code"] == "rollout")
    };
    let curve = ",warm_up_extra,warm_up_half_life_s";
    let (warm, _) = size(curve, ",0,45");
    // A minute after the rollout, a call still costs three times its usual CPU.
    let (slow, is_for_rollout) = size(curve, ",4,60");
    assert!(is_for_rollout && slow > 2.0 * warm && slow < 0.6, "{slow} against {warm}");
    assert!(size("", "").0 > warm, "the JVM's usual curve is assumed");

    // 16 s of CPU must fit in four fifths of the 40 s before the last probe.
    let probe = "livenessProbe: {httpGet: {path: /healthz}, initialDelaySeconds: 20},";
    deploy(&folder, "", probe);
    assert_eq!(size(&format!("{curve},startup_cpu_s"), ",0,45,16"), (0.5, true));
    let patch = documents(&folder.ok(&format!("{PLAN} -o patch")));
    let resources = &find(&patch, "web")["template"]["spec"]["containers"][0]["resources"];
    assert_eq!(resources["limits"]["cpu"], "500m");
}

#[test]
fn a_rollout_under_an_hpa_begins_with_the_pods_that_run() {
    let folder = recorded("java", 50);
    folder.write(
        "usage",
        "service,cpu_ms_per_request,background_share,warm_up_extra,warm_up_half_life_s\nweb,2,0,6,600\n",
    );
    let hpa = "---\napiVersion: autoscaling/v1\nkind: HorizontalPodAutoscaler\nmetadata: {name: web}\n\
        spec: {scaleTargetRef: {kind: Deployment, name: web}, maxReplicas: 10, targetCPUUtilizationPercentage: 50}\n";
    folder.write("m.yaml", format!("{}\n{hpa}", folder.read_text("m.yaml")));
    let plan = folder.json(&format!("{PLAN} --min-pod-cpu 0.05"));
    let web = named(&plan["services"], "web");
    // For 75 s one pod serves 40 calls a second, and each costs about 14 ms.
    assert!(web["reason_code"] == "rollout" && number(&web["cpu"]) > 0.56, "{plan}");
}

#[test]
fn the_margin_follows_the_length_of_the_history_and_its_drift() {
    let folder = recorded("go", 50);
    let line = format!("{PLAN} --traffic t.json");
    let write = |seconds: u32, drift: f64| {
        let whole = json!({"seconds": seconds, "rates": {"web": [20]}, "routes": []});
        let traffic = json!({"version": 1, "whole": whole, "cost_drift": {"web": drift}});
        folder.write("t.json", traffic.to_string());
    };
    for (seconds, drift, margin) in [(240, 0.0, 0.28), (86_400, 0.0, 0.1), (86_400, 0.2, 0.4)] {
        write(seconds, drift);
        assert_eq!(folder.json(&line)["cpu_margin"], margin);
    }
    write(240, -0.3);
    folder.refuses(&line, &["t.json", "cost_drift.web"]);
}

#[test]
fn a_setting_that_counts_cores_is_named_when_the_limit_passes_a_whole_core() {
    let folder = recorded("go", 50);
    let resources = "resources: {requests: {cpu: 4}, limits: {cpu: 4}}";
    let containers =
        format!("containers: [{{name: app, env: [{{name: GOMAXPROCS, value: 4}}], {resources}}}]");
    folder.write("m.yaml", deployment("web", "replicas: 1,", &containers));
    let plan = folder.json(PLAN);
    assert!(
        texts(&plan["warnings"], "message").iter().any(|it| it.contains("GOMAXPROCS to 1")),
        "{plan}"
    );
}
