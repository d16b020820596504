//! Fetching from Jaeger and Tempo.

use super::server::Server;
use super::world::*;
use crate::spans::otlp_lines;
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
        assert!(
            (400.0..=1200.0).contains(&number(&graph["traces"])),
            "{kind:?}: {}",
            graph["traces"]
        );
        assert_near(&named(&graph["apis"], "web GET /early")["share"], 0.75, 0.03);
        assert_near(&graph["rps"], 2.0, 0.05);
    }
}

#[test]
fn a_store_with_nothing_says_what_was_asked() {
    let folder = Folder::new();
    for kind in KINDS {
        folder.refuses(
            &format!("graph {} --since 5m", store(kind, ordinary()).url),
            &["no traces", "--since"],
        );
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
