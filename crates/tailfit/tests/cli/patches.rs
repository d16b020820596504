//! Manifests in, patches out.

use serde_json::{Value, json};

use crate::support::*;

pub const PLAN: &str = "plan traces --usage usage --model KEPT/queueing-gnn-v1.safetensors --slo p95=150ms --rps 100 --manifests m.yaml";

const WITH_SIDECARS: &str = "containers: [{name: istio-proxy}, \
    {name: server, image: api, resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: 750m}}}], \
    initContainers: [{name: setup}, {name: logs, restartPolicy: Always, resources: {requests: {cpu: 100m}}}]";
const NO_LIMIT: &str = "containers: [{name: app, resources: {requests: {cpu: 1}}}]";

pub fn hpa(target: &str, most: u32) -> String {
    format!(
        "---\napiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {{name: scaler, namespace: shop}}\n\
         spec:\n  scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: {target}}}\n  minReplicas: 2\n  maxReplicas: {most}\n  metrics:\n\
         \x20 - {{type: Resource, resource: {{name: cpu, target: {{type: Utilization, averageUtilization: 50}}}}}}\n\
         \x20 - {{type: Resource, resource: {{name: memory, target: {{type: Utilization, averageUtilization: 90}}}}}}\n"
    )
}

fn manifests() -> String {
    [
        "# Source: chart/empty.yaml\n---\n".into(),
        deployment("web", "replicas: 3,", NO_LIMIT),
        deployment("api", "", WITH_SIDECARS),
        hpa("api", 9),
    ]
    .concat()
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(yaml).unwrap()
}

pub fn find<'a>(documents: &'a [Value], name: &str) -> &'a Value {
    &documents.iter().find(|document| document["metadata"]["name"] == name).unwrap()["spec"]
}

fn millicores(cores: f64) -> String {
    format!("{}m", (cores * 1000.0).round())
}

#[test]
fn a_patch_keeps_limits_and_leaves_replicas_to_the_hpa() {
    let shop = shop();
    let plan = shop.write("m.yaml", manifests()).json(PLAN);
    assert_eq!(texts(&plan["services"], "name"), ["api", "web"]);
    assert_eq!(plan["current_total_cpu"], 4.0);
    // Whole pods: 2 × (0.5 + 0.1 cores and 1 GiB) and 3 × 1 core.
    assert_near(&plan["current_monthly_cost"], 730.0 * (4.2 * 0.032 + 2.0 * 0.004), 1e-9);
    let codes = warnings(&plan);
    assert!(codes.contains(&"service-unmatched") && codes.contains(&"sidecar-without-request"));

    let patch = documents(&shop.ok(&format!("{PLAN} -o patch")));
    assert!(patch.iter().all(|document| document["metadata"]["namespace"] == "shop"));
    let (api, web) = (named(&plan["services"], "api"), named(&plan["services"], "web"));
    let container = |name: &str, resources: Value| json!({"spec": {"containers": [{"name": name, "resources": resources}]}});
    let (api_cpu, web_cpu) = (number(&api["cpu"]), number(&web["cpu"]));
    let unlimited = json!({"requests": {"cpu": millicores(web_cpu)}});
    let expected = json!({"replicas": 2, "template": container("app", unlimited)});
    assert_eq!(*find(&patch, "web"), expected);
    let limited = json!({"requests": {"cpu": millicores(api_cpu)}, "limits": {"cpu": "750m"}});
    assert_eq!(*find(&patch, "api"), json!({"template": container("server", limited)}));

    let scaler = find(&patch, "scaler");
    let cpu = &scaler["metrics"][0]["containerResource"];
    let target = number(&cpu["target"]["averageUtilization"]) / 100.0;
    assert_eq!((0.5 / (api_cpu * target)).ceil(), number(&api["replicas"]));
    assert_eq!(cpu["container"], json!("server"));
    assert_eq!(scaler["metrics"][1]["resource"]["name"], json!("memory"));
    let most = (9.0 * 0.5 / api_cpu - 1e-9).ceil().max(9.0) as u64;
    assert_eq!((&scaler["minReplicas"], &scaler["maxReplicas"]), (&json!(2), &json!(most)));
}

