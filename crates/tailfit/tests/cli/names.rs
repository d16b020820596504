//! A name stays text wherever it is shown or written.

use serde_json::Value;
use tailfit_inputs::{Source, read_usage, write_usage};

use crate::spans::*;
use crate::support::*;

const NAME: &str = "=cmd|'a\"\\\n\u{1b}[31m<script>: {x}";

fn folder() -> Folder {
    let request = |trace: u64| {
        [span(1, 0, NAME, [0.0, 9.0]).named(NAME), span(2, 1, "b", [1.0, 2.0])]
            .map(|it| it.in_trace(trace).later(100.0 * trace as f64))
    };
    let folder = Folder::new();
    folder.write("t", otlp_lines(&Vec::from_iter((1..50).flat_map(request))));
    folder
}

#[test]
fn in_json_the_terminal_and_dot() {
    let folder = folder();
    assert_eq!(folder.json("graph t")["services"][0]["name"], NAME);
    assert!(!folder.ok("graph t").contains('\u{1b}'));
    let dot = folder.ok("graph t --dot");
    assert!(dot.contains(r#"  "=cmd|'a\"\\\\n\\u{1b}[31m<script>: {x}" -> "b" "#));
}

#[test]
fn in_a_report_and_in_the_comments_of_a_patch() {
    let folder = folder();
    folder.write("m.yaml", deployment("b", "replicas: 2,", &app_container("requests: {cpu: 1}")));
    let ran =
        folder.run("plan t --manifests m.yaml --rps 10 --slo p95=300ms -o patch --report page");
    assert!(ran.status == 0 && !(ran.err.clone() + &ran.out).contains('\u{1b}'), "{}", ran.err);
    let patch: Vec<Value> = serde_saphyr::from_str_multiple(&ran.out).unwrap();
    assert_eq!(Vec::from_iter(patch.iter().map(|it| &it["metadata"]["name"])), ["b"]);
    let page = folder.read_text("page");
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
}

#[test]
fn in_tables_that_are_written_and_read_again() {
    let folder = folder();
    folder.ok("sample t --rps 10 --slo p95=300ms --count 10 --save samples");
    assert!(folder.read_text("samples").contains(",\"'=cmd"));
    let trained = folder.json("model train samples --traces t --steps 1 --save model");
    assert!(!warnings(&trained).contains(&"samples-unmatched"));
    for service in [NAME, "'@x", "# y", "'plain"] {
        let usage = tailfit_core::Usage { service: service.into(), ..Default::default() };
        let written = write_usage(&[usage]).unwrap();
        let text = String::from_utf8_lossy(&written);
        assert!(text.lines().nth(1).unwrap().trim_start_matches('"').starts_with('\''));
        let read = read_usage(&Source::memory("", written), &mut Vec::new()).unwrap();
        assert_eq!(read[0].service, service);
    }
}

#[test]
fn in_a_pools_configuration_and_in_labels() {
    let (folder, cell) = (Folder::new(), format!("\"{}\"", NAME.replace('"', "\"\"")));
    folder
        .write("table", format!("function,duration_p50_ms,duration_p99_ms\n{cell},10,20\n"))
        .write("load", format!("time_s,{cell}\n0,1\n60,2\n"));
    folder.ok("functions init table --workload load --save pool");
    let replay = folder.json("functions replay pool --workload load --against knative");
    assert_eq!(replay["controllers"][0]["functions"][0]["name"], NAME);
    folder.write("windows", crate::failures::table(0..12).replace("OOMKilled", &cell));
    folder.ok("failures train windows --method forest --save model");
    let evaluated = folder.ok("failures eval model windows --report page");
    assert!(!(evaluated + &folder.ok("failures predict model windows")).contains('\u{1b}'));
    assert!(!folder.read_text("page").contains("<script"));
}
