//! Manifests in, patches out.

use serde_json::{Value, json};

use crate::support::*;

const PLAN: &str = "plan traces --usage usage --model KEPT/queueing-gnn-v1.safetensors --slo p95=150ms --rps 100 --manifests m.yaml";

const WITH_SIDECARS: &str = "containers: [{name: istio-proxy}, \
    {name: server, image: api, resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: 750m}}}], \
    initContainers: [{name: setup}, {name: logs, restartPolicy: Always, resources: {requests: {cpu: 100m}}}]";
const NO_LIMIT: &str = "containers: [{name: app, resources: {requests: {cpu: 1}}}]";

fn hpa(target: &str, most: u32) -> String {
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

fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(yaml).unwrap()
}

fn find<'a>(documents: &'a [Value], name: &str) -> &'a Value {
    &documents.iter().find(|document| document["metadata"]["name"] == name).unwrap()["spec"]
}

fn millicores(cores: f64) -> String {
    format!("{}m", (cores * 1000.0).round())
}

#[test]
fn a_patch_keeps_ratios_and_leaves_replicas_to_the_hpa() {
    let shop = shop();
    let plan = shop.write("m.yaml", manifests()).json(PLAN);
    assert_eq!(texts(&plan["services"], "name"), ["api", "web"]);
    assert_eq!(plan["current_total_cpu"], 4.0);
    // Whole pods: 2 × (0.5 + 0.1 cores and 1 GiB) and 3 × 1 core.
    assert_near(&plan["current_monthly_cost"], 730.0 * (4.2 * 0.032 + 2.0 * 0.004), 1e-9);
    assert!(
        ["service-unmatched", "sidecar-without-request"]
            .iter()
            .all(|code| warnings(&plan).contains(code))
    );

    let patch = documents(&shop.ok(&format!("{PLAN} -o patch")));
    assert!(patch.iter().all(|document| document["metadata"]["namespace"] == "shop"));
    let (api, web) = (named(&plan["services"], "api"), named(&plan["services"], "web"));
    let container = |name: &str, resources: Value| json!({"spec": {"containers": [{"name": name, "resources": resources}]}});
    let (api_cpu, web_cpu) = (number(&api["cpu"]), number(&web["cpu"]));
    let unlimited = json!({"requests": {"cpu": millicores(web_cpu)}});
    assert_eq!(
        *find(&patch, "web"),
        json!({"replicas": 2, "template": container("app", unlimited)})
    );
    let limited = json!({"requests": {"cpu": millicores(api_cpu)}, "limits": {"cpu": millicores(1.5 * api_cpu)}});
    assert_eq!(*find(&patch, "api"), json!({"template": container("server", limited)}));

    let scaler = find(&patch, "scaler");
    let cpu = &scaler["metrics"][0]["containerResource"];
    let target = number(&cpu["target"]["averageUtilization"]) / 100.0;
    assert_eq!((0.5 / (api_cpu * target)).ceil(), number(&api["replicas"]));
    assert_eq!(
        (&cpu["container"], &scaler["metrics"][1]["resource"]["name"]),
        (&json!("server"), &json!("memory"))
    );
    assert_eq!((&scaler["minReplicas"], &scaler["maxReplicas"]), (&json!(2), &json!(9)));
}

#[test]
fn a_patch_never_changes_the_qos_class() {
    let shop = shop();
    let guaranteed = "containers: [{name: app, resources: {limits: {cpu: 500m, memory: 1Gi}}}]";
    shop.write(
        "m.yaml",
        deployment("web", "", "containers: [{name: app}]") + &deployment("api", "", guaranteed),
    );
    let ran = shop.run(&format!("{PLAN} -o patch"));
    let patch = documents(&ran.out);
    assert_eq!(*find(&patch, "web"), json!({"replicas": 1}));
    assert!(ran.err.contains("needs a rollout"));
    let resources = &find(&patch, "api")["template"]["spec"]["containers"][0]["resources"];
    assert!(
        resources["requests"]["cpu"].is_string() && resources["requests"] == resources["limits"]
    );
}

#[test]
fn kubectl_json_and_other_names_give_the_same_plan() {
    let shop = shop();
    let expected = shop.write("m.yaml", manifests()).json(PLAN)["services"].take();
    let list = json!({"kind": "List", "items": documents(&manifests())})
        .to_string()
        .replace("\"web\"", "\"site\"");
    assert_eq!(texts(&shop.write("m.yaml", list).json(PLAN)["services"], "name"), ["api"]);
    assert_eq!(shop.json(&format!("{PLAN} --map web=shop/site"))["services"], expected);
    shop.refuses(&format!("{PLAN} --map web=api"), &["api and web match one workload"]);
}

#[test]
fn an_hpas_maximum_holds_and_no_patch_is_printed_for_a_miss() {
    let shop = shop();
    shop.write("m.yaml", deployment("api", "", NO_LIMIT) + &hpa("api", 2));
    let ran = shop.run(&format!("{} -o patch", PLAN.replace("--rps 100", "--rps 500")));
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
    let whole_pod = number(&plan["services"][0]["cpu"]) + 0.1;
    assert_eq!(
        find(&patch, "scaler")["targetCPUUtilizationPercentage"],
        (100.0 * 0.25 / whole_pod).ceil() as u64
    );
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
    assert_eq!(
        find(&documents(&ran.out), "api")["template"]["spec"]["containers"][0]["name"],
        "php"
    );
    assert!(
        ran.out.contains("Guessed to use") && ran.err.contains("No CPU usage was given for api")
    );
    assert!(ran.err.contains("default-container"));
}

#[test]
fn a_name_in_two_namespaces_must_be_chosen() {
    let shop = shop();
    let api = deployment("api", "", NO_LIMIT);
    shop.write("m.yaml", api.replace("shop", "staging") + &api)
        .refuses(PLAN, &["staging/api and shop/api", "--namespace"]);
    assert_eq!(
        documents(&shop.ok(&format!("{PLAN} --namespace shop -o patch")))[0]["metadata"]["namespace"],
        "shop"
    );
}

#[test]
#[ignore = "needs kubectl"]
fn kustomize_merges_the_patch_and_keeps_the_rest() {
    let shop = shop();
    let patch = shop.write("m.yaml", manifests()).ok(&format!("{PLAN} -o patch"));
    shop.write("patch.yaml", &patch)
        .write("kustomization.yaml", "resources: [m.yaml]\npatches: [{path: patch.yaml}]");
    let ran: Ran = std::process::Command::new("kubectl")
        .arg("kustomize")
        .arg(shop.path(""))
        .output()
        .unwrap()
        .into();
    assert_eq!(ran.status, 0, "{}", ran.err);
    let (built, patch) = (documents(&ran.out), documents(&patch));
    let server =
        |documents| named(&find(documents, "api")["template"]["spec"]["containers"], "server");
    assert_eq!(server(&built)["resources"]["limits"], server(&patch)["resources"]["limits"]);
    assert_eq!(
        (&server(&built)["image"], &server(&built)["resources"]["requests"]["memory"]),
        (&json!("api"), &json!("1Gi"))
    );
    assert_eq!(items(&find(&built, "api")["template"]["spec"]["containers"]).len(), 2);
    assert_eq!(find(&built, "scaler")["metrics"], find(&patch, "scaler")["metrics"]);
}
