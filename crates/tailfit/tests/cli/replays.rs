//! `replay`, its workload file, and the report.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

const REPLAY: &str = "replay traces --usage usage --slo p95=200ms --workload";

/// Eight minutes, in which load doubles after three.
fn step() -> String {
    let rows: String = (0..8)
        .map(|minute| format!("{},{}\n", 60 * minute, if minute < 3 { 40 } else { 80 }))
        .collect();
    format!("time_s,rps\n{rows}")
}

#[test]
fn a_fast_scrape_meets_a_step_sooner() {
    let folder = shop();
    folder.write("load", "time_s,rps\n0,60\n180,180\n360,180\n");
    let settle_s = |flag: &str| {
        let result = folder.json(&format!("{REPLAY} load --guaranteed {flag}"));
        number(&named(&result["controllers"], "tailfit")["settle_s"])
    };
    assert!(settle_s("--fast-scrape 1s") < settle_s(""));
    for interval in ["0", "1.5", "15"] {
        assert_eq!(folder.run(&format!("{REPLAY} load --fast-scrape {interval}")).status, 2);
    }
}

#[test]
fn a_replay_compares_controllers_however_its_workload_was_saved() {
    let folder = shop();
    let result =
        folder.write("load", step()).json(&format!("{REPLAY} load --against hpa,hpa-tuned,hpa"));
    assert_eq!(texts(&result["controllers"], "name"), ["tailfit", "hpa", "hpa-tuned"]);
    let (ours, usual) =
        (named(&result["controllers"], "tailfit"), named(&result["controllers"], "hpa"));
    // Three services, each in one pod of one core.
    assert_near(&usual["core_hours"], 3.0 * 8.0 / 60.0, 1e-9);
    assert_eq!(usual["attainment"], json!(1.0));
    assert_eq!(usual["changes"], json!(0));
    assert_eq!(usual["settle_s"], json!(0.0));
    assert!(number(&ours["core_hours"]) < 0.8 * number(&usual["core_hours"]));
    assert!(number(&ours["settle_s"]) < 45.0);
    assert!(texts(&result["decisions"], "reason_code").contains(&"surge"));
    assert!(items(&named(&result["controllers"], "hpa-tuned")["sweep"]).len() > 1);

    let cheapest =
        ["hpa", "hpa-tuned"].map(|it| number(&named(&result["controllers"], it)["core_hours"]));
    assert_eq!(result["best_rival"], if cheapest[1] < cheapest[0] { "hpa-tuned" } else { "hpa" });

    let saved = |rows: &dyn Fn(u64, u32) -> String, header: &str| {
        let rows: String =
            (0..8).rev().map(|minute| rows(minute, if minute < 3 { 40 } else { 80 })).collect();
        folder
            .write("other", format!("{header}\r\n{rows}"))
            .json(&format!("{REPLAY} other --peak-rps 80"))
    };
    let others: [Value; 3] = [
        saved(
            &|minute, rate| format!("2025-03-01 09:0{minute}:00;{rate},0\r\n"),
            "\u{feff}Time;sum(rate(calls[1m]))",
        ),
        saved(
            &|minute, rate| format!("{},{}\r\n", 1_740_821_400_000 + 60_000 * minute, rate * 8),
            "timestamp,rps",
        ),
        saved(
            &|minute, rate| {
                let rate = if minute == 5 { "NaN".into() } else { rate.to_string() };
                format!("2025-03-01T09:0{minute}:00+01:00,{rate}\r\n")
            },
            "time,rps",
        ),
    ];
    others.iter().for_each(|other| assert_eq!(&other["controllers"][0], ours));
    assert_eq!(warnings(&others[2]).iter().filter(|code| **code == "workload-gaps").count(), 1);
    let one_thread =
        folder.run_with_env(&format!("{REPLAY} load --json"), "RAYON_NUM_THREADS", "1");
    assert_eq!(&one_thread.json()["controllers"][0], ours);

    let replay =
        |name: &str, rows: &str| folder.write(name, rows).json(&format!("{REPLAY} {name}"));
    let by_api = replay("apis", "time_s,/buy\n0,40\n240,80\n");
    assert!(warnings(&by_api).contains(&"api-without-load"));
    let misspelt = replay("typo", "time_s,/byu\n0,40\n240,80\n");
    let noted = replay("noted", "time_s,rps,note\n0,40,checked\n240,80,\n");
    assert!(warnings(&noted).contains(&"columns-ignored"));
    assert!(warnings(&misspelt).contains(&"column-assumed"));
    assert!(number(&by_api["controllers"][1]["timeline"]["latency_ms"][8]) > 75.0);

    let days: String =
        (0..3 * 24).map(|hour| format!("{},{}\n", 3600 * hour, 40 + hour % 24 * 40 / 23)).collect();
    folder.write("days", format!("time_s,rps\n{days}"));
    let long = folder.json(&format!("{REPLAY} days --budget 1e6"));
    assert!(warnings(&long).contains(&"replay-partial") && items(&long["windows"]).len() > 7);
    assert_near(&long["controllers"][1]["core_hours"], 3.0 * 72.0, 1e-9);
}

