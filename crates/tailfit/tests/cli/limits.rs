//! Files that are far too large are refused, under a cap on memory and on processor time.

use crate::spans::*;
use crate::support::*;

/// `head`, and then 32 GiB of `body`, as zstd.
fn bomb(head: &str, body: &str) -> Vec<u8> {
    let frame = |text: &str| zstd::encode_all(text.as_bytes(), 3).unwrap();
    [frame(head), frame(&body.repeat((32 << 20) / body.len())).repeat(1000)].concat()
}

#[track_caller]
fn refuses(content: Vec<u8>, line: &str, cause: &str) {
    let shop = shop();
    let mut command = shop.write("large", content).capped("ulimit -d 1500000; ulimit -t 120", line);
    let ran: Ran = command.env("RAYON_NUM_THREADS", "2").output().unwrap().into();
    assert!(ran.status == 1 && ran.err.contains("large") && ran.err.contains(cause), "{}", ran.err);
}

#[test]
fn traces_that_expand_without_end() {
    let line = otlp_lines(&[span(1, 0, "web", [0.0, 1.0])]);
    let jaeger = r#"{"traceID":"1","spanID":"1","processID":"p"},"#;
    refuses(bomb("{\"data\": \"", "a"), "graph large", "with no span");
    refuses(bomb(&line, "\n"), "graph large", "with no span");
    refuses(bomb("{\"spans\": [{\"references\": [", "{},"), "graph large", "with no span");
    refuses(bomb("{\"spans\": [", jaeger), "graph large", "before the process");
    refuses(bomb("", &line), "graph large", "expands over 1000 times");
}

#[test]
fn other_files_that_expand_without_end() {
    for line in [
        "graph traces --usage large",
        "plan traces --slo p95=1s --manifests large",
        "failures predict large usage",
        "failures train large --save m",
    ] {
        refuses(bomb("service,rps\n", "a,1\n"), line, "256 MiB");
    }
}

#[test]
fn small_files_that_ask_for_much() {
    let aliases: String =
        (1..30).map(|at| format!("k{at}: &k{at} [*k{0}, *k{0}, *k{0}]\n", at - 1)).collect();
    refuses(
        format!("k0: &k0 x\n{aliases}").into(),
        "plan traces --slo p95=1s --manifests large",
        "bad YAML",
    );
    refuses("- ".repeat(100_000).into(), "plan traces --slo p95=1s --manifests large", "bad YAML");
    refuses("[".repeat(100_000).into(), "graph large", "recursion");
    refuses(
        "id,step,x\na,0,1\na,1,1\na,99999999999,1".into(),
        "failures train large --save m",
        "lacks nearly all steps",
    );
    let wide = format!(
        "time_s,{}\n{}",
        Vec::from_iter((0..10_000).map(|it| format!("c{it}"))).join(","),
        "1,1\n".repeat(100_000)
    );
    for line in ["replay traces --slo p95=1s --workload large", "failures train large --save m"] {
        refuses(wide.replace("c0,c1,", "id,step,").into(), line, "rows far shorter");
    }
}
