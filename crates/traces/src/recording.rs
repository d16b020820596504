//! Everything that traces alone say about an application.

use tailfit_core::prose::listed;
use tailfit_core::{App, Millis, Percentile, Period, Rps, SpanKind, TraceId, Warning, stats};

use crate::apis::{self, Recorded};
use crate::census::{AsRead, Census};
use crate::collector::Vocabulary;
use crate::forest::{Forest, MAX_DEPTH, Node, Repairs};
use crate::kept::{Kept, MAX_SPANS_IN_TRACE};
use crate::trees::Trees;
use crate::{reweight, routes};

/// The share of failed requests past which traces no longer show normal work.
const NOTABLE_FAILURES: f64 = 0.02;
/// Traces that stand for this many times the measured rate are not explained by busy hours.
const UNDERCOUNTED: f64 = 3.0;
/// A longer mean gap between requests means separate recordings, not a rate.
const LONGEST_MEAN_GAP: Millis = Millis::from_seconds(1000.0);

/// No trace could be made into a request.
#[derive(Debug, thiserror::Error)]
#[error("the traces hold no usable request. {0}")]
pub struct NoRequests(String);

/// An application as its traces show it. All own time is CPU until it is calibrated.
#[derive(Clone, Debug)]
pub struct Recording {
    /// What the input held.
    pub as_read: AsRead,
    /// The repaired application, with its stalls marked.
    pub app: App,
    /// The rate of front-door requests, corrected for any stated sampling. `None` if they all
    /// came at once.
    pub rate: Option<Rps>,
    /// How many front-door requests the traces stand for, corrected for any stated sampling.
    pub requests: f64,
    /// Whether the requests were weighted to metrics, which then gave the rate too.
    pub reweighted: bool,
    /// Whether every request says how it was sampled.
    pub sampling_stated: bool,
    /// What was repaired or left out.
    pub warnings: Vec<Warning>,
    /// Each front-door request's duration in milliseconds, and its weight.
    latencies: Vec<(f64, f64)>,
}

impl Recording {
    pub(crate) fn new(
        census: Census,
        mut kept: Kept,
        names: &Vocabulary,
        measured: Option<&Period>,
    ) -> Result<Self, NoRequests> {
        let (used, traces) = (kept.traces.len(), std::mem::take(&mut kept.traces).into_values());
        let ((trees, evidence), as_read) =
            rayon::join(|| Trees::grow(traces, names), || census.finish(&names.services));
        let Trees { forest, proxies, .. } = &trees;
        let mut warnings = size_warnings(&as_read, &kept, used);
        let kept_share = if kept.is_partial() { used as f64 / as_read.traces as f64 } else { 1.0 };
        warnings.extend(repair_warnings(&forest.repairs));
        if !proxies.is_empty() {
            let proxies = listed(proxies.iter().map(|proxy| names.services.text(*proxy)));
            let message = format!("Took {proxies} for a proxy: its time counts as network time.");
            warnings.push(Warning::new("proxy-folded", message));
        }
        if forest.roots.is_empty() {
            let causes: Vec<&str> =
                warnings.iter().map(|warning| warning.message.as_str()).collect();
            return Err(NoRequests(causes.join(" ")));
        }

        let roots: Vec<&Node> = forest.roots.iter().map(|&root| &forest.nodes[root]).collect();
        let is_unattended = |root: &Node| {
            is_messaging(root) || routes::is_probe(names.operations.text(root.span.operation))
        };
        let has_front_door = !roots.iter().all(|root| is_unattended(root));
        let background = |root: &Node| has_front_door && is_unattended(root);
        let stated = |root: &&Node| 1.0 / root.span.sampled.map_or(1.0, f64::from) / kept_share;
        let mut weights: Vec<f64> = roots.iter().map(stated).collect();
        let front: Vec<&Node> = roots.iter().copied().filter(|root| !background(root)).collect();
        let front_weights = |weights: &[f64]| -> Vec<f64> {
            roots
                .iter()
                .zip(weights)
                .filter(|(root, _)| !background(root))
                .map(|it| *it.1)
                .collect()
        };
        let arrivals = arrival_rate(&front);
        let traced_rate = arrivals.map(|rate| rate * stats::mean(front_weights(&weights)));
        let (mut rate, mut stands_for) = (traced_rate, stats::mean(weights.iter().copied()));
        let requests = front_weights(&weights).iter().sum();
        let reweighted = measured.is_some_and(|measured| {
            reweight::apply(&mut weights, &entries(forest, names), measured, &mut warnings)
        });
        if reweighted {
            let measured = Rps(front_weights(&weights).iter().sum());
            stands_for = arrivals.map_or(stands_for, |arrivals| (measured / arrivals).max(1.0));
            rate = Some(measured);
            warnings.extend(undercounted(measured, traced_rate));
        }

        let visits = trees.visits(&evidence.verdict(stands_for));
        let record = |((root, node), &weight): ((_, &&Node), &f64)| Recorded {
            root,
            weight,
            background: background(node),
        };
        let recorded = visits.into_iter().zip(&roots).zip(&weights).map(record).collect();
        let apis = apis::group(recorded, &trees.services);

        let durations = front.iter().map(|root| root.duration().millis().0);
        // A tail sampler keeps every failure, so where there are metrics they judge that.
        warnings.extend(failures(&front).filter(|_| !reweighted));
        Ok(Self {
            as_read,
            app: App { services: trees.services.clone(), apis },
            rate,
            requests,
            sampling_stated: front.iter().all(|root| root.span.sampled.is_some()),
            reweighted,
            warnings,
            latencies: durations.zip(front_weights(&weights)).collect(),
        })
    }

