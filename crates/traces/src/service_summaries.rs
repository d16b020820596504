//! What the spans show of each service, beyond its call trees.

use std::collections::BTreeSet;

use tailfit_core::{Language, Millis, Nanos, SpanKind};

use crate::Class;
use crate::calibrate::LONGEST_GUESS;
use crate::concurrency::{self, Concurrency};
use crate::roots::is_self_started;
use crate::trees::Trees;

/// What the spans show of one service.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServiceSummary {
    /// The pods that were at work at once; zero if its spans name none.
    pub pods: u32,
    /// The share of its calls that failed, among those made for users' requests.
    pub failed_share: f64,
    /// Whether it starts work by itself that lasts too long for its CPU to be guessed.
    pub has_long_jobs: bool,
    /// Its time spent on messages, divided by all the calls and messages that it gets.
    pub consumer_time: Millis,
    /// The language of its SDK.
    pub language: Option<Language>,
    /// How its calls overlap.
    pub concurrency: Option<Concurrency>,
}

#[derive(Clone, Default)]
struct Tally {
    instances: Vec<(Nanos, u32)>,
    calls: u32,
    failed: u32,
    entries: u32,
    consuming: Millis,
    has_long_jobs: bool,
    language: Option<Language>,
}

/// One for each service.
pub(crate) fn of(trees: &Trees) -> Vec<ServiceSummary> {
    let (forest, mut tallies) = (&trees.forest, vec![Tally::default(); trees.services.len()]);
    for (&root, &class) in forest.roots.iter().zip(&trees.classes.of_roots) {
        for at in forest.below(&[root]) {
            let node = &forest.nodes[at];
            let tally = &mut tallies[trees.service_id(&node.span)];
            tally.language = tally.language.or(node.span.hints.language);
            let instance = (node.span.start, node.span.instance);
            tally.instances.extend(node.span.hints.names_pod.then_some(instance));
            if class == Class::Request && (at == root || node.span.is_server()) {
                tally.calls += 1;
                tally.failed += u32::from(node.span.failed);
            }
            let is_consumer = node.span.kind == SpanKind::Consumer;
            tally.entries += u32::from(at == root || is_consumer || node.span.is_server());
            if is_consumer {
                tally.consuming += node.duration().millis();
            }
            let is_job = at == root && class != Class::Stream && is_self_started(node, class);
            tally.has_long_jobs |= is_job && node.duration().millis() > LONGEST_GUESS;
        }
    }
    let summary = |(it, concurrency): (Tally, _)| ServiceSummary {
        language: it.language,
        concurrency,
        failed_share: f64::from(it.failed) / f64::from(it.calls.max(1)),
        has_long_jobs: it.has_long_jobs,
        consumer_time: it.consuming / f64::from(it.entries.max(1)),
        pods: at_once(it.instances),
    };
    tallies.into_iter().zip(concurrency::of(trees)).map(summary).collect()
}

/// Counts the pods seen both before and after the middle span, so that a pod and its replacement do
/// not count as two.
fn at_once(mut spans: Vec<(Nanos, u32)>) -> u32 {
    spans.sort_unstable();
    let (early, late) = spans.split_at(spans.len() / 2);
    let [early, late] = [early, late].map(|half| BTreeSet::from_iter(half.iter().map(|it| it.1)));
    early.intersection(&late).count() as u32
}
