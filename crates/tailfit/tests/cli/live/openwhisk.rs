//! OpenWhisk, on a mock with the documented paging, errors and limits.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::server::{Request, Server};
use crate::support::*;

/// 2026-01-01T00:00Z.
const START: u64 = 1_767_225_600_000;
const RANGE: &str = "--since 2026-01-01T00:00Z --until 2026-01-01T00:30Z";
const KEY: &str = "uuid:hunter2key";

fn run(action: &str, second: u64, memory: u32, duration: u32, init: Option<u32>) -> Value {
    let mut notes = vec![
        json!({"key": "path", "value": format!("guest/{action}")}),
        json!({"key": "limits", "value": {"memory": memory, "timeout": 60000}}),
        json!({"key": "waitTime", "value": if init.is_some() { 405 } else { 5 }}),
    ];
    notes.extend(init.map(|it| json!({"key": "initTime", "value": it})));
    json!({
        "activationId": format!("{action}{second}"), "name": action.rsplit('/').next(), "start": START + 1000 * second,
        "duration": duration, "annotations": notes, "response": {"status": "success", "result": {}},
    })
}

/// Every action has 256 MB now. The second request is refused as one too many, and after the first
/// page a record is stored late.
fn server(mut records: Vec<Value>) -> Server {
    records.sort_by_key(|it| std::cmp::Reverse(it["start"].as_u64()));
    let calls = AtomicUsize::default();
    Server::new(move |request: &Request| {
        let error = |status, text: &str| (status, json!({"error": text, "code": "x"}).to_string());
        let call = calls.fetch_add(1, Ordering::Relaxed);
        let key = request.headers.get("authorization");
        match request.path.strip_prefix("/api/v1/namespaces/_/").unwrap() {
            _ if key.is_none_or(|it| it != "Basic dXVpZDpodW50ZXIya2V5") => {
                error(401, "The supplied authentication is invalid")
            }
            _ if call == 1 => error(429, "Too many requests in the last minute"),
            "activations" if request.number("limit") > 200.0 => {
                error(400, "The value exceeds the allowed range")
            }
            "activations" => {
                let late = (call > 0)
                    .then(|| json!({"activationId": "trigger", "name": "tick", "start": START}));
                let is_in = |it: &Value| {
                    (request.number("since")..=request.number("upto"))
                        .contains(&number(&it["start"]))
                };
                let all = late.into_iter().chain(records.clone()).filter(is_in);
                let [skip, limit] = ["skip", "limit"].map(|it| request.number(it) as usize);
                (200, Value::from_iter(all.skip(skip).take(limit)).to_string())
            }
            "actions/gone" => error(404, "The requested resource does not exist."),
            _ => (200, json!({"limits": {"memory": 256, "timeout": 60000}}).to_string()),
        }
    })
}

fn line(server: &Server, more: &str) -> String {
    let url = server.url.replace("://", &format!("://{KEY}@"));
    format!("functions openwhisk {url} {RANGE} {more}")
}

#[test]
fn every_page_is_read_once_and_the_saved_files_replay() {
    let records = (0..450).map(|at| {
        let (duration, init) = if at == 0 { (400, Some(300)) } else { (100, None) };
        run("images/resize", 1 + 4 * at, 256, duration, init)
    });
    let (server, folder) =
        (server(records.chain([run("gone", 9, 256, 50, None)]).collect()), Folder::new());
    let result = folder.json(&line(&server, "--save out"));
    let action = named(&result["actions"], "images/resize");
    assert_eq!((&action["activations"], &action["objective_ms"]), (&json!(450), &json!(200.0)));
    assert_eq!(
        action["sizes"],
        json!([{"memory_mb": 256.0, "warm_runs": 449, "warm_ms": 100.0, "cold_runs": 1, "cold_start_ms": 700.0}])
    );
    assert_eq!(action["recommended_memory_mb"], json!(256.0));
    assert_eq!(action["recommended_timeout_ms"], json!(2000.0));
    assert_near(&action["attainment"], number(&action["measured_attainment"]), 0.03);
    assert_eq!(warnings(&result), ["actions-left-out"]);
    assert!(server.seen().iter().all(|it| it.method == "GET"));
    let replay = folder
        .json("functions replay out/pool.yaml --workload out/workload.csv --against openwhisk");
    assert_near(&replay["controllers"][0]["functions"][0]["requests"], 450.0, 0.15);
    let cut = folder.json(&line(&server, "--max-activations 100"));
    assert_eq!(warnings(&cut), ["activations-cut"]);
    let reference = include_str!("../../../../../docs/reference.md");
    let keys =
        [action, &action["sizes"][0]].into_iter().flat_map(|it| it.as_object().unwrap().keys());
    keys.for_each(|key| assert!(reference.contains(key), "{key}"));
}