#[test]
fn a_patch_never_changes_the_qos_class() {
    let shop = shop();
    let guaranteed = "containers: [{name: app, resources: {limits: {cpu: 500m, memory: 1Gi}}}]";
    let web = deployment("web", "replicas: 3,", "containers: [{name: app}]");
    shop.write("m.yaml", web + &deployment("api", "", guaranteed));
    let ran = shop.run(&format!("{PLAN} -o patch"));
    let patch = documents(&ran.out);
    assert_eq!(*find(&patch, "web"), json!({"replicas": 3}));
    assert!(ran.err.contains("needs a rollout"));
    let resources = &find(&patch, "api")["template"]["spec"]["containers"][0]["resources"];
    assert!(resources["requests"]["cpu"].is_string());
    assert!(resources["requests"] == resources["limits"]);
}

#[test]
fn kubectl_json_and_other_names_give_the_same_plan() {
    let shop = shop();
    let expected = shop.write("m.yaml", manifests()).json(PLAN)["services"].take();
    let list = json!({"kind": "List", "items": documents(&manifests())});
    let list = list.to_string().replace("\"web\"", "\"site\"");
    assert_eq!(texts(&shop.write("m.yaml", list).json(PLAN)["services"], "name"), ["api"]);
    assert_eq!(shop.json(&format!("{PLAN} --map web=shop/site"))["services"], expected);
    shop.refuses(&format!("{PLAN} --map web=api"), &["api and web match one workload"]);
}

#[test]
fn an_hpas_maximum_holds_and_no_patch_is_printed_for_a_miss() {
    let shop = shop();
    shop.write("m.yaml", deployment("api", "", NO_LIMIT) + &hpa("api", 2));
    let line = PLAN.replace("--rps 100", "--rps 500");
    let ran = shop.run(&format!("{line} --cpu-margin 0 -o patch"));
    assert_eq!((ran.status, ran.out.as_str()), (3, ""));
    assert!(ran.err.contains("api may have 2 × 1 at most, and its load is 125%"), "{}", ran.err);
}

#[test]
fn a_v1_hpa_aims_at_a_share_of_the_whole_pod_and_keeps_two_pods() {
    let shop = shop();
    let hpa = "---\napiVersion: autoscaling/v1\nkind: HorizontalPodAutoscaler\nmetadata: {name: scaler}\n\
        spec: {scaleTargetRef: {kind: Deployment, name: api}, maxReplicas: 9}";
    let plan =
        shop.write("m.yaml", deployment("api", "replicas: 3,", WITH_SIDECARS) + hpa).json(PLAN);
    let patch = documents(&shop.ok(&format!("{PLAN} -o patch")));
    let (api, percent) =
        (&plan["services"][0], &find(&patch, "scaler")["targetCPUUtilizationPercentage"]);
    let aim = number(percent) / 100.0 * (number(&api["cpu"]) + 0.1);
    assert!(aim >= 0.25 && aim < 0.85 * number(&api["cpu"]) + 0.01, "{percent} for {api}");
    assert_eq!(find(&patch, "scaler")["minReplicas"], 2);
}

#[test]
fn what_a_workload_depends_on_is_kept() {
    let shop = shop();
    let api = |manifests: String| {
        let mut plan = shop.write("m.yaml", manifests).json(PLAN);
        (plan["services"][0]["replicas"].take(), number(&plan["services"][0]["cpu"]))
    };
    let five = deployment("api", "replicas: 5,", NO_LIMIT);
    assert_eq!(api(five.clone()).0, 2);
    assert_eq!(api(five.replace("Deployment", "StatefulSet")).0, 5);
    let labelled = five.replace("template: {", "template: {metadata: {labels: {app: api}}, ");
    let budget = |app: &str| {
        format!(
            "{labelled}---\nkind: PodDisruptionBudget\nspec: {{minAvailable: 3, selector: {{matchLabels: {{app: {app}}}}}}}"
        )
    };
    assert_eq!((api(budget("api")).0, api(budget("other")).0), (json!(4), json!(2)));
    let keda = "---\nkind: ScaledObject\nmetadata: {name: k}\nspec: {scaleTargetRef: {name: api}}";
    assert_eq!(api(five + keda).1, 1.0);
}

