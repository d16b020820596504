//! `scan` on files, and what `plan` takes from a history.

use serde_json::{Value, json};

use crate::patches::documents;
use crate::replays::in_chromium;
use crate::support::*;

const SCAN: &str = "scan --history history --manifests manifests";
const ROOMY: &str = "requests: {cpu: 1, memory: 1Gi}, limits: {memory: 2Gi}";

/// Ten days of each workload, at steady cores and mebibytes.
pub fn history(workloads: &[(&str, f64, f64)]) -> String {
    let rows = |(name, cpu, memory): &(&str, f64, f64)| {
        (0..240).map(|hour| format!("{name},{},{cpu},{memory}\n", hour * 3600)).collect::<String>()
    };
    "workload,time_s,cpu_cores,memory_mib\n".to_owned()
        + &workloads.iter().map(rows).collect::<String>()
}

pub fn shop_manifests() -> String {
    ["web", "api", "db"].map(|it| deployment(it, "replicas: 2,", &app_container(ROOMY))).concat()
}

fn scanned(workloads: &[(&str, f64, f64)], manifests: &str) -> Folder {
    let folder = shop();
    folder.write("history", history(workloads)).write("manifests", manifests);
    folder
}

fn main_container<'a>(workloads: &'a Value, name: &str) -> &'a Value {
    &named(workloads, name)["containers"][0]
}

#[test]
fn a_history_alone_gives_sizes_and_a_backtest_but_no_patch() {
    let folder = scanned(&[("web", 0.25, 500.0)], "");
    let scan = folder.json("scan --history history --against krr");
    let web = main_container(&scan["workloads"], "web");
    let sizes =
        ["cpu_request", "memory_request_mib", "memory_limit_mib", "current"].map(|it| &web[it]);
    assert_eq!(json!(sizes), json!([0.287, 520.0, 650.0, null]));
    assert_eq!(texts(&scan["backtest"], "name"), ["tailfit", "krr", "tailfit", "krr"]);
    assert_near(&scan["backtest"][3]["slack"], 1.0 - 1.0 / 1.15, 1e-6);
    folder.refuses("scan --history history -o patch", &["--manifests"]);
}

#[test]
fn risks_come_first_and_a_workload_without_history_keeps_its_size() {
    let folder = scanned(&[("web", 0.25, 500.0), ("db", 0.25, 1500.0)], &shop_manifests());
    let scan = folder.json(SCAN);
    assert_eq!(texts(&scan["workloads"], "name"), ["db", "web", "api"]);
    assert_eq!(texts(&scan["workloads"], "basis"), ["usage", "usage", "none"]);
    assert_eq!(main_container(&scan["workloads"], "db")["risks"], json!(["over-memory-request"]));
    assert_eq!(main_container(&scan["workloads"], "api")["cpu_request"], 1.0);
    assert_eq!(
        (&scan["totals"]["current_cpu"], &scan["totals"]["cpu"]),
        (&json!(6.0), &json!(3.148))
    );
    for (flag, status) in
        [("--fail-on-risk", 4), ("--fail-on-saving 0.2", 4), ("--fail-on-saving 0.6", 0)]
    {
        assert_eq!(folder.run(&format!("{SCAN} {flag}")).status, status, "{flag}");
    }
}

