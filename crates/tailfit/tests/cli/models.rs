//! `sample`, `model train` and `model eval`.

use crate::support::*;

const SAMPLE: &str = "sample traces --usage usage --slo p90=150ms --rps 100";
const TRAIN: &str = "model train train.csv --traces traces --usage usage";

#[test]
fn each_method_trains_on_twin_samples_and_can_plan() {
    let shop = shop();
    let sampled = shop.json(&format!("{SAMPLE} --count 200 --save train.csv"));
    let bounds = named(&sampled["bounds"], "api");
    assert!(number(&bounds["lower_cpu"]) > 0.005 * number(&sampled["rps"][0]));
    assert!(number(&bounds["upper_cpu"]) > 1.5 * number(&bounds["lower_cpu"]));
    shop.ok(&format!("{SAMPLE} --count 100 --save test.csv --seed 1"));

    let untrained = {
        shop.ok(&format!("{TRAIN} --method graf --steps 1 --save constant"));
        number(&shop.json("model eval constant test.csv")["mean_log_error"])
    };
    // From so few samples, only ours is sure to beat a constant. The benchmarks compare the rest.
    for (method, most_error) in [("queueing-gnn", 0.5), ("graf", 1.2), ("graf-no-mpnn", 1.2)] {
        let trained = shop.json(&format!("{TRAIN} --method {method} --steps 1500 --save m"));
        assert_eq!(trained["percentile"], 90.0);
        let scores = shop.json("model eval m test.csv");
        let error = number(&scores["mean_log_error"]);
        assert!(error < most_error * untrained, "{method}: {error} against {untrained}");
        assert!(number(&scores["bound_coverage"]) >= 0.85, "{method}");
        assert_eq!(items(&scores["predictions_ms"]).len(), 100);
        let plan = shop.json("plan traces --usage usage --slo p90=150ms --rps 100 --model m");
        assert!(number(&plan["objectives"][0]["verified_ms"]) <= 150.0, "{plan}");
        assert!(number(&plan["total_cpu"]) < 2.1, "{plan}");
    }
    shop.refuses(&format!("{TRAIN} --percentile p99 --save m"), &["measures p90"]);
}

#[test]
fn fine_tuning_learns_that_the_real_application_costs_more() {
    let shop = shop();
    shop.write("real", "service,cpu_ms_per_request\nweb,2\napi,6\n");
    let sample = "sample traces --usage real --slo p95=150ms --rps 100";
    shop.ok(&format!("{sample} --count 40 --save train.csv"));
    shop.ok(&format!("{sample} --count 40 --save test.csv --seed 1"));
    shop.ok(&format!("{TRAIN} --from KEPT/queueing-gnn-v1.safetensors --save tuned"));
    let error = |model: &str| number(&shop.json(&format!("model eval {model} test.csv"))["mape"]);
    assert!(error("KEPT/queueing-gnn-v1.safetensors") > 0.15, "{}", error("tuned"));
    assert!(error("tuned") < 0.1, "{}", error("tuned"));
}

#[test]
fn fine_tuning_that_does_no_better_on_other_runs_keeps_the_weights() {
    let shop = shop();
    let sample = "sample traces --usage usage --slo p95=150ms --rps 100";
    shop.ok(&format!("{sample} --count 30 --save twin.csv"));
    // Three campaigns on a machine that drifts: what any two teach is wrong for the third.
    let table = shop.read_text("twin.csv");
    let (header, rows) = table.split_once('\n').unwrap();
    let column = header.split(',').position(|it| it == "latency_ms").unwrap();
    let drifted = |(index, row): (usize, &str)| {
        let mut cells = Vec::from_iter(row.split(',').map(str::to_owned));
        cells[column] =
            (cells[column].parse::<f64>().unwrap() * [0.5, 1.0, 2.0][index % 3]).to_string();
        format!("{},{}\n", cells.join(","), index % 3)
    };
    shop.write(
        "train.csv",
        format!("{header},run\n{}", String::from_iter(rows.lines().enumerate().map(drifted))),
    );
    let start = "KEPT/queueing-gnn-v1.safetensors";
    let trained = shop.json(&format!("{TRAIN} --from {start} --save tuned"));
    assert!(warnings(&trained).contains(&"fine-tuning-discarded"), "{trained}");
    assert!(number(&trained["margin"]) > 1.8, "{trained}");
}