#[test]
fn guesses_are_announced_with_a_patch_too() {
    let shop = shop();
    let two = "containers: [{name: nginx, resources: {requests: {cpu: 50m}}}, {name: php, resources: {requests: {cpu: 1}}}]";
    shop.write("m.yaml", deployment("api", "", two))
        .write("usage", "service,cpu_ms_per_request\nweb,2");
    let ran = shop.run(&format!("{PLAN} -o patch"));
    let patch = documents(&ran.out);
    assert_eq!(find(&patch, "api")["template"]["spec"]["containers"][0]["name"], "php");
    assert!(ran.out.contains("Guessed to use"));
    assert!(ran.err.contains("No CPU usage was given for api"));
    assert!(ran.err.contains("default-container"));
}

#[test]
fn a_name_in_two_namespaces_must_be_chosen() {
    let shop = shop();
    let api = deployment("api", "", NO_LIMIT);
    shop.write("m.yaml", api.replace("shop", "staging") + &api)
        .refuses(PLAN, &["staging/api and shop/api", "--namespace"]);
    let patch = documents(&shop.ok(&format!("{PLAN} --namespace shop -o patch")));
    assert_eq!(patch[0]["metadata"]["namespace"], "shop");
}

fn patch_of(shop: &Folder, manifests: &str, flags: &str) -> Vec<Value> {
    documents(&shop.write("m.yaml", manifests).ok(&format!("{PLAN} {flags} -o patch")))
}

fn resources(spec: &Value) -> &Value {
    &spec["template"]["spec"]["containers"][0]["resources"]
}

#[test]
fn a_limit_that_moves_with_its_request_stays_high_enough_to_start() {
    let shop = shop();
    let web = deployment("web", "replicas: 8,", &app_container("limits: {cpu: 1}"));
    shop.write("usage", "service,cpu_ms_per_request\nweb,0.1\napi,5");
    let limit =
        |flags| resources(find(&patch_of(&shop, &web, flags), "web"))["limits"]["cpu"].clone();
    assert_eq!([limit(""), limit("--min-pod-cpu 100m")], ["200m", "100m"]);
}

#[test]
fn a_pod_is_counted_as_the_scheduler_counts_it() {
    let pod = format!(
        "{NO_LIMIT}, runtimeClassName: vm, initContainers: [{{name: setup, resources: {{requests: {{cpu: 900m}}}}}}]"
    );
    let others = "---\n{kind: RuntimeClass, metadata: {name: vm}, overhead: {podFixed: {cpu: 250m}}}\n\
        ---\n{kind: Namespace, metadata: {name: shop, labels: {istio-injection: enabled}}}";
    let plan = shop().write("m.yaml", deployment("web", "replicas: 3,", &pod) + others).json(PLAN);
    // Under 800m, with Istio's 100m beside it, the init container is the larger.
    assert_eq!(plan["services"][0]["cpu"], 0.8);
    assert_eq!([&plan["current_reserved_cpu"], &plan["reserved_cpu"]], [4.05, 2.3]);
}

#[test]
fn absent_replicas_are_set_only_to_grow_and_only_with_no_other_owner() {
    let (shop, api) = (shop(), deployment("api", "", NO_LIMIT));
    assert!(find(&patch_of(&shop, &api, ""), "api")["replicas"].is_null());
    shop.write("usage", "service,cpu_ms_per_request\nweb,2\napi,12");
    assert_eq!(find(&patch_of(&shop, &api, ""), "api")["replicas"], 2);
    let top = String::from_iter((0..6).map(|n| format!("api-6d4cf56db6-x7k2{n} 200m 9Mi\n")));
    shop.write("usage", top);
    assert!(find(&patch_of(&shop, &api, "--usage-rps 100"), "api")["replicas"].is_null());
    let planned = shop.json(&format!("{PLAN} --usage-rps 100"))["services"][0].take();
    assert_eq!([&planned["current_replicas"], &planned["replicas"]], [6, 6]);
}

