//! Fetching from Jaeger and Tempo.

use tailfit_sources::TimeRange;
use tailfit_sources::stores::Store;

use super::backfill::endpoint;
use super::server::Server;
use super::trace_stores::*;
use crate::spans::{Span, otlp_lines};
use crate::support::*;

const KINDS: [Kind; 3] = [Kind::Jaeger, Kind::JaegerV3, Kind::Tempo];

#[test]
fn every_store_gives_the_graph_that_a_file_does() {
    let folder = Folder::new();
    let expected = folder.write("all", otlp_lines(&ordinary().concat())).json("graph all");
    for kind in KINDS {
        let fetched = folder.json(&format!("graph {} {HOUR}", store(kind, ordinary()).url));
        assert_eq!(fetched, expected, "{kind:?}");
    }
}

#[test]
fn a_sample_is_even_over_time_and_keeps_the_rate() {
    // The store offers its newest traces first, and those are all of the second route.
    let traces = hour(7200, |id| (if id <= 5400 { "GET /early" } else { "GET /late" }, 20.0));
    for kind in KINDS {
        let url = store(kind, traces.clone()).url;
        let graph = Folder::new().json(&format!("graph {url} {HOUR} --max-traces 1200"));
        let traces = number(&graph["traces"]);
        assert!((400.0..=1200.0).contains(&traces), "{kind:?}: {traces}");
        assert_near(&named(&graph["apis"], "web GET /early")["share"], 0.75, 0.03);
        assert_near(&graph["rps"], 2.0, 0.05);
    }
}

#[test]
fn the_error_for_an_empty_store_names_the_query() {
    let folder = Folder::new();
    for kind in KINDS {
        let too_recent = format!("graph {} --since 5m", store(kind, ordinary()).url);
        folder.refuses(&too_recent, &["no traces", "--since"]);
    }
    let url = store(Kind::Jaeger, ordinary()).url;
    folder.refuses(&format!("graph {url} {HOUR} --service cart"), &["api and web", "cart"]);
    let page = Server::new(|_| (200, "<html>".into()));
    folder.refuses(&format!("graph {}", page.url), &[&page.url, "neither Jaeger", "Tempo"]);
}

#[test]
fn the_address_of_one_trace_is_fetched_as_it_stands() {
    let url = store(Kind::Tempo, ordinary()).url;
    assert_eq!(Folder::new().json(&format!("graph {url}/api/traces/{:032x}", 7))["traces"], 1);
}

#[test]
fn a_trace_that_is_too_large_for_tempo_is_skipped_and_counted() {
    for (every, code) in [(200, "traces-too-large"), (10, "fetch-cut-short")] {
        let answer = answers(Kind::Tempo, ordinary());
        let tempo = Server::new(move |request| {
            let id =
                request.path.strip_prefix("/api/traces/").map(|it| u64::from_str_radix(it, 16));
            match id.is_some_and(|id| id.unwrap() % every == 0) {
                true => (422, "trace exceeds max size".into()),
                false => answer(request),
            }
        });
        let graph = Folder::new().json(&format!("graph {} {HOUR}", tempo.url));
        assert_eq!((&graph["traces"], warnings(&graph)), (&(400 - 400 / every).into(), vec![code]));
        let said = format!("{} of 400 traces", 400 / every);
        assert!(texts(&graph["warnings"], "message")[0].contains(&said));
    }
}

#[test]
fn a_reply_that_cassandra_cut_at_a_count_of_spans_is_not_taken_as_whole() {
    const SPANS_OF_WEB: u64 = 12;
    let mut traces = hour(2400, |_| ("GET /", 20.0));
    for spans in &mut traces {
        let inner = |id| Span { id: 10 + id, parent: 1, ..spans[1].clone() };
        let more: Vec<Span> = (2..SPANS_OF_WEB).map(inner).collect();
        spans.extend(more);
    }
    let answer = answers(Kind::Jaeger, traces);
    let cassandra = Server::new(move |request| {
        let mut cut = request.clone();
        if let Some(limit) = cut.query.get_mut("limit") {
            *limit = (3 * request.number("limit") as u64).div_ceil(SPANS_OF_WEB).to_string();
        }
        answer(&cut)
    });
    for (most, fetched) in [(4800, 2400.0..=2400.0), (1200, 400.0..=1200.0)] {
        let graph =
            Folder::new().json(&format!("graph {} {HOUR} --max-traces {most}", cassandra.url));
        assert!(fetched.contains(&number(&graph["traces"])), "{}", graph["traces"]);
        assert_near(&graph["rps"], 2400.0 / 3600.0, 0.05);
    }
}

/// Tempo 3, with ten traces a second until ten minutes ago and two a second since.
fn tempo_with_search_cutoff(cutoff: f64) -> Server {
    let now = || jiff::Timestamp::now().as_second() as f64;
    let first = now() - EPOCH - 900.0;
    let second = |id: u64| if id <= 3000 { id as f64 / 10.0 } else { id as f64 / 2.0 - 1200.0 };
    let traces = Vec::from_iter((1..=4400).map(|id| trace(id, "GET /", first + second(id), 20.0)));
    let answer = answers(Kind::Tempo, traces);
    Server::new(move |request| {
        let (mut moved, newest) = (request.clone(), now() - cutoff);
        if request.path == "/api/search" {
            moved.query.insert("end".into(), request.number("end").min(newest).to_string());
            if request.number("start") >= newest {
                moved.query.insert("start".into(), (now() - 900.0).to_string());
            }
        }
        answer(&moved)
    })
}

#[test]
fn old_traces_that_tempo_gives_for_its_newest_seconds_are_not_taken_for_new() {
    for cutoff in [30.0, 60.0] {
        let graph = Folder::new()
            .json(&format!("graph {} --since 4m", tempo_with_search_cutoff(cutoff).url));
        assert_near(&graph["rps"], 2.0, 0.05);
        assert!(number(&graph["traces"]) > 300.0 && warnings(&graph).is_empty(), "{graph}");
    }
    // The operator asks for the last few seconds, and gets the newest that can be searched.
    let endpoint = endpoint(&tempo_with_search_cutoff(30.0).url);
    let range = TimeRange::ending(jiff::Timestamp::now(), 15.0);
    let lines = Store::detect(&endpoint, range).unwrap().recent_traces("web", range, 200).unwrap();
    assert!((30..=31).contains(&lines.iter().filter(|it| **it == b'\n').count()));
}
