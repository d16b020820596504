//! Files that are far too large are refused, under a cap on memory and on processor time.

use crate::spans::*;
use crate::support::*;

/// `head`, and then 32 GiB of `body`, as zstd.
fn huge_zstd(head: &str, body: &str) -> Vec<u8> {
    let frame = |text: &str| zstd::encode_all(text.as_bytes(), 3).unwrap();
    [frame(head), frame(&body.repeat((32 << 20) / body.len())).repeat(1000)].concat()
}

#[track_caller]
fn refuses(content: Vec<u8>, line: &str, cause: &str) {
    let shop = shop();
    let mut command =
        shop.write("large", content).command_with_limits("ulimit -d 1500000; ulimit -t 120", line);
    let ran: Ran = command.env("RAYON_NUM_THREADS", "2").output().unwrap().into();
    ran.assert_failed(&["large", cause]);
}

#[test]
fn traces_that_expand_without_end() {
    let line = otlp_lines(&[span(1, 0, "web", [0.0, 1.0])]);
    let jaeger = r#"{"traceID":"1","spanID":"1","processID":"p"},"#;
    refuses(huge_zstd("{\"data\": \"", "a"), "graph large", "with no span");
    refuses(huge_zstd(&line, "\n"), "graph large", "with no span");
    refuses(huge_zstd("{\"spans\": [{\"references\": [", "{},"), "graph large", "with no span");
    refuses(huge_zstd("{\"spans\": [", jaeger), "graph large", "before the process");
    refuses(huge_zstd("", &line), "graph large", "expands over 1000 times");
}

#[test]
fn other_files_that_expand_without_end() {
    for line in [
        "graph traces --usage large",
        "plan traces --slo p95=1s --manifests large",
        "failures predict large usage",
        "failures train large --save m",
    ] {
        refuses(huge_zstd("service,rps\n", "a,1\n"), line, "256 MiB");
    }
}

#[test]
fn small_files_that_ask_for_much() {
    let plan = "plan traces --slo p95=1s --manifests large";
    let aliases: String =
        (1..30).map(|at| format!("k{at}: &k{at} [*k{0}, *k{0}, *k{0}]\n", at - 1)).collect();
    refuses(format!("k0: &k0 x\n{aliases}").into(), plan, "bad YAML");
    refuses("- ".repeat(100_000).into(), plan, "bad YAML");
    refuses("[".repeat(100_000).into(), "graph large", "recursion");
    let sparse = "id,step,x\na,0,1\na,1,1\na,99999999999,1";
    refuses(sparse.into(), "failures train large --save m", "lacks nearly all steps");
    let columns = Vec::from_iter((0..10_000).map(|it| format!("c{it}"))).join(",");
    let wide = format!("time_s,{columns}\n{}", "1,1\n".repeat(100_000));
    for line in ["replay traces --slo p95=1s --workload large", "failures train large --save m"] {
        refuses(wide.replace("c0,c1,", "id,step,").into(), line, "rows far shorter");
    }
}
