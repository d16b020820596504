//! The `functions` commands.

use serde_json::Value;

use crate::support::*;

const REPLAY: &str = "functions replay pool --workload rates";

/// With the table `table`, twenty minutes of `rates`, and the configuration `pool`.
pub fn two_functions() -> Folder {
    let folder = Folder::new();
    folder.write("table", "function,duration_p1_ms,duration_p50_ms,duration_p99_ms\nresize,60,150,400\nnotify,15,40,120\n");
    let row = |minute: u32| format!("{},{},{}\n", 60 * minute, 4 + minute % 7 * 2, 20 - minute / 2);
    folder.write("rates", format!("time_s,resize,Notify\n{}", String::from_iter((0..20).map(row))));
    folder.ok("functions init table --workload rates --save pool");
    folder
}

fn attainment(result: &Value, controller: &str) -> f64 {
    number(&named(&result["controllers"], controller)["attainment"])
}

#[test]
fn init_sizes_the_pool_for_the_peak_and_doubles_the_p99() {
    let folder = two_functions();
    let pool = folder.json("functions init table --workload rates --headroom 2 --save pool");
    assert_eq!(named(&pool["functions"], "resize")["objective_ms"], 800.0);
    assert_eq!(number(&pool["node_cpu"]), (2.0 * number(&pool["peak_cpu"])).ceil());
    assert_eq!(warnings(&folder.json("functions init table --save pool")), ["pool-guessed"]);
}

#[test]
fn the_shipped_policy_needs_no_training_and_every_rival_gets_the_same_requests() {
    let folder = two_functions();
    let line = "functions replay pool --workload rates --against all --rounds 2 --report page";
    let result = folder.json(line);
    let names = texts(&result["controllers"], "name");
    assert_eq!(names, ["ma-ppo", "ppo", "isolated", "ensure", "knative", "queueing"]);
    assert!(attainment(&result, "ma-ppo") > 0.98, "{result}");
    assert!(attainment(&result, "knative") > 0.98, "{result}");
    let requests = |it: &Value| named(&it["functions"], "notify")["requests"].clone();
    let all = items(&result["controllers"]);
    assert!(all.iter().all(|it| requests(it) == requests(&all[0])));
    assert_near(&requests(&all[0]), 15.5 * 1200.0, 0.03);
    assert!(folder.read_text("page").contains("Replay of 20 min for 2 functions"));
    let alone = folder.run_with_env(&format!("{line} --json"), "RAYON_NUM_THREADS", "1");
    assert_eq!(alone.json(), result);
}

#[test]
fn lower_thrift_gives_higher_attainment() {
    let folder = two_functions();
    let replay = "functions replay pool --workload rates --against openwhisk";
    let with_thrift = |it| folder.json(&format!("{replay} --thrift {it}"))["controllers"][0].take();
    let [thrifty, lavish] = ["0.8", "0.002"].map(with_thrift);
    assert!(number(&thrifty["core_hours"]) < number(&lavish["core_hours"]));
    assert!(number(&thrifty["attainment"]) < number(&lavish["attainment"]));
}

#[test]
fn a_trained_policy_is_replayed_under_its_methods_name_and_can_be_trained_further() {
    let folder = two_functions();
    let train = "functions train pool --workload rates";
    for method in ["ppo", "ma-ppo-paper", "ma-ppo"] {
        let first = folder.json(&format!("{train} --method {method} --rounds 1 --save p"));
        let more = folder.json(&format!("{train} --from p --rounds 2 --save p"));
        assert_eq!(number(&more["steps"]), 3.0 * number(&first["steps"]));
        let result = folder.json(&format!("{REPLAY} --policy p --thrift 0.1 --against openwhisk"));
        assert_eq!(texts(&result["controllers"], "name"), [method, "openwhisk"]);
    }
    let other_method = format!("{train} --from shipped --method ppo --save p");
    folder.refuses(&other_method, &["of ma-ppo, and not of ppo"]);
}

#[test]
fn a_large_workload_is_cut_to_its_busiest_stretch() {
    let folder = two_functions();
    folder.write("rates", "time_s,resize,other\n0,1,1\n3000,9,1\n3600,1,1\n30000,1,1\n");
    let result = folder.json(&format!("{REPLAY} --budget 10000 --thrift 0.1 --against openwhisk"));
    assert_eq!(warnings(&result), ["columns-ignored", "functions-idle", "replay-partial"]);
    assert!(items(&result["rps"]).contains(&9.0.into()));
}

#[test]
fn files_that_do_not_match_each_other_are_refused() {
    let folder = two_functions();
    let wrong_kind = format!("{REPLAY} --policy KEPT/graf-v1.safetensors");
    folder.refuses(&wrong_kind, &["graf-v1.safetensors", "not a policy for functions"]);
    folder.refuses(&format!("{REPLAY} --policy table"), &["table", "not a tailfit model"]);
    folder.refuses("functions replay table --workload rates", &["table", "functions init"]);
    let other = "functions replay pool --workload other";
    folder
        .write("other", "time_s,a\n0,1\n60,1\n")
        .refuses(other, &["other", "no column for resize and notify"]);

    let kept = include_str!("../kept/pool-v1.yaml");
    folder.write("pool", kept.replace("resize", "a").replace("notify", "b"));
    let wrong_agents = "functions replay pool --workload other --policy KEPT/ppo-v1.safetensors";
    folder.refuses(wrong_agents, &["no agent for a and b"]);
    for (from, to, said) in [
        ("min_containers: 1,", "min_containers: 20,", "need at least 5125m"),
        ("memory_mib: 200", "memory_mib: 9000", "resize is larger than a node"),
        ("p99: 400", "p99: 100", "function resize: duration_ms is less at p99"),
        ("cold_start_ms", "coldstart", "unknown key coldstart"),
        ("version: 1", "version: 2", "version 2"),
    ] {
        folder.write("pool", kept.replace(from, to)).refuses(REPLAY, &["error: pool", said]);
    }
}