#[test]
fn the_size_goes_to_the_template_and_the_replicas_to_what_runs_the_pods() {
    let (shop, holder) = (shop(), deployment("api", "replicas: 0,", NO_LIMIT));
    let rollout = |group: &str| {
        format!(
            "{holder}---\n{{apiVersion: {group}/v1alpha1, kind: Rollout, metadata: {{name: api}}, spec: {{replicas: 4, workloadRef: {{kind: Deployment, name: api}}}}}}"
        )
    };
    let patch = patch_of(&shop, &rollout("argoproj.io"), "");
    assert_eq!(texts(&json!(patch), "kind"), ["Deployment", "Rollout"]);
    assert_eq!(patch[0]["spec"]["replicas"], Value::Null);
    assert_eq!(patch[1]["spec"], json!({"replicas": 2}));
    shop.write("m.yaml", rollout("rollouts.kruise.io")).refuses(PLAN, &["api", "runs no pods"]);

    let canary = "---\n{kind: Canary, spec: {targetRef: {kind: Deployment, name: api}}}";
    let flagger = holder.clone() + &deployment("api-primary", "replicas: 4,", NO_LIMIT) + canary;
    let patch = patch_of(&shop, &flagger, "");
    assert!(patch.len() == 1 && find(&patch, "api")["replicas"].is_null());
    assert_eq!(shop.json(PLAN)["services"][0]["replicas"], 4);
}

#[test]
fn versions_of_a_service_count_together_and_none_is_cut() {
    let shop = shop();
    let version =
        |name: &str, replicas: u32| deployment(name, &format!("replicas: {replicas},"), NO_LIMIT);
    let plan = shop.write("m.yaml", version("api-v1", 3) + &version("api-v2", 1)).json(PLAN);
    assert_eq!([&plan["current_total_cpu"], &plan["total_cpu"]], [4.0, 4.0]);
    let patch = patch_of(&shop, &(version("api-blue", 0) + &version("api-green", 5)), "");
    assert!(patch.len() == 1 && find(&patch, "api-green")["replicas"] == 2);
}

#[test]
fn what_another_controller_owns_is_left_to_it() {
    let (shop, web) = (shop(), deployment("web", "replicas: 3,", NO_LIMIT));
    let owned = deployment("api", "", NO_LIMIT)
        .replace("name: api,", "name: api, ownerReferences: [{kind: Revision, controller: true}],");
    let vpa =
        "---\n{kind: VerticalPodAutoscaler, spec: {targetRef: {kind: Deployment, name: web}}}";
    let patch = patch_of(&shop, &(web + &owned + vpa), "");
    assert_eq!((patch.len(), find(&patch, "web")), (1, &json!({"replicas": 2})));
}

#[test]
fn a_quota_with_no_room_for_the_rollout_is_named() {
    let shop = shop();
    let api = deployment("api", "replicas: 2,", &app_container("requests: {cpu: 100m}"));
    let quota = "---\n{kind: ResourceQuota, metadata: {name: team}, spec: {hard: {cpu: 500m}}}";
    let ran = shop.write("m.yaml", api + quota).run(&format!("{PLAN} -o patch"));
    assert_eq!((ran.status, ran.out.as_str()), (3, ""));
    assert!(ran.err.contains("The ResourceQuota team allows 0.5 of requests.cpu"), "{}", ran.err);
}

#[test]
fn an_hpa_at_its_minimum_keeps_a_real_target_and_its_reach() {
    let shop = shop();
    let scaler = hpa("web", 10).replace("minReplicas: 2", "minReplicas: 5");
    shop.write("m.yaml", deployment("web", "", NO_LIMIT) + &scaler);
    let planned = shop.json(&PLAN.replace("--rps 100", "--rps 10"))["services"][0].take();
    assert_eq!(planned["cpu"], 0.5);
    assert_eq!(planned["hpa"], json!({"target": 0.5, "min_replicas": 5, "max_replicas": 20}));
}

