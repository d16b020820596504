//! `tailfit failures`, on files.

use serde_json::json;

use crate::support::*;

/// Windows of eight steps, in which `memory` rises for those that are killed and `cpu` is noise.
fn rows(numbers: std::ops::Range<u32>) -> Vec<(u32, &'static str, Vec<[f64; 2]>)> {
    let window = |number: u32| {
        let (label, rise) = [("Running", 0.0), ("OOMKilled", 0.0625)][number as usize % 2];
        let cpu = |step: u32| f64::from((number * 7 + step * 3) % 5) - 2.5;
        let memory = |step: u32| 0.25 + f64::from(number % 3) / 16.0 + rise * f64::from(step);
        (number, label, (0..8).map(|step| [cpu(step), memory(step)]).collect())
    };
    numbers.map(window).collect()
}

pub fn table(numbers: std::ops::Range<u32>) -> String {
    let mut text = "id,label,step,container,family,lead_s,cpu,memory\n".to_owned();
    for (id, label, steps) in rows(numbers) {
        let (family, lead) = (id % 3, ["", "30"][id as usize % 2]);
        for (step, [cpu, memory]) in steps.iter().enumerate() {
            text += &format!("w{id},{label},{step},c{id},f{family},{lead},{cpu},{memory}\n");
        }
    }
    text
}

fn ts(numbers: std::ops::Range<u32>) -> String {
    let line = |(_, label, steps): (u32, &str, Vec<[f64; 2]>)| {
        let [cpu, memory] =
            [0, 1].map(|at| Vec::from_iter(steps.iter().map(|it| it[at].to_string())).join(","));
        format!("{cpu}:{memory}:{label}\n")
    };
    let body = String::from_iter(rows(numbers).into_iter().map(line));
    format!("# made up\n@problemName x\n@classLabel true Running OOMKilled\n@data\n{body}")
}

fn trained() -> Folder {
    let folder = Folder::new();
    folder.write("train", table(0..24)).write("test", table(100..120));
    folder.ok("failures train train --method forest --save model");
    folder
}

#[test]
fn a_model_is_trained_evaluated_and_used_to_predict() {
    let folder = trained();
    let result = folder.json("failures eval model test --report page");
    assert_eq!((number(&result["accuracy"]), number(&result["macro_f1"])), (1.0, 1.0));
    let confusion = json!({"labels": ["OOMKilled", "Running"], "counts": [[10, 0], [0, 10]]});
    assert_eq!(result["confusion"], confusion);
    let alarm = ["caught", "false_alarms", "lead_s"].map(|it| number(&result["alarms"][0][it]));
    assert_eq!(alarm, [10.0, 0.0, 30.0]);
    assert!(folder.read_text("page").contains("warned of 10 of 10 containers"));
    let killed = &folder.json("failures predict model test")["predictions"][1];
    assert_eq!(
        [&killed["id"], &killed["label"], &killed["warning"], &killed["drivers"][0]["channel"]],
        ["w101", "OOMKilled", "OOMKilled", "memory"]
    );
    let probability = |label: &str| number(&killed["probabilities"][label]);
    assert_near(&(probability("OOMKilled") + probability("Running")).into(), 1.0, 1e-9);
    assert_eq!(folder.json("failures eval model test --families f0")["windows"], 6);
    assert_eq!(warnings(&result), [""; 0]);
    assert_eq!(
        warnings(&folder.json("failures eval model train --families f0")),
        ["trained-on-these"]
    );
    folder.write("bytes", table(0..4).replace(",0.", ",9000."));
    let in_bytes = folder.json("failures predict model bytes");
    assert_eq!(warnings(&in_bytes), ["values-strange"]);
    folder.write("blind", "id,step,cpu,memory\na,0,1,\na,1,0,\nb,0,1,0.5\n");
    assert_eq!(warnings(&folder.json("failures predict model blind")), ["channels-empty"]);
    let rising = "id,step,cpu,memory\na,0,0.5,0.2\na,1,0.5,0.5\na,2,0.5,0.8\n";
    let [whole, late] = [rising.to_owned(), format!("{rising}a,3,,\na,4,,\n")]
        .map(|it| folder.write("one", it).json("failures predict model one"));
    assert_eq!(whole["predictions"], late["predictions"]);
    assert_eq!(warnings(&folder.json("failures predict model test -n shop")), ["flags-ignored"]);
}

#[test]
fn a_seed_gives_the_same_model_on_any_number_of_threads() {
    let folder = Folder::new();
    folder.write("train", ts(0..12));
    let models = ["1", "3"].map(|threads| {
        let ran =
            folder.run_with_env("failures train train --save model", "RAYON_NUM_THREADS", threads);
        assert_eq!(ran.status, 0, "{}", ran.err);
        folder.read("model")
    });
    assert!(models[0] == models[1]);
    folder.write("test", ts(50..60).replacen(",0.5,", ",?,", 3));
    assert_eq!(folder.json("failures eval model test")["accuracy"], 1.0);
}

