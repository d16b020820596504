//! The rules that classify one root span.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::{Millis, Name, Proxy, SpanKind, UserAgent, stats};

use super::class::{Class, Label};
use crate::forest::{Forest, Node};
use crate::routes;
use crate::span_names::SpanNames;
use crate::visits::OPEN_CONNECTION;

/// If a route's name suggests a stream, a call is a stream when it, or the route's median call,
/// lasts this long.
const NAMED_STREAM: Millis = Millis::from_seconds(5.0);
/// Even on a route that is usually quick, a successful call that lasts this long is a stream.
const OPEN_CALL: Millis = Millis::from_seconds(60.0);
const STREAM_WORDS: [&str; 10] =
    ["stream", "watch", "subscribe", "events", "poll", "socket", "ws", "sse", "listen", "hub"];
const SCHEDULE_WORDS: [&str; 7] =
    ["cron", "cronjob", "scheduled", "scheduler", "job", "timer", "periodic"];
const LOAD_TOOLS: [&str; 9] =
    ["k6", "locust", "jmeter", "gatling", "artillery", "vegeta", "wrk", "wrk2", "fortio"];
const LOAD_PHRASES: [&str; 6] =
    ["loadgen", "loadtest", "trafficgen", "trafficsim", "synthetic", "loaddriver"];

/// What all the traces and the manifests show.
pub(super) struct Rules<'a> {
    names: &'a SpanNames,
    /// The services that have workloads, each with the paths of its probes.
    pub probe_paths: &'a BTreeMap<Name, Vec<String>>,
    /// The services that have server spans.
    pub servers: BTreeSet<Name>,
    /// By service and operation.
    usual_durations: BTreeMap<(Name, Name), Millis>,
}

impl<'a> Rules<'a> {
    pub fn new(
        forest: &Forest,
        names: &'a SpanNames,
        probe_paths: &'a BTreeMap<Name, Vec<String>>,
    ) -> Self {
        let mut durations: BTreeMap<(Name, Name), Vec<f64>> = BTreeMap::new();
        for node in &forest.nodes {
            if node.span.is_server() || node.span.parent.is_none() {
                let key = (node.span.service, node.span.operation);
                durations.entry(key).or_default().push(node.duration().millis().0);
            }
        }
        let median =
            |(key, mut all): (_, Vec<f64>)| Some((key, Millis(stats::quantile(&mut all, 0.5)?)));
        let servers = forest.nodes.iter().map(|it| &it.span).filter(|it| it.is_server());
        Self {
            names,
            probe_paths,
            servers: servers.map(|it| it.service).collect(),
            usual_durations: durations.into_iter().filter_map(median).collect(),
        }
    }

    /// Returns `None` for work that a service starts by itself, with no visible cause.
    pub fn classify(&self, root: &Node) -> Option<Label> {
        let span = &root.span;
        let operation = self.names.operations.text(span.operation);
        let is_served = span.is_server()
            || span.hints.proxy == Some(Proxy::Gateway)
            || span.hints.is_call && span.kind != SpanKind::Client;
        let (class, reason) = match span.hints.agent {
            _ if !span.is_server() && is_load_tool(self.names.services.text(span.service)) => {
                (Class::LoadGenerator, "Its service has the name of a load generator.")
            }
            Some(UserAgent::Probe) => (Class::Probe, "Its user agent is that of a probe."),
            _ if routes::is_probe(operation) => {
                (Class::Probe, "Its route is commonly used for probes.")
            }
            None if self.is_probe_path(span.service, operation) => {
                (Class::Probe, "Its route is the path of a probe in the manifests.")
            }
            _ if matches!(span.kind, SpanKind::Consumer | SpanKind::Producer) => {
                (Class::Message, "It sends or handles a message.")
            }
            Some(UserAgent::Scheduler) => {
                (Class::Scheduled, "Its user agent is that of a scheduler.")
            }
            _ if span.hints.is_scheduled => (Class::Scheduled, "A timer or a Job started it."),
            _ if !is_served && has_word(operation, &SCHEDULE_WORDS) => {
                (Class::Scheduled, "Nothing called it, and its name suggests scheduled work.")
            }
            _ if !is_served && span.database && root.children.is_empty() => {
                (Class::Ping, "It is a database call that no request made.")
            }
            _ if span.hints.is_stream => {
                (Class::Stream, "Its attributes show a stream or a WebSocket.")
            }
            _ if (is_served || span.kind != SpanKind::Internal) && self.stays_open(root) => {
                (Class::Stream, "It stays open far longer than a request takes.")
            }
            _ if is_served => (Class::Request, "It serves a call from outside the traces."),
            _ if span.kind == SpanKind::Unspecified && !self.servers.contains(&span.service) => {
                (Class::Request, "It begins a trace, and its service does not set span kinds.")
            }
            _ => return None,
        };
        Some(Label { class, reason })
    }

    /// Many applications probe their home page, so that path says nothing without a user agent.
    fn is_probe_path(&self, service: Name, operation: &str) -> bool {
        let path = routes::path(operation);
        let is_it = |probe: &String| {
            routes::path(&routes::template(probe)).trim_start_matches('/')
                == path.trim_start_matches('/')
        };
        path.starts_with('/')
            && self.probe_paths.get(&service).is_some_and(|all| all.iter().any(is_it))
    }

    fn stays_open(&self, root: &Node) -> bool {
        let (span, own) = (&root.span, root.duration().millis());
        let usual =
            self.usual_durations.get(&(span.service, span.operation)).copied().unwrap_or(own);
        usual >= OPEN_CONNECTION
            || own >= OPEN_CALL && !span.failed
            || usual.max(own) >= NAMED_STREAM
                && has_word(self.names.operations.text(span.operation), &STREAM_WORDS)
    }
}

/// Words end at punctuation, and where a capital follows a small letter.
fn has_word(name: &str, wanted: &[&str]) -> bool {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    let mut words = spaced.split(|it: char| !it.is_alphanumeric());
    words.any(|word| wanted.iter().any(|it| it.eq_ignore_ascii_case(word)))
}

fn is_load_tool(service: &str) -> bool {
    let letters = service.to_lowercase().replace(['-', '_', ' '], "");
    // A service such as upload-generator is not a load generator.
    let is_phrase =
        |phrase: &&str| letters.contains(*phrase) && !letters.contains(&format!("up{phrase}"));
    has_word(service, &LOAD_TOOLS) || LOAD_PHRASES.iter().any(is_phrase)
}
