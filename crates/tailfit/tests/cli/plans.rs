//! `plan`, `simulate` and `demo`.

use serde_json::{Value, json};

use crate::support::*;

const PLAN: &str = "plan traces --usage usage --model KEPT/queueing-gnn-v1.safetensors";

fn without_timing(mut plan: Value) -> Value {
    assert!(number(&plan["solve_ms"].take()) > 0.0);
    plan
}

#[test]
fn from_traces_alone_the_page_says_what_is_guessed_and_claims_no_saving() {
    let shop = shop();
    let table = shop.ok("plan traces --slo p95=200ms --rps 10 --report page");
    let page = shop.read_text("page");
    assert!(table.contains("No saving is claimed") && !page.contains("Money saved"), "{table}");
    assert_eq!(page.matches(r#"<p class="caution">"#).count(), 3);
}

#[test]
fn the_objective_that_a_refusal_suggests_can_be_met() {
    let shop = shop();
    let plan =
        |limit: &str| shop.run(&format!("plan traces --usage usage --rps 10 --slo p95={limit}"));
    let refusal = plan("20ms").out;
    let suggested = refusal.split_once("try ").unwrap().1.split('.').next().unwrap();
    assert_eq!(plan(suggested).status, 0, "{suggested}");
}

#[test]
fn the_demo_agrees_with_its_metrics_and_its_files_give_the_same_plan() {
    let folder = Folder::new();
    let mut demo = folder.json("demo --save news");
    let replay = demo.as_object_mut().unwrap().remove("replay").unwrap();
    let scan = demo.as_object_mut().unwrap().remove("scan").unwrap();
    let mut again = folder.json("scan --history news/history.csv --manifests news/cluster.yaml");
    again.as_object_mut().unwrap().remove("warnings");
    assert_eq!(scan, again);
    let [ours, usual] = ["tailfit", "hpa"].map(|name| named(&replay["controllers"], name));
    assert!(number(&ours["core_hours"]) < 0.7 * number(&usual["core_hours"]));
    assert!(number(&ours["attainment"]) > 0.96);
    let best = format!("under the best rival, {}", replay["best_rival"].as_str().unwrap());
    assert!(folder.read_text("tailfit-demo.html").contains(&best));
    assert_eq!([&demo["accuracy"]["agrees"], &demo["accuracy"]["confirms"]], [true, true]);
    assert!(number(&demo["total_cpu"]) < 0.8 * number(&demo["current_total_cpu"]));
    let objective = &demo["objectives"][0];
    assert_near(&objective["predicted_ms"], number(&objective["verified_ms"]), 0.12);

    let ran = folder.run("plan news/traces.jsonl --usage news/usage.csv --traffic news/traffic.json --manifests news/manifests.yaml --rps 30 --slo p95=200ms --json");
    assert!(!ran.err.contains("Training"), "the model should come from the cache");
    assert_eq!(without_timing(ran.json()), without_timing(demo));
    folder.write("news/usage.csv", "mine").refuses("demo --save news", &["usage.csv", "exists"]);
}

#[test]
fn a_plan_meets_its_objective_and_less_cpu_does_not() {
    let shop = shop();
    let mut plan = shop.json(&format!("{PLAN} --slo p95=150ms --rps 100"));
    let services = items(&plan["services"]).iter();
    let total: f64 = services.map(|it| number(&it["replicas"]) * number(&it["cpu"])).sum();
    assert_near(&plan["total_cpu"], total, 1e-9);
    assert_eq!((&plan["feasible"], &plan["current_total_cpu"]), (&json!(true), &json!(3.0)));
    let api = named(&plan["services"], "api");
    assert_near(&api["utilization"], 0.5 / number(&api["cpu"]), 1e-9);
    assert_eq!(named(&plan["services"], "db")["reason_code"], "unmeasured");

    let p95 = |plan: &Value| {
        let simulated = shop
            .write("plan", plan.to_string())
            .json("simulate traces --usage usage --allocation plan --rps 100 --seed 9");
        number(&simulated["latency_ms"]["p95"])
    };
    assert!(p95(&plan) < 150.0);
    for service in plan["services"].as_array_mut().unwrap() {
        service["cpu"] = json!(number(&service["cpu"]) * 0.9);
    }
    assert!(p95(&plan) > 150.0);
}

#[test]
fn a_seed_gives_the_same_plan_on_any_number_of_threads_and_with_a_damaged_cache() {
    let shop = shop();
    let line = "plan traces --usage usage --slo p50=40ms --rps 30 --json";
    let plan =
        |threads| without_timing(shop.run_with_env(line, "RAYON_NUM_THREADS", threads).json());
    let first = plan("1");
    let cached = std::fs::read_dir(shop.path("cache")).unwrap().next().unwrap().unwrap().path();
    let model = std::fs::read(&cached).unwrap();
    std::fs::write(&cached, &model[..model.len() / 2]).unwrap();
    assert_eq!(plan("3"), first);
    assert_eq!(std::fs::read(&cached).unwrap(), model);
}

#[test]
fn an_objective_for_one_api_is_held_too() {
    let shop = shop();
    let loose = shop.json(&format!("{PLAN} --slo p50=200ms --rps 50"));
    let both = shop.json(&format!("{PLAN} --slo p50=200ms --slo POST~/buy:p95=110ms --rps 50"));
    let buy = |plan: &Value| number(&named(&plan["apis"], "web POST /buy")["latency_ms"]["p95"]);
    assert!(buy(&loose) > 110.0 && buy(&both) <= 110.0);
    assert_eq!(both["objectives"][0]["api"], Value::Null);
    assert_eq!(both["objectives"][1]["api"], json!("POST /buy"));
}

#[test]
fn an_objective_just_above_the_least_latency_does_not_take_ample_cpu() {
    // With ample CPU, p95 is 80 ms, and the limits would allow 25 cores.
    let plan = shop().json(&format!("{PLAN} --slo p95=88ms --rps 100"));
    assert!(number(&plan["total_cpu"]) < 5.0, "{plan}");
}

#[test]
fn waiting_that_cpu_cannot_shorten_exits_3_and_names_the_cause() {
    let shop = shop();
    let ran = shop.run("plan traces --usage usage --slo p95=50ms --json");
    let result = ran.json();
    assert_eq!(ran.status, 3);
    assert_eq!(result["feasible"], json!(false));
    assert_eq!(result["limited_by"], json!(["db", "api"]));
    assert_near(&result["least_latency_ms"], 80.0, 0.03);
    assert_near(&result["rps"], 10.0, 0.01);
    assert!(warnings(&result).contains(&"sampling-unknown"));
    shop.write("plan", &ran.out)
        .refuses("simulate traces --allocation plan", &["could not be met"]);
}

#[test]
fn without_usage_the_plan_opens_with_that_assumption() {
    let text =
        shop().ok("plan traces --model KEPT/queueing-gnn-v1.safetensors --slo p95=200ms --rps 20");
    assert!(text.starts_with("No CPU usage was given"), "{text}");
}

#[test]
fn pod_sizes_stay_within_what_is_allowed() {
    let shop = shop();
    let api = |flags: &str| {
        let plan = shop.json(&format!("{PLAN} --slo p95=150ms --rps 400 {flags}"));
        let api = named(&plan["services"], "api");
        (number(&api["replicas"]), number(&api["cpu"]))
    };
    let (replicas, cpu) = api("");
    assert!(replicas == 3.0 && cpu <= 1.0);
    assert_eq!(api("--keep-pod-size --pod-cpu 750m").1, 0.75);
    shop.write("usage", "service,cpu_ms_per_request,max_pod_cpu\nweb,2,\napi,5,4\n");
    let (replicas, cpu) = api("");
    assert!(replicas == 1.0 && cpu > 2.0);
}

#[test]
fn load_that_the_traces_do_not_explain_stays_reserved() {
    let shop = shop();
    shop.write("usage", "service,cpu_cores,rps\nweb,0.08,40\napi,0.6,120\n");
    let plan = shop.json(&format!("{PLAN} --slo p95=150ms"));
    assert_near(&plan["rps"], 40.0, 1e-9);
    assert_near(&named(&plan["services"], "api")["rps"], 120.0, 1e-9);
    assert!(number(&named(&plan["services"], "api")["cpu"]) > 0.6);
}

#[test]
fn manifests_are_simulated_with_their_limits() {
    let shop = shop();
    let simulate = |limit: &str| {
        let resources =
            app_container(&format!("requests: {{cpu: 100m}}, limits: {{cpu: {limit}}}"));
        shop.write("m", deployment("api", "", &resources))
            .json("simulate traces --usage usage --allocation m --rps 100")
    };
    assert_eq!(simulate("1")["dropped_share"], 0.0);
    assert_near(&simulate("250m")["dropped_share"], 0.5, 0.05);
}

#[test]
fn a_margin_adds_cpu_but_use_is_reported_as_measured() {
    let shop = shop();
    let [plain, padded] = ["", "--cpu-margin 0.5"]
        .map(|flag| shop.json(&format!("{PLAN} --rps 100 --slo p95=150ms {flag}")));
    let (before, api) = (named(&plain["services"], "api"), named(&padded["services"], "api"));
    assert_near(&api["utilization"], number(&before["utilization"]) / 1.5, 0.15);
    assert_near(&api["utilization"], 0.5 / (number(&api["cpu"]) * number(&api["replicas"])), 1e-6);
    assert_eq!(padded["objectives"][0]["current_ms"], plain["objectives"][0]["current_ms"]);
}

#[test]
fn a_kernels_overrun_shortens_the_tail_of_small_pods() {
    let shop = shop();
    shop.write("small", r#"{"services": [{"name": "api", "replicas": 10, "cpu": 0.05}]}"#);
    let line = "simulate traces --usage usage --allocation small --rps 10";
    let tail = |flag| number(&shop.json(&format!("{line} {flag}"))["latency_ms"]["p95"]);
    assert!(tail("--kernel-hz 100") < tail("--kernel-hz 1000"));
    assert!(tail("--kernel-hz 1000") < tail(""));
}

#[test]
fn only_a_model_of_live_samples_overrules_the_twin() {
    let shop = shop();
    shop.ok("sample traces --usage usage --rps 100 --slo p95=250ms --count 60 --save twin");
    let text = shop.read_text("twin");
    let (header, rows) = text.split_once('\n').unwrap();
    let cores = ["twin", "live"].map(|source| {
        let slower = |row: &str| {
            let (latency, rest) = row.split_once(',').unwrap();
            format!("{},{rest},{source}\n", latency.parse::<f64>().unwrap() * 2.5)
        };
        let rows = rows.lines().map(slower).collect::<String>();
        shop.write("slow", format!("{header},source\n{rows}"));
        shop.ok("model train slow --traces traces --usage usage --save model");
        let plan = shop.json("plan traces --usage usage --rps 100 --slo p95=250ms --model model");
        assert_eq!(warnings(&plan).contains(&"model-disagrees"), source == "twin", "{plan}");
        number(&named(&plan["services"], "api")["cpu"])
    });
    assert!(cores[1] > 1.05 * cores[0], "{cores:?}");
}