#[test]
fn a_version_1_pool_and_its_policies_still_play() {
    let folder = two_functions();
    for method in ["ma-ppo", "ppo"] {
        let policy =
            format!("--policy KEPT/{method}-v1.safetensors --thrift 0.04 --against openwhisk");
        let result =
            folder.json(&format!("functions replay KEPT/pool-v1.yaml --workload rates {policy}"));
        assert!(attainment(&result, method) > 0.9, "{method}");
        let functions = items(&result["controllers"][0]["functions"]);
        let objectives = Vec::from_iter(functions.iter().map(|it| number(&it["objective_ms"])));
        assert_eq!(objectives, [900.0, 240.0]);
    }
}

fn lambda(file: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(data(&format!("functions/{file}"))).unwrap();
    text.lines().skip(1).map(|line| line.split(',').map(Into::into).collect()).collect()
}

/// Lambda gives a whole core at 1,769 MB, and a share of one below that.
#[test]
#[ignore = "needs ../shared/data"]
fn the_usual_figures_are_those_of_the_lambda_measurements() {
    use tailfit_core::{FunctionConfig, stats};
    let (runs, usual) =
        (lambda("lambda-duration-by-memory.csv"), FunctionConfig::new(String::new(), Vec::new()));
    let fraction = |runs: &[Vec<String>]| {
        let point = |it: &Vec<String>| {
            (1769.0 / it[2].parse::<f64>().unwrap(), it[7].parse::<f64>().unwrap())
        };
        let points: Vec<(f64, f64)> =
            runs.iter().map(point).map(|(slowing, time)| (slowing.max(1.0), time)).collect();
        // By least squares, a run takes `waiting + cpu × slowing`.
        let (slowing, time) =
            (stats::mean(points.iter().map(|it| it.0)), stats::mean(points.iter().map(|it| it.1)));
        let cpu = stats::mean(points.iter().map(|it| (it.0 - slowing) * it.1))
            / stats::mean(points.iter().map(|it| (it.0 - slowing).powi(2)));
        (cpu / (time - cpu * (slowing - 1.0))).min(1.0)
    };
    let fractions = Vec::from_iter(runs.chunk_by(|a, b| a[0] == b[0]).map(fraction));
    assert_eq!(fractions.len(), 6, "{fractions:?}");
    assert!((stats::mean(fractions.clone()) - usual.cpu_fraction).abs() < 0.03, "{fractions:?}");
    let mut starts =
        Vec::from_iter(lambda("lambda-cold-starts.csv").iter().map(|it| it[4].parse().unwrap()));
    assert!((stats::quantile(&mut starts, 0.5).unwrap() + 500.0 - usual.cold_start.0).abs() < 5.0);
}

#[test]
#[ignore = "needs ../shared/data"]
fn twenty_azure_functions_are_served_in_time() {
    let (folder, rates) = (Folder::new(), "--workload DATA/functions/azure-invocations.csv");
    folder.ok(&format!("functions init DATA/functions/azure-functions.csv {rates} --save pool"));
    let result =
        folder.json(&format!("functions replay pool {rates} --thrift 0.04 --against openwhisk"));
    let cost = |at: usize| number(&result["controllers"][at]["core_hours"]);
    assert!(attainment(&result, "ma-ppo") > 0.99);
    assert!(cost(0) < cost(1));
    assert!(warnings(&result).is_empty());
}

#[test]
fn a_policy_that_does_worse_on_the_held_out_hours_replaces_no_other() {
    let folder = two_functions();
    let train = "functions train pool --workload rates --rounds 1";
    assert_eq!(warnings(&folder.json(&format!("{train} --save new"))), ["shipped-better"]);
    folder.ok(&format!("{train} --from shipped --save good"));
    let (before, result) = (folder.read("good"), folder.json(&format!("{train} --save good")));
    assert_eq!(
        (&result["replaced"], warnings(&result)),
        (&false.into(), vec!["training-discarded"])
    );
    assert_eq!(texts(&result["held_out"], "policy"), ["trained", "good"]);
    assert!(folder.read("good") == before);
}

#[test]
fn priority_and_runtime_pass_from_the_table_to_the_replay_of_a_short_pool() {
    let folder = Folder::new();
    let table = "function,duration_p50_ms,duration_p99_ms,cpu_fraction,priority,runtime,concurrency\nbig,100,300,1,1,Python3.12,4\nsmall,100,300,1,-1,,\n";
    folder.write("table", table).write("rates", "time_s,big,small\n0,35,30\n600,35,30\n");
    folder.ok("functions init table --workload rates --headroom 0.8 --save pool");
    assert!(folder.read_text("pool").contains("priority: 1, runtime: python, concurrency: 4"));
    let result = folder.json(&format!("{REPLAY} --thrift 0.04 --against openwhisk"));
    let in_time = |name| number(&named(&result["controllers"][0]["functions"], name)["attainment"]);
    assert!(in_time("big") > 0.9 && in_time("small") < 0.5, "{result}");
    for (from, to, said) in
        [("Python3.12", "cobol", "must be one of python"), (",4\n", ",0.5\n", "whole number")]
    {
        folder
            .write("bad", table.replace(from, to))
            .refuses("functions init bad --save new", &["line 2", said]);
    }
}