#[test]
fn a_patch_reaches_each_kind_and_keeps_the_order_of_init_containers() {
    let pod = format!("template: {{spec: {{{}}}}}", app_container(ROOMY));
    let inits = format!(
        "initContainers: [{{name: migrate}}, {{name: proxy, restartPolicy: Always, resources: {{{ROOMY}}}}}], "
    );
    let manifests = [
        format!("{{kind: DaemonSet, metadata: {{name: agent}}, spec: {{{pod}}}}}\n---\n"),
        format!(
            "{{kind: CronJob, metadata: {{name: report}}, spec: {{jobTemplate: {{spec: {{{pod}}}}}}}}}\n"
        ),
        deployment("web", "", &(inits + &app_container(ROOMY))),
        deployment("bare", "", "containers: [{name: app}]"),
    ];
    let rows = |name: &str, every: usize| {
        (0..240)
            .step_by(every)
            .map(|hour| format!("{name},{},0.25,500\n", hour * 3600))
            .collect::<String>()
    };
    let rows = [rows("agent,app", 1), rows("web,proxy", 1), rows("bare,app", 1)].concat()
        + &(0..10)
            .map(|day| {
                format!(
                    "report,app,{0},0.25,500\nreport,app,{1},0.25,500\n",
                    day * 86_400,
                    day * 86_400 + 60
                )
            })
            .collect::<String>();
    let folder = Folder::new();
    folder.write("manifests", manifests.concat());
    folder.write("history", format!("workload,container,time_s,cpu_cores,memory_mib\n{rows}"));
    let patches = documents(&folder.ok(&format!("{SCAN} -o patch")));
    assert_eq!(texts(&json!(patches), "kind"), ["DaemonSet", "CronJob", "Deployment"]);
    let requests = |pod: &Value| pod["spec"]["containers"][0]["resources"]["requests"].clone();
    assert_eq!(
        requests(&patches[0]["spec"]["template"]),
        json!({"cpu": "287m", "memory": "520Mi"})
    );
    assert_eq!(requests(&patches[1]["spec"]["jobTemplate"]["spec"]["template"])["memory"], "645Mi");
    let web = &patches[2]["spec"];
    assert_eq!(texts(&web["template"]["spec"]["initContainers"], "name"), ["migrate", "proxy"]);
    assert_eq!(
        web["template"]["spec"]["initContainers"][1]["resources"]["requests"]["cpu"],
        "287m"
    );
    assert_eq!(
        (&web["replicas"], &requests(&web["template"])["cpu"]),
        (&Value::Null, &json!("1000m"))
    );
}

#[test]
fn nodes_are_counted_and_no_pod_outgrows_them() {
    let node = |at| {
        format!(
            "---\n{{kind: Node, metadata: {{name: n{at}}}, status: {{allocatable: {{cpu: 2, memory: 4Gi}}}}}}\n"
        )
    };
    let manifests = shop_manifests() + &(0..4).map(node).collect::<String>();
    let scan = scanned(&[("web", 0.1, 100.0), ("api", 0.1, 100.0), ("db", 3.0, 100.0)], &manifests)
        .json(SCAN);
    let counts = ["current", "needed_today", "needed"].map(|it| number(&scan["nodes"][it]));
    assert_eq!(
        (counts, &named(&scan["workloads"], "db")["patched"]),
        ([4.0, 3.0, 2.0], &json!(false))
    );
}

#[test]
fn helm_values_go_to_the_paths_given() {
    let folder = scanned(&[("web", 0.25, 500.0)], &shop_manifests());
    let values =
        folder.ok(&format!("{SCAN} -o helm-values --helm-path shop/web:app=front.resources"));
    let resources =
        json!({"requests": {"cpu": "287m", "memory": "520Mi"}, "limits": {"memory": "2048Mi"}});
    assert_eq!(documents(&values), [json!({"front": {"resources": resources}})]);
    folder.refuses(&format!("{SCAN} -o helm-values --helm-path cart=a"), &["cart"]);
    folder.refuses(
        &format!("{SCAN} -o helm-values --helm-path web=a --helm-path db=a.b"),
        &["another path"],
    );
    assert_eq!(folder.run(&format!("{SCAN} -o helm-values")).status, 2);
}

#[test]
fn names_stay_text_in_every_format() {
    let folder = scanned(&[("=1|<b>\u{1b}", 0.25, 500.0)], "");
    let shown =
        |format: &str| folder.ok(&format!("scan --history history -o {format} --report page"));
    assert!(shown("csv").contains(",'=1|<b>") && shown("markdown").contains(r"=1\|\<b\>"));
    assert!(!shown("table").contains('\u{1b}') && !folder.read_text("page").contains("1|<b>"));
}

#[test]
fn a_bad_history_is_named_with_its_place() {
    let folder = Folder::new();
    for (text, parts) in [
        ("workload,time_s\na,0\n", ["history", "cpu_cores"]),
        (
            "workload,time_s,memory_mib\na,0,1\na,60,734003200\n",
            ["line 3, column memory_mib", "unit"],
        ),
        ("workload,time_s,cpu_cores\na,0,-1\n", ["line 2", "cpu_cores"]),
        ("workload,time_s,cpu_cores\na,0,1\na,1700000000,1\n", ["line 3", "one unit"]),
    ] {
        folder.write("history", text).refuses("scan --history history", &parts);
    }
}