    /// A percentile of the front-door requests' recorded durations.
    pub fn latency(&self, percentile: Percentile) -> Millis {
        let latency = stats::weighted_quantile(&mut self.latencies.clone(), percentile.fraction());
        Millis(latency.unwrap_or(0.0))
    }
}

/// The spans with which services begin to serve calls.
fn entries<'a>(forest: &Forest, names: &'a Vocabulary) -> Vec<reweight::Entry<'a>> {
    let mut entries = Vec::new();
    for (request, &root) in forest.roots.iter().enumerate() {
        let (mut pending, mut nodes) = (vec![root], Vec::new());
        while let Some(index) = pending.pop() {
            let node = &forest.nodes[index];
            pending.extend(&node.children);
            let is_entry = matches!(node.span.kind, SpanKind::Server | SpanKind::Consumer);
            nodes.extend((index == root || is_entry).then_some(node));
        }
        nodes[1..].sort_by_key(|node| node.span.start);
        entries.extend(nodes.into_iter().map(|node| reweight::Entry {
            service: names.services.text(node.span.service),
            operation: names.operations.text(node.span.operation),
            duration: node.duration().millis(),
            request,
            is_call: matches!(node.span.kind, SpanKind::Server | SpanKind::Unspecified),
        }));
    }
    entries
}

fn undercounted(measured: Rps, traced: Option<Rps>) -> Option<Warning> {
    let traced = traced.filter(|traced| *traced > measured * UNDERCOUNTED)?;
    let message = format!(
        "The metrics count {measured}, but the traces stand for {traced}. If the metrics count only sampled spans, each call seems to cost too much CPU: use a counter that sees every request."
    );
    Some(Warning::new("metrics-sampled", message))
}

fn failures(requests: &[&Node]) -> Option<Warning> {
    let failed = requests.iter().filter(|root| root.span.failed).count();
    let message = format!(
        "{failed} of the {} recorded requests failed. They are replayed as they were, so use traces from a healthy time.",
        requests.len()
    );
    (failed as f64 > NOTABLE_FAILURES * requests.len() as f64)
        .then(|| Warning::new("requests-failed", message))
}

fn is_messaging(root: &Node) -> bool {
    matches!(root.span.kind, SpanKind::Consumer | SpanKind::Producer)
}

/// Silences far longer than chance allows are breaks between recordings, and do not count.
fn arrival_rate(roots: &[&Node]) -> Option<Rps> {
    let mut starts: Vec<_> = roots.iter().map(|root| root.span.start).collect();
    starts.sort();
    let mut gaps: Vec<f64> = starts.windows(2).map(|w| (w[1] - w[0]).millis().seconds()).collect();
    let longest_silence = (100.0 * stats::quantile(&mut gaps, 0.9)?).max(60.0);
    let mean_gap = stats::mean(gaps.into_iter().filter(|gap| *gap <= longest_silence));
    (mean_gap > 0.0 && mean_gap <= LONGEST_MEAN_GAP.seconds()).then(|| Rps(1.0 / mean_gap))
}

fn ids<'a>(traces: impl IntoIterator<Item = &'a TraceId>) -> String {
    listed(traces.into_iter().map(TraceId::to_string))
}

fn size_warnings(as_read: &AsRead, kept: &Kept, used: usize) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if !kept.oversized.is_empty() {
        let ids = ids(&kept.oversized);
        let message = format!("Left out trace {ids}, which has over {MAX_SPANS_IN_TRACE} spans.");
        warnings.push(Warning::new("trace-too-large", message));
    }
    if kept.is_partial() {
        let all = as_read.traces;
        let message = format!("Call trees come from an even sample of {used} of the {all} traces.");
        warnings.push(Warning::new("traces-sampled", message));
    }
    if !as_read.exact {
        let message = "There are too many spans to count, so the counts are estimates.";
        warnings.push(Warning::new("counts-estimated", message));
    }
    warnings
}

fn repair_warnings(repairs: &Repairs) -> Vec<Warning> {
    let deep =
        format!("trace(s) over {MAX_DEPTH} spans deep were left out: {}", ids(&repairs.too_deep));
    [
        ("orphan-spans", repairs.orphans, "span(s) name a parent that is missing. They count as load, but make no edge"),
        ("absent-roots", repairs.absent_roots, "request(s) have no root span, so latency is measured from the topmost span that arrived"),
        ("span-cycles", repairs.cycles, "cycle(s) of spans that are their own ancestors were cut"),
        ("unfinished-spans", repairs.unfinished, "span(s) have no duration, and end with their last child"),
        ("trace-too-deep", repairs.too_deep.len(), &deep),
    ]
    .into_iter()
    .filter(|(_, count, _)| *count > 0)
    .map(|(code, count, what)| Warning::new(code, format!("{count} {what}.")))
    .collect()
}
