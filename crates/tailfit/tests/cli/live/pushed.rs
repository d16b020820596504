//! Traces that are pushed over OTLP/HTTP.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::trace_stores::ordinary;
use crate::formats::gzip;
use crate::spans::{protobuf, resources};
use crate::support::*;

#[test]
fn both_encodings_are_taken_and_a_bad_request_spoils_nothing() {
    let folder = Folder::new();
    let mut command =
        folder.command("graph otlp://127.0.0.1:0 --listen-for 5m --save-inputs saved --json");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
    let first = notes.next().unwrap().unwrap();
    let url = first.split(' ').find(|word| word.starts_with("http")).unwrap();

    tailfit_sources::prepare_tls();
    let client =
        reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let post = |kind: &str, encoding: &str, body: Vec<u8>| {
        let request =
            client.post(url).header("content-type", kind).header("content-encoding", encoding);
        request.body(body).send().unwrap().status().as_u16()
    };
    let traces = ordinary();
    let (early, late) = (traces[..150].concat(), traces[150..].concat());
    let as_json =
        serde_json::to_vec_pretty(&json!({"resourceSpans": resources(&early, false)})).unwrap();
    let (json, binary) = ("application/json", "application/x-protobuf");
    assert_eq!(post(json, "identity", as_json.clone()), 200);
    assert_eq!(post(binary, "gzip", gzip(&protobuf(&late))), 200);
    // A sender that missed its answer sends the batch again.
    assert_eq!(post(json, "gzip", gzip(&as_json)), 200);
    assert_eq!(post(binary, "identity", Vec::new()), 200);
    assert_eq!(post(json, "identity", as_json[..99].into()), 400);
    assert_eq!(post(binary, "identity", protobuf(&late)[..99].into()), 400);
    assert_eq!(post(binary, "gzip", gzip(&vec![0; 65 << 20])), 413);
    assert_eq!(post("text/plain", "identity", Vec::new()), 415);

    assert!(
        Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success()
    );
    let graph: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!((number(&graph["traces"]), number(&graph["spans"])), (400.0, 1200.0));
    assert_eq!(folder.json("graph saved"), graph);
}