#[test]
fn traced_services_are_sized_for_todays_latency_and_the_rest_by_use() {
    let folder = scanned(
        &[("web", 0.02, 100.0), ("api", 0.05, 100.0), ("db", 0.25, 100.0)],
        &shop_manifests(),
    );
    let scan = folder.json(&format!("{SCAN} traces --usage usage --rps 20"));
    let bases =
        ["web", "api", "db"].map(|it| named(&scan["workloads"], it)["basis"].as_str().unwrap());
    assert_eq!(bases, ["latency", "latency", "usage"]);
    let planned = number(&main_container(&scan["workloads"], "api")["cpu_request"]);
    assert!((0.1..1.0).contains(&planned), "{planned}");
}

#[test]
fn a_plan_without_an_objective_keeps_todays_latency_and_takes_memory_only_from_a_history() {
    let folder = scanned(&[("api", 0.05, 500.0), ("db", 0.25, 100.0)], &shop_manifests());
    let line = "plan traces --usage usage --rps 20 --manifests manifests";
    folder.write("usage", "service,cpu_ms_per_request,memory_mib\nweb,2,50\napi,5,50\n");
    assert!(!folder.ok(&format!("{line} -o patch")).contains("memory:"));
    let plan = folder.json(&format!("{line} --history history --report page"));
    let objective = &plan["objectives"][0];
    assert!(
        number(&objective["verified_ms"]) <= 1.1 * number(&objective["current_ms"]),
        "{objective}"
    );
    assert_eq!(named(&plan["services"], "api")["memory"]["request_mib"], 520.0);
    assert_eq!(named(&plan["services"], "web")["memory"]["request_mib"], 1024.0);
    assert_eq!(main_container(&plan["untraced"], "db")["cpu_request"], 0.287);
    let costs =
        Vec::from_iter(items(&plan["cost_curve"]).iter().map(|it| number(&it["monthly_cost"])));
    assert!(costs.len() >= 4 && costs[costs.len() - 1] < costs[0], "{costs:?}");
    assert!(folder.read_text("page").contains("What latency costs"));
    let patches = documents(&folder.ok(&format!("{line} --history history -o patch")));
    assert_eq!(Vec::from_iter(patches.iter().map(|it| &it["metadata"]["name"])).len(), 3);
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_sorts_filters_and_draws_the_rows() {
    let names = Vec::from_iter((0..300).map(|at| format!("job-{at:03}")));
    let workloads =
        names.iter().zip(1..).map(|(name, at)| (name.as_str(), 0.01 * f64::from(at), 100.0));
    let folder = scanned(&Vec::from_iter(workloads), "");
    folder.ok("scan --history history --report page.html");
    let shown = in_chromium(&folder, "page.html");
    assert!(shown.contains("200 of 300 shown") && shown.contains(">Advised 108Mi, limit 140Mi<"));
    let steps = r#"<script>filter.value = "job-1"; filter.dispatchEvent(new Event("input"));
        table.tHead.rows[0].cells[2].firstChild.click();</script></main>"#;
    folder.write("used.html", folder.read_text("page.html").replace("</main>", steps));
    let used = in_chromium(&folder, "used.html");
    assert!(used.contains("100 of 100 shown") && used.find("job-199") < used.find("job-100"));
}

#[test]
fn a_scan_of_one_namespace_counts_the_nodes_that_the_others_need() {
    let node = |at| {
        format!(
            "---\n{{kind: Node, metadata: {{name: n{at}}}, status: {{allocatable: {{cpu: 2, memory: 4Gi}}}}}}\n"
        )
    };
    let manifests =
        shop_manifests().replacen("shop", "bank", 2) + &(0..4).map(node).collect::<String>();
    let scan = scanned(&[("db", 0.1, 100.0)], &manifests).json(&format!("{SCAN} -n shop"));
    assert_eq!((items(&scan["workloads"]).len(), &scan["nodes"]["needed_today"]), (1, &json!(3)));
}