#[test]
fn a_table_gives_the_same_however_it_was_saved() {
    let (folder, clean) = (trained(), table(100..104));
    let (header, body) = clean.split_once('\n').unwrap();
    let lines = Vec::from_iter(body.lines());
    let backwards = Vec::from_iter(lines.chunks(8).flat_map(|it| it.iter().rev().copied()));
    let backwards = backwards.join("\r\n");
    let in_seconds = (1..8).fold(clean.clone(), |text, step| {
        text.replace(&format!(",{step},c"), &format!(",{},c", 60 * step))
    });
    let expected = folder.write("other", &clean).json("failures predict model other");
    for text in [
        format!("\u{feff}Export\n\n{}\n{backwards}", header.to_uppercase()),
        clean.replace(',', ";").replace('.', ","),
        clean.replace("Running", "").replace("OOMKilled", ""),
        in_seconds,
    ] {
        let result = folder.write("other", &text).json("failures predict model other");
        assert_eq!(result, expected, "{text}");
    }
}

#[test]
fn data_that_cannot_be_used_is_named() {
    let (folder, clean) = (trained(), table(0..4));
    let refuses = |command: &str, text: String, parts: &[&str]| {
        folder.write("bad", text).refuses(&format!("failures {command}"), parts)
    };
    let (train, eval) = ("train bad --save new", "eval model bad");
    refuses(train, clean.replace("OOMKilled", "Running"), &["bad: has only the class \"Running\""]);
    refuses(train, table(0..0), &["bad", "no rows"]);
    refuses(train, ts(0..0), &["bad", "no rows"]);
    refuses(eval, clean.replace("w1,OOMKilled", "w1,"), &["no label for \"w1\""]);
    let with_gpu = clean.replace("memory", "gpu");
    refuses(eval, with_gpu, &["channels cpu and gpu", "trained on cpu and memory"]);
    refuses(eval, clean.replace("w0,Running,3", "w0,Error,3"), &["line 5, column label"]);
    refuses(eval, clean.replace("w0,Running,3", "w0,Running,2"), &["line 5", "step 2 twice"]);
    refuses(eval, clean.replacen("0.25", "high", 1), &["line 2, column memory"]);
    refuses(train, ts(0..4)[..200].into(), &["line 6", "truncated"]);
    let with_times = "@timeStamps true\n@targetLabel true\n@data\n(2020-01-01 00:00:00,1.5):0.7";
    refuses(train, with_times.into(), &["line 1", "@timeStamps"]);
    let hold_out = "train bad --save new --hold-out f9";
    refuses(hold_out, clean.clone(), &["no family \"f9\"", "f0, f1 and f2"]);
    refuses("eval KEPT/ma-ppo-v1.safetensors bad", clean, &["not a failure model"]);
    assert!(!folder.path("new").exists());
}

#[test]
fn version_1_models_predict_version_1_windows_as_they_did() {
    for (method, expected) in [("forest", 5.5629), ("minirocket", 4.6551), ("eegnet-se", 4.0086)] {
        let result = Folder::new()
            .json(&format!("failures predict KEPT/{method}-v1.safetensors KEPT/sequences-v1.csv"));
        let predictions = items(&result["predictions"]).iter();
        let sum: f64 =
            predictions.map(|it| number(&it["probabilities"]["OOMKilled"]).powi(2)).sum();
        assert_near(&sum.into(), expected, 1e-3);
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn public_sequences_are_classified_well() {
    for (training, test, least) in [
        ("pod-faults-train.csv", "pod-faults-test.csv", 0.8),
        ("uea/JapaneseVowels_TRAIN.ts", "uea/JapaneseVowels_TEST.ts", 0.96),
    ] {
        let folder = Folder::new();
        folder.ok(&format!("failures train DATA/sequences/{training} --save model"));
        let accuracy =
            number(&folder.json(&format!("failures eval model DATA/sequences/{test}"))["accuracy"]);
        assert!(accuracy >= least, "{test}: {accuracy}");
    }
}

#[test]
fn the_shipped_model_needs_only_memory_and_gives_the_time_left_of_a_slow_leak() {
    let row = |step: u32| {
        let leak = 0.4 + f64::from(step.saturating_sub(300)) / 600.0;
        format!("leak,{step},{leak},{leak}\nflat,{step},0.9,0.9\n")
    };
    let folder = Folder::new();
    folder.write(
        "data",
        format!("id,step,memory,memory_rss\n{}", String::from_iter((0..=600).map(row))),
    );
    let result = folder.json("failures predict shipped data --slot 5m");
    assert_eq!(texts(&result["predictions"], "label"), ["OOMKilled", "Running"]);
    assert_near(&result["predictions"][0]["seconds_left"]["expected"], 60.0 * 300.0, 0.3);
}
