//! Bad input gets one clear message and no result.

use crate::formats::every_format;
use crate::spans::{otlp_lines, span};
use crate::support::*;

#[test]
fn a_trace_file_that_is_empty_unknown_or_missing_is_named() {
    let folder = Folder::new();
    for (content, cause) in [
        ("", "is empty"),
        (" \n", "is empty"),
        ("time,rps\n1,2\n", "is not a trace file"),
        (r#"{"kind": "Deployment"}"#, "is not a trace file"),
        (r#"{"data": null, "errors": [{"code": 404}]}"#, "holds no spans"),
        ("[]", "holds no spans"),
        ("[1]", "expected traces from Jaeger"),
    ] {
        folder.write("in.json", content).refuses("plan in.json --slo p95=1s", &["in.json", cause]);
    }
    folder.refuses("graph absent.json", &["absent.json: no such file"]);
}

#[test]
fn a_truncated_file_of_any_format_says_so() {
    for (_, bytes) in every_format() {
        Folder::new()
            .write("cut", &bytes[..bytes.len() - 10])
            .refuses("graph cut", &["cut", "truncated"]);
    }
}

#[test]
fn a_bad_line_is_reported_by_number() {
    let line = otlp_lines(&[span(1, 0, "a", [0.0, 1.0])]);
    let (cut, untimed) =
        (&line[..line.len() - 4], line.replace("\"1700000000000000000\"", "\"noon\""));
    Folder::new().write("t", format!("{line}\n{cut}\n{line}")).refuses("graph t", &["t, line 3"]);
    Folder::new()
        .write("t", format!("{line}{untimed}"))
        .refuses("graph t", &["t, line 2", "startTimeUnixNano"]);
}

#[test]
fn a_bad_usage_file_names_the_place_and_the_cause() {
    let shop = shop();
    let header = "service,cpu_ms_per_request";
    for (rows, parts) in [
        ("web,1\ncart,2\nads,3\nmail,1", &["names other services", "cart", "api"][..]),
        ("web,1\n\napi,-2", &["line 4, column cpu_ms_per_request", "\"-2\""]),
        ("web,NaN", &["line 2", "NaN"]),
        ("web,1\nweb,2", &["line 3", "twice"]),
        ("web,\"1,234\"", &["line 2", "thousands"]),
        ("web,1,5", &["line 2", "more cells"]),
        ("", &["no rows"]),
    ] {
        shop.write("use.csv", format!("{header}\n{rows}\n"));
        shop.refuses("plan traces --usage use.csv --slo p95=1s", &[&["use.csv"], parts].concat());
    }
    shop.write("use.csv", "service,cpu\nweb,1\n")
        .refuses("graph traces --usage use.csv", &["cpu_ms_per_request"]);
}

#[test]
fn a_nonsensical_objective_or_rate_is_refused() {
    let shop = shop();
    for flags in [
        "--slo p95=300",
        "--slo p100=1s",
        "--slo p95=-1ms",
        "--slo fast",
        "--slo p95=1s --rps 0",
        "--slo p95=1s --rps NaN",
    ] {
        let ran = shop.run(&format!("plan traces {flags}"));
        assert_eq!((ran.status, ran.out.as_str()), (2, ""), "{flags}");
    }
    shop.refuses("plan traces --slo /pay:p95=1s", &["no API matches", "web POST /buy"]);
    shop.refuses("plan traces --slo p95=1s -o patch", &["--manifests"]);
    shop.write("one", otlp_lines(&[span(1, 0, "a", [0.0, 1.0])]))
        .refuses("plan one --slo p95=1s", &["--rps"]);
}

#[test]
fn bad_manifests_name_the_object_and_the_field() {
    let shop = shop();
    let web =
        |cpu: &str| deployment("web", "", &app_container(&format!("requests: {{cpu: {cpu}}}")));
    let hpa = "---\nkind: HorizontalPodAutoscaler\nmetadata: {name: h}\nspec: {minReplicas: 50, maxReplicas: 10}";
    let behaving =
        |rules: &str| hpa.replace("minReplicas: 50", &format!("behavior: {{scaleDown: {rules}}}"));
    for (manifests, parts) in [
        (web("lots"), &["m.yaml, Deployment web", "requests.cpu", "lots"][..]),
        (web("1") + hpa, &["minReplicas (50) is above maxReplicas (10)"]),
        (web("1") + &behaving("{selectPolicy: Most}"), &["behavior.scaleDown", "\"Most\""]),
        (web("1") + &behaving("{policies: [{type: Pods}]}"), &["behavior.scaleDown", "value"]),
        ("kind: Service\nmetadata: {name: web}".into(), &["m.yaml", "no Deployment"]),
        ("a: [1,\nb: 2".into(), &["m.yaml", "bad YAML", "line"]),
        (deployment("other", "", "containers: [{name: app}]"), &["other", "--map"]),
    ] {
        shop.write("m.yaml", manifests)
            .refuses("plan traces --manifests m.yaml --slo p95=1s --rps 1", parts);
    }
}

#[test]
fn a_bad_model_or_samples_file_is_named_and_nothing_is_overwritten() {
    let shop = shop();
    shop.write("junk", "not a model").write("kept", "precious");
    shop.refuses("model eval junk KEPT/samples-v1.csv", &["junk", "not a tailfit model"]);
    shop.write("s.csv", "latency_ms,x:rps,x:replicas,x:cpu\n1,1,1,1\n");
    shop.refuses("model train s.csv --traces traces --save kept", &["s.csv", "other services"]);
    shop.write("s.csv", "latency_ms,web:rps,web:replicas,web:cpu\n1,1,0,1\n");
    shop.refuses("model train s.csv --traces traces --save kept", &["line 2, column web:replicas"]);
    shop.write("s.csv", "latency_ms,web:rps,web:replicas,web:cpu\n#DIV/0!,1,1,1\n");
    shop.refuses("model train s.csv --traces traces --save kept", &["line 2, column latency_ms"]);
    shop.refuses("sample traces --slo p95=1s --save nowhere/s.csv", &["folder does not exist"]);
    assert_eq!(shop.read("kept"), b"precious");
}

#[test]
fn likely_mistakes_are_pointed_out() {
    let shop = shop();
    shop.refuses("sample traces --usage usage --slo p95=1s --save ./usage", &["is an input"]);
    shop.write("usage", "service,cpu_ms_per_request,idle_cores\nweb,0.002,1\napi,0.005,1\n");
    let result = shop.json("graph traces --usage usage");
    assert_eq!(warnings(&result), ["columns-ignored", "usage-implausible"]);
}
