//! Credentials, certificates, retries and time-outs.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::prometheus::Metrics;
use super::server::Server;
use super::trace_stores::*;
use crate::support::*;

#[test]
fn each_server_gets_its_own_credentials_and_no_others() {
    let (traces, metrics) = (store(Kind::Tempo, ordinary()), Metrics::default().serve());
    let with_password = metrics.url.replace("//", "//ann:p%40ss@");
    let folder = Folder::new();
    folder.write("token", "t0ken\r\n");
    let line = format!(
        "graph {} {HOUR} --traces-token-file token --traces-tenant blue --prometheus {with_password} -n shop \
         --prometheus-header X-Team:~sre --save-inputs saved --json",
        traces.url
    );
    let ran = folder.run(&line);
    assert_eq!(ran.status, 0, "{}", ran.err);
    for seen in traces.seen() {
        assert_eq!(seen.headers["authorization"], "Bearer t0ken");
        assert_eq!(seen.headers["x-scope-orgid"], "blue");
        assert!(!seen.headers.contains_key("x-team"));
    }
    for seen in metrics.seen() {
        assert_eq!(seen.headers["authorization"], "Basic YW5uOnBAc3M=");
        assert_eq!(seen.headers["x-team"], "sre");
        assert_eq!(seen.headers.get("x-scope-orgid"), None);
        assert_eq!(&*seen.query["partial_response"], "false");
    }
    let files = ["traces.jsonl", "usage.csv", "traffic.json", "manifests.yaml"];
    let saved = files.map(|name| folder.read_text(&format!("saved/{name}")));
    let everything = ran.out + &ran.err + &saved.concat();
    assert!(["t0ken", "p%40ss", "p@ss"].iter().all(|secret| !everything.contains(secret)));
}

#[test]
fn no_failure_prints_a_secret() {
    let echo =
        Server::new(|request| (401, format!("refused {:?} {:?}", request.headers, request.query)));
    let host = echo.url.trim_start_matches("http://");
    for line in [
        format!("graph http://ann:hunter2@{host}"),
        format!("graph http://ann:hunter2/x@{host}"),
        format!("graph ann:hunter2@{host}"),
        format!("graph ftp://ann:hunter2@{host}"),
        format!("graph http://{host}/?key=hunter2hunter2"),
        format!("graph http://{host} --traces-header X-Key:hunter2"),
        format!("graph http://{host} --traces-header hunter2"),
        format!("graph http://{host} --traces-token-file hunter2"),
        format!("doctor http://ann:hunter2@{host} --prometheus http://ann:hunter2@{host} -n shop"),
        format!("graph http://{host}"),
    ] {
        let ran = Folder::new().run_with_env(&line, "TAILFIT_TRACES_TOKEN", "hunter2!");
        assert_eq!(ran.status, 1, "{line}");
        assert!(!(ran.out + &ran.err).contains("hunter2"), "{line}: {}", ran.err);
    }
    assert_eq!(echo.seen().last().unwrap().headers["authorization"], "Bearer hunter2!");
}

#[test]
fn a_private_ca_is_trusted_only_when_given() {
    let (server, certificate) = Server::with_tls(answers(Kind::Jaeger, ordinary()));
    let (folder, line) = (Folder::new(), format!("graph {} {HOUR}", server.url));
    folder.refuses(&line, &["certificate"]);
    assert!(server.seen().is_empty());
    let with_ca = format!("{line} --ca-file ca.pem");
    folder.write("ca.pem", "junk").refuses(&with_ca, &["ca.pem", "no PEM"]);
    assert_eq!(folder.write("ca.pem", certificate).json(&with_ca)["traces"], 400);
}

#[test]
fn only_temporary_failures_are_retried() {
    let (count, answer) = (AtomicUsize::new(0), answers(Kind::Jaeger, ordinary()));
    let flaky = Server::new(move |request| match count.fetch_add(1, Ordering::Relaxed) {
        0 => (503, String::new()),
        5 => (429, String::new()),
        _ => answer(request),
    });
    let folder = Folder::new();
    assert_eq!(folder.json(&format!("graph {} {HOUR}", flaky.url))["traces"], 400);

    for (status, tries, said) in
        [(400, 1, "400"), (302, 1, "redirects"), (403, 1, "token"), (502, 2, "502")]
    {
        let server = Server::new(move |_| (status, String::new()));
        folder.refuses(&format!("graph {} --retries 1", server.url), &[said]);
        assert_eq!(server.seen().len(), tries, "{status}");
    }
    let silent = Server::new(|_| {
        loop {
            std::thread::park();
        }
    });
    let line = format!("graph {} --timeout 200ms --retries 0", silent.url);
    folder.refuses(&line, &["no answer in time"]);
}

#[test]
fn a_login_page_is_recognised_in_front_of_any_server() {
    let page = || (200, "\n<!DOCTYPE html><title>Sign in</title>".to_owned());
    let (login, folder) = (Server::new(move |_| page()), Folder::new());
    // A session may also end once the store has been recognised.
    let expiring = |kind, path: &'static str| {
        let answer = answers(kind, ordinary());
        Server::new(
            move |request| if request.path.starts_with(path) { page() } else { answer(request) },
        )
    };
    for line in [
        format!("graph {}", login.url),
        format!("graph {}/api/traces/7", login.url),
        format!("graph {} {HOUR}", expiring(Kind::Jaeger, "/api/traces").url),
        format!("graph {} {HOUR}", expiring(Kind::Tempo, "/api/traces/").url),
        format!("graph traces --prometheus {} -n shop", login.url),
        format!("functions openwhisk {}", login.url),
    ] {
        let ran = folder.run(&line);
        assert_eq!(ran.status, 1, "{line}");
        ran.assert_failed(&["web page", "login", "token"]);
    }
}

#[test]
fn amazons_refusal_names_the_signing_proxy() {
    let server = Server::new(|_| (403, r#"{"message":"Missing Authentication Token"}"#.into()));
    let line = format!("graph traces --prometheus {} -n shop", server.url);
    Folder::new().refuses(&line, &["403", "SigV4", "aws-sigv4-proxy"]);
}