#[test]
fn one_slow_first_call_does_not_pick_the_size() {
    for init in [Some(2900), None] {
        let at_size = |(memory, time): (u32, u32)| {
            (0..8).map(move |at| match (memory, at) {
                (512, 0) => run("f", memory.into(), memory, 3000, init),
                _ => run("f", u64::from(memory) + at, memory, time, None),
            })
        };
        let server =
            server([(128, 900), (256, 300), (512, 100)].into_iter().flat_map(at_size).collect());
        let action = Folder::new().json(&line(&server, ""))["actions"][0].clone();
        assert_eq!(action["recommended_memory_mb"], json!(512.0));
        assert_eq!(action["sizes"][2]["warm_ms"], json!(100.0));
        assert_eq!(action["sizes"][2]["cold_runs"], init.iter().count());
    }
}

#[test]
fn limits_that_runs_hit_are_raised_and_a_missed_objective_is_said() {
    let failed = |second, error: &str| {
        let mut it = run("f", second, 256, 700, None);
        it["response"] = json!({"status": "action developer error", "result": {"error": error}});
        it
    };
    let hit = [
        failed(50, "The action exhausted its memory and was aborted."),
        failed(51, "The action exceeded its time limits of 60000 milliseconds."),
    ];
    let succeeded = (1..9).flat_map(|at| ["f", "g"].map(|name| run(name, at, 256, 100, None)));
    let server = server(succeeded.chain(hit).collect());
    let result = Folder::new().json(&line(&server, "--objective g=50ms"));
    let [f, g] = ["f", "g"].map(|it| named(&result["actions"], it));
    assert_eq!(f["recommended_memory_mb"], json!(512.0));
    assert_eq!(f["recommended_timeout_ms"], json!(120_000.0));
    assert_eq!(g["recommended_memory_mb"], json!(256.0));
    assert_eq!(g["measured_attainment"], json!(0.0));
    assert!(g["reason"].as_str().unwrap().contains("No measured size"));
}

#[test]
fn a_wrong_key_and_an_empty_range_are_named() {
    let server = server(Vec::new());
    let wrong = Folder::new().run(&line(&server, "").replace("uuid:", "other:"));
    assert_eq!(wrong.status, 1, "{}", wrong.err);
    assert!(wrong.err.contains("401"), "{}", wrong.err);
    assert!(!wrong.err.contains("hunter2"), "{}", wrong.err);
    assert!(Folder::new().run(&line(&server, "")).err.contains("no action ran from 2026-01-01"));
}

#[test]
fn a_size_that_mostly_fails_is_not_chosen_and_runs_that_were_cut_lower_no_time_out() {
    let small = (1..100).map(|second| {
        let mut it = run("f", second, 128, 50, None);
        if second > 6 {
            it["annotations"][1]["value"]["timeout"] = json!(50);
            it["response"] = json!({"status": "action developer error", "result": {"error": "The action exceeded its time limits"}});
        }
        it
    });
    let server =
        server(small.chain((100..250).map(|second| run("f", second, 256, 100, None))).collect());
    let action = &Folder::new().json(&line(&server, ""))["actions"][0];
    assert_eq!(action["recommended_memory_mb"], json!(256.0));
    assert_eq!(action["recommended_timeout_ms"], json!(60_000.0));
}