#[test]
fn a_bad_workload_is_named_with_its_place() {
    let folder = shop();
    for (content, parts) in [
        ("minute,rps\n0,1\n", &["load", "time_s"][..]),
        ("time_s,rps\n0,10\n60,lots\n", &["load, line 3, column rps", "\"lots\""]),
        ("time_s,rps\n0,10\n60,-1\n", &["line 3"]),
        ("time_s,rps\n0,10\n0,20\n", &["line 3", "time of another row"]),
        ("time,rps\n31/02/2025 10:00,10\n", &["line 2, column time", "2025-03-01T09:30:00Z"]),
        ("time_s,rps\n0,10\n", &["one row"]),
        ("time_s,rps\n0,10\n1,10\n", &["lasts 2000 ms"]),
        ("time_s,rps\n0,\n60,NaN\n", &["column rps", "no rates"]),
        ("time_s,rps\n0,0\n60,0\n", &["every rate is zero"]),
        ("time_s,rps\n0,9000000\n60,1\n", &["--peak-rps"]),
        ("time_s,/buy,/sell\n0,1,1\n60,1,1\n", &["load", "no API matches \"/sell\""]),
    ] {
        folder.write("load", content).refuses(&format!("{REPLAY} load"), parts);
    }
    folder.write("load", step());
    folder.refuses(&format!("{REPLAY} load --only shop"), &["--only", "api, db and web"]);
    folder.refuses(&format!("{REPLAY} load --report load"), &["would be lost"]);
    for flags in ["--against keda", "--scenario flood", "--peak-rps 0"] {
        assert_eq!(folder.run(&format!("{REPLAY} load {flags}")).status, 2);
    }
    let hopeless =
        folder.run("replay traces --slo p95=5ms --workload load --json --report page.html");
    assert_eq!((hopeless.status, hopeless.out.contains("least_latency_ms")), (3, true));
    assert!(folder.read_text("page.html").contains("cannot be met"));
}