#[test]
fn patched_hpas_meet_the_objective_all_the_way_up_to_the_planned_load() {
    let (shop, size) = (shop(), "containers: [{name: app, resources: {limits: {cpu: 1}}}]");
    let of = |name| deployment(name, "", size) + &hpa(name, 40).replace("scaler", name);
    let rows = (0..160).map(|step| format!("{},{}\n", 15 * step, 300 + 3 * step.min(120)));
    let rise = String::from_iter(rows);
    shop.write("m.yaml", of("web") + &of("api")).write("load", format!("time_s,rps\n{rise}"));
    let replay = shop.json("replay traces --usage usage --manifests m.yaml --workload load --slo p95=130ms --against hpa-planned");
    let planned = named(&replay["controllers"], "hpa-planned");
    assert!(number(&planned["attainment"]) >= 0.95, "{replay}");
}

#[test]
#[ignore = "needs kubectl"]
fn kustomize_merges_the_patch_over_an_overlay_and_keeps_the_rest() {
    let shop = shop();
    let build = |folder: &str| -> Ran {
        let mut kubectl = std::process::Command::new("kubectl");
        kubectl.arg("kustomize").arg(shop.path(folder)).output().unwrap().into()
    };
    let overlay = "resources: [../base]\nnamespace: prod\nnamePrefix: prod-";
    shop.write("base/m.yaml", manifests().replace("shop", "default"))
        .write("base/kustomization.yaml", "resources: [m.yaml]")
        .write("YOUR-OVERLAY/kustomization.yaml", overlay);
    let line = format!("{PLAN} --map web=prod-web --map api=prod-api -o patch");
    let patch = shop.write("m.yaml", build("YOUR-OVERLAY").out).ok(&line);
    let advised = Vec::from_iter(patch.lines().filter_map(|it| it.strip_prefix("#   "))).join("\n");
    shop.write("sized/patch.yaml", &patch).write("sized/kustomization.yaml", advised);
    let ran = build("sized");
    assert_eq!(ran.status, 0, "{}", ran.err);
    let (built, patch) = (documents(&ran.out), documents(&patch));
    let server =
        |documents| named(&find(documents, "prod-api")["template"]["spec"]["containers"], "server");
    assert_eq!(server(&built)["resources"]["limits"], server(&patch)["resources"]["limits"]);
    assert_eq!(server(&built)["image"], json!("api"));
    assert_eq!(server(&built)["resources"]["requests"]["memory"], json!("1Gi"));
    assert_eq!(items(&find(&built, "prod-api")["template"]["spec"]["containers"]).len(), 2);
    assert_eq!(find(&built, "prod-scaler")["metrics"], find(&patch, "prod-scaler")["metrics"]);
}

#[test]
fn pods_that_are_too_small_and_may_not_grow_are_named_as_the_cause() {
    let (shop, tiny) = (shop(), "containers: [{name: app, resources: {requests: {cpu: 10m}}}]");
    let ran =
        shop.write("m.yaml", deployment("api", "", tiny)).run(&format!("{PLAN} --keep-pod-size"));
    assert_eq!(ran.status, 3);
    assert!(ran.out.contains("api may have pods of 10m at most"), "{}", ran.out);
    assert!(!ran.out.contains("--class"), "{}", ran.out);
}

#[test]
fn replicas_stay_fit_for_rollouts_and_zones() {
    let shop = shop();
    let replicas = |manifest: String| {
        shop.write("m.yaml", manifest).json(PLAN)["services"][0]["replicas"].take()
    };
    let strategy = "replicas: 8, strategy: {rollingUpdate: {maxUnavailable: 2}},";
    assert_eq!(replicas(deployment("api", strategy, NO_LIMIT)), 4);
    let spread = format!("{NO_LIMIT}, topologySpreadConstraints: [{{minDomains: 3}}]");
    assert_eq!(replicas(deployment("api", "replicas: 8,", &spread)), 3);
    let pinned = deployment("api", "", NO_LIMIT) + &hpa("api", 2);
    assert_eq!(shop.write("m.yaml", pinned).json(PLAN)["services"][0]["hpa"]["max_replicas"], 2);
    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: topology.kubernetes.io/zone}]}}";
    shop.write("m.yaml", deployment("api", "replicas: 3,", &format!("{NO_LIMIT}, {apart}")));
    let ran = shop.run(&PLAN.replace("--rps 100", "--rps 700"));
    assert!(ran.status == 3 && ran.out.contains("may share a zone"), "{}", ran.out);
}
