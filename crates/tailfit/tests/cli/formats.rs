//! The same traces, however they were saved, give the same graph.

use std::io::Write;

use serde_json::{Value, json};

use crate::spans::*;
use crate::support::*;

fn traces() -> Vec<Vec<Span>> {
    let trace = |trace: u64| {
        let spans = [
            span(1, 0, "web", [0.0, 30.0 + trace as f64])
                .named("GET")
                .server()
                .tagged("http.route", "/cart"),
            span(2, 1, "web", [2.0, 20.0]).client(),
            span(3, 2, "cärt", [3.0, 19.0]).server(),
            span(4, 1, "web", [2.5, 12.0]).client(),
            span(5, 4, "stock", [3.0, 11.0]).server(),
        ];
        spans.map(|span| span.in_trace(trace).later(1000.0 * trace as f64)).into()
    };
    (1..=3).map(trace).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn records(bodies: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    bodies.flat_map(|body| [(body.len() as u32).to_be_bytes().into(), body].concat()).collect()
}

pub fn every_format() -> Vec<(&'static str, Vec<u8>)> {
    let (traces, all) = (traces(), traces().concat());
    let each = || traces.iter().map(Vec::as_slice);
    let pretty = |value: Value| serde_json::to_vec_pretty(&value).unwrap();
    let zipkin = |spans: &[Span]| spans.iter().map(Span::zipkin).collect::<Value>();
    let old_line =
        |spans| format!("{}\n", json!({"result": {"resourceSpans": resources(spans, true)}}));
    let lines = otlp_lines(&all);
    let utf16 = format!("\u{feff}{lines}").replace('\n', "\r\n");
    vec![
        (
            "Jaeger",
            pretty(json!({"data": each().map(jaeger_trace).collect::<Value>(), "errors": null})),
        ),
        ("bare Jaeger traces", each().flat_map(|spans| pretty(jaeger_trace(spans))).collect()),
        ("Jaeger v3", pretty(json!({"result": {"resourceSpans": resources(&all, false)}}))),
        ("old Jaeger v3", each().map(old_line).collect::<String>().into()),
        ("OTLP", pretty(json!({"resourceSpans": resources(&all, false)}))),
        ("Tempo", pretty(json!({"batches": resources(&all, true)}))),
        (
            "Tempo v2",
            pretty(
                json!({"trace": {"resourceSpans": resources(&all, true)}, "status": "COMPLETE"}),
            ),
        ),
        ("Zipkin", pretty(zipkin(&all))),
        ("Zipkin search", pretty(each().map(zipkin).collect())),
        ("protobuf", protobuf(&all)),
        ("protobuf records", records(each().map(protobuf))),
        ("zstd protobuf records", records(each().map(|spans| zstd(&protobuf(spans))))),
        ("zstd JSON records", records(each().map(|spans| zstd(otlp_lines(spans).as_bytes())))),
        ("zstd", zstd(lines.as_bytes())),
        ("zstd around records", zstd(&records(each().map(protobuf)))),
        ("gzip in members", each().flat_map(|spans| gzip(otlp_lines(spans).as_bytes())).collect()),
        ("UTF-8 with a mark", format!("\u{feff}\n\n{lines}").into()),
        ("UTF-16", utf16.encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ]
}

#[test]
fn every_format_gives_the_same_graph() {
    let expected = graph(&traces().concat());
    assert_eq!((&expected["traces"], &expected["spans"]), (&json!(3), &json!(15)));
    assert_eq!(edges(&expected["edges"]), ["web>cärt", "web>stock"]);
    assert_eq!(texts(&expected["apis"], "name"), ["web GET /cart"]);
    assert_eq!(expected["latency_ms"], json!({"p50": 32.0, "p95": 33.0, "p99": 33.0}));
    // The calls are parallel, so only the longer is on the critical path.
    assert_near(&named(&expected["services"], "cärt")["critical_path_share"], 18.0 / 33.0, 1e-9);
    assert_eq!(named(&expected["services"], "stock")["critical_path_share"], 0.0);
    for (format, bytes) in every_format() {
        assert_eq!(Folder::new().write("t", bytes).json("graph t"), expected, "{format}");
    }
}

#[test]
fn a_folder_and_standard_input_are_read_too() {
    let (folder, expected) = (Folder::new(), graph(&traces().concat()));
    for (index, spans) in traces().iter().enumerate() {
        let path = format!("all/{index}.json");
        folder.write(&path, json!({"data": [jaeger_trace(spans)]}).to_string());
    }
    folder.write("all/.hidden", "{");
    assert_eq!(folder.json("graph all"), expected);
    let with_notes = folder.write("all/README.md", "Notes").json("graph all");
    assert_eq!(warnings(&with_notes), ["files-skipped"]);

    folder.write("piped", gzip(otlp_lines(&traces().concat()).as_bytes()));
    let mut command = folder.command("graph - --json");
    let ran: Ran =
        command.stdin(std::fs::File::open(folder.path("piped")).unwrap()).output().unwrap().into();
    assert_eq!(serde_json::from_str::<Value>(&ran.out).unwrap(), expected);
}

#[test]
fn lines_give_the_same_across_blocks_and_a_bad_one_far_down_has_its_number() {
    let all: Vec<Span> = (1..=4000)
        .flat_map(|at| {
            [
                span(1, 0, "web", [0.0, 9.0]),
                span(2, 1, ["a", "b", "c"][at as usize / 1500], [1.0, 5.0]),
            ]
            .map(|it| it.in_trace(at))
        })
        .collect();
    let (folder, lines) = (Folder::new(), String::from_iter(all.chunks(2).map(otlp_lines)));
    let whole = serde_json::to_vec_pretty(&json!({"resourceSpans": all.chunks(2).flat_map(|it| items(&resources(it, false)).to_vec()).collect::<Value>()})).unwrap();
    assert!(lines.len() > 1 << 20);
    assert_eq!(folder.write("t", &lines).json("graph t"), folder.write("t", whole).json("graph t"));
    folder
        .write("t", format!("\n{lines}\n{{oops\n{lines}"))
        .refuses("graph t", &[&format!("line {},", lines.lines().count() + 3)]);
    let late = otlp_lines(&[span(1, 0, "late", [0.0, 9.0]).in_trace(9000)]);
    let long = format!("{lines}{{\"pad\": \"{}\"}}\n{late}", "x".repeat(17 << 20));
    assert_eq!(folder.write("t", long).json("graph t")["traces"], 4001);
}

#[test]
fn tables_as_spreadsheets_save_them_give_the_same_result() {
    let shop = shop();
    shop.write("plan", r#"{"services": [{"name": "web", "replicas": 1, "cpu": 1}, {"name": "api", "replicas": 1, "cpu": "500m"}]}"#);
    let simulate = |usage: &str| {
        shop.write("usage", usage).json("simulate traces --usage usage --allocation plan --rps 1")
    };
    let expected = simulate("service,cpu_ms_per_request\nweb,2.5\napi,5\n");
    assert_near(&named(&expected["services"], "api")["utilization"], 0.01, 1e-9);
    for usage in [
        "\u{feff}Usage in May\r\n\r\nService;CPU ms per request\r\nweb;2,5\r\n;\r\n API ;5\r\n",
        "cpu_ms_per_request\tservice\r\"2,5\"\tweb\r5\tapi",
        "service,cpu_cores,rps\nweb,250m,100\napi,0.5,100\n",
    ] {
        assert_eq!(simulate(usage), expected, "{usage}");
    }
}