/// The page as Chromium has it, once any script in it has run.
pub fn in_chromium(folder: &Folder, page: &str) -> String {
    let mut chromium = Command::new(std::env::var("CHROMIUM").unwrap_or("chromium".into()));
    chromium.args(["--headless", "--disable-gpu", "--no-first-run"]);
    chromium.arg("--disable-background-networking");
    chromium.args(["--disable-component-update", "--disable-sync", "--disable-quic", "--dump-dom"]);
    // As root it will not start otherwise.
    let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
    chromium.args(is_root.then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", folder.path("profile").display()));
    String::from_utf8(chromium.arg(folder.path(page)).output().unwrap().stdout).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_every_part_of_the_report_and_names_stay_text() {
    let folder = shop();
    let traces = folder.read_text("traces").replace("\"db\"", "\"</svg><img src=x>\"");
    folder.write("traces", traces).write("load", step());
    folder.ok(&format!("{REPLAY} load --against hpa-tuned --report replay.html"));
    let plan = "plan traces --usage usage --slo p95=200ms --rps 60";
    let large = "containers: [{name: app, resources: {requests: {cpu: 4}}}]";
    folder.write("m", deployment("api", "", large));
    folder.ok(&format!("{plan} --manifests m --report plan.html"));
    let assumed = folder.json(&format!("{plan} --report assumed.html"));
    assert_eq!(assumed["current_is_assumed"], true);
    let replay =
        ["Cores saved", "Over time", "How each rival was tuned", "before and after", "Load surged"];
    for (page, charts, parts) in [
        ("replay.html", 6, &replay[..]),
        ("plan.html", 2, &["Money saved", "What latency costs", "Why it has no less"]),
        ("assumed.html", 2, &["no saving is claimed", "are not yours"]),
    ] {
        let shown = in_chromium(&folder, page);
        assert_eq!(shown.matches("<svg ").count(), charts);
        for part in
            parts.iter().chain(&["The call graph", "Assumptions", "&lt;/svg&gt;&lt;img src=x&gt;"])
        {
            assert!(shown.contains(part), "{page} lacks {part}");
        }
        for absent in ["<img", "<script", "http:", "https:", "NaN"] {
            assert!(!shown.contains(absent), "{page} has {absent}");
        }
    }
}

#[test]
fn shards_merge_into_the_result_of_one_process() {
    let folder = shop();
    // The last rate overloads the HPA's pods, so that some latencies are infinite.
    let load = "time_s,rps\n0,20\n1200,30\n2400,25\n3600,20\n4500,400\n4560,20\n4800,20\n4860,20\n";
    folder.write("load", load);
    let replay = format!("{REPLAY} load --windows 3");
    (0..4)
        .for_each(|index| drop(folder.ok(&format!("{replay} --shard {index}/4 --save s{index}"))));
    let whole = folder.json(&format!("{replay} --report whole.html"));
    assert_eq!(items(&whole["windows"]).len(), 3);
    assert_eq!(folder.json(&format!("{replay} --report merged.html --merge s3 s0 s2 s1")), whole);
    assert!(folder.read("merged.html") == folder.read("whole.html"));

    let first = folder.read_text("s0");
    folder.write("cut", &first[..first.len() / 2]).write("later", first.replacen(":1,", ":2,", 1));
    for (flags, parts) in [
        ("--merge s0 s2 s0", ["--shard", "1/4 and 3/4"]),
        ("--seed 1 --merge s0 s1 s2 s3", ["s0", "another replay"]),
        ("--merge s1 cut", ["cut", "damaged"]),
        ("--merge later", ["later", "version 2"]),
    ] {
        folder.run(&format!("{replay} {flags}")).assert_failed(&parts);
    }
    folder.refuses(&format!("{replay} --shard 0/4 --save load"), &["load", "would be lost"]);
    assert_eq!(folder.run(&format!("{replay} --shard 4/4 --save s")).status, 2);
}

#[test]
fn the_users_own_hpa_keeps_its_behavior() {
    let shop = shop();
    let api = deployment("api", "", &app_container("requests: {cpu: 100m}"))
        + &crate::patches::hpa("api", 20);
    let mean_replicas = |behavior: &str| {
        shop.write("load", step()).write("m", format!("{api}  behavior: {behavior}\n"));
        let replay = shop.json(&format!("{REPLAY} load --manifests m"));
        let services = &named(&replay["controllers"], "hpa")["services"];
        number(&named(services, "api")["mean_replicas"])
    };
    // At 50% of 100m, the load needs 4 pods for three minutes, and then 8 for five.
    let usual = mean_replicas("{}");
    let stepwise =
        mean_replicas("{scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 120}]}}");
    let late = mean_replicas("{scaleUp: {stabilizationWindowSeconds: '3600'}}");
    assert!((6.0..7.5).contains(&usual), "{usual}");
    assert!(late < stepwise && stepwise < usual, "{late}, {stepwise}, {usual}");
    assert!((late - 4.0).abs() < 1e-6, "{late}");
}

#[test]
fn a_rival_that_wins_by_bursting_leads_and_is_explained() {
    let shop = shop();
    let roomy = app_container("requests: {cpu: 500m}, limits: {cpu: 1}");
    shop.write("m", deployment("web", "", &roomy) + &deployment("api", "", &roomy));
    shop.write("load", "time_s,rps\n0,40\n300,40\n");
    let replay = format!("{REPLAY} load --manifests m --against hpa,usage-target --no-bursting");
    let shown = shop.ok(&replay);
    let first = shown.lines().find(|it| it.starts_with("tailfit requests")).unwrap();
    assert!(first.contains("more CPU than the best rival, usage-target"), "{shown}");
    assert!(shown.contains("With --guaranteed, no pod bursts."), "{shown}");
    assert_eq!(shop.json(&format!("{replay} --guaranteed"))["bursting"], Value::Null);
}

#[test]
fn planned_hpas_get_sized_pods_with_no_manifests_too() {
    let shop = shop();
    shop.write("load", "time_s,rps\n0,20\n300,20\n");
    let replay = shop
        .json("replay traces --usage usage --workload load --slo p95=200ms --against hpa-planned");
    let services = &named(&replay["controllers"], "hpa-planned")["services"];
    assert!(number(&named(services, "web")["hpa"]["cpu"]) < 0.5, "{services}");
}
