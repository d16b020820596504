//! Everything that traces alone say about an application.

use tailfit_core::prose::listed;
use tailfit_core::{
    App, Millis, Percentile, Period, Rps, Service, SpanKind, TraceId, Warning, stats,
};

use crate::apis::{self, Recorded};
use crate::counts::{AsRead, SpanCounter};
use crate::forest::{MAX_DEPTH, Node, Repairs};
use crate::roots::is_self_started;
use crate::sample::{MAX_SPANS_IN_TRACE, TraceSample};
use crate::span_names::SpanNames;
use crate::throttling::PauseLog;
use crate::trees::Trees;
use crate::{Class, ReadOptions, RootGroup, ServiceSummary, reweight, service_summaries};

/// The share of failed requests past which traces no longer show normal work.
const NOTABLE_FAILURES: f64 = 0.02;
/// If the traces imply this many times the measured rate, a busy hour cannot explain it.
const UNDERCOUNTED: f64 = 3.0;
/// A longer mean gap between requests means separate recordings, not a rate.
const LONGEST_MEAN_GAP: Millis = Millis::from_seconds(1000.0);

/// Why the traces give no application.
#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    /// No trace could be made into a request.
    #[error("the traces hold no usable request. {0}")]
    NoRequests(String),
    /// An entry or a class was given for something that is not in them.
    #[error("{0}")]
    Unknown(String),
}

/// Traces that are repaired and classed, but have no weights yet.
pub struct Repaired {
    as_read: AsRead,
    trees: Trees,
    pauses: PauseLog,
    /// The share of all traces that is in the sample.
    sampled_share: f64,
    warnings: Vec<Warning>,
}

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
    /// The root spans, with their classes.
    pub roots: Vec<RootGroup>,
    /// One for each service.
    pub service_summaries: Vec<ServiceSummary>,
    /// What was repaired or left out.
    pub warnings: Vec<Warning>,
    /// Each front-door request's duration in milliseconds, and its weight.
    latencies: Vec<(f64, f64)>,
}

impl Repaired {
    pub(crate) fn new(
        counter: SpanCounter,
        mut sample: TraceSample,
        names: SpanNames,
        options: &ReadOptions<'_>,
    ) -> Result<Self, RecordingError> {
        let used = sample.traces.len();
        options.warm.into_iter().for_each(|times| sample.keep_between(times));
        let traces = std::mem::take(&mut sample.traces).into_values();
        let services = names.services.clone();
        let (built, as_read) =
            rayon::join(|| Trees::build(traces, names, options), || counter.finish(&services));
        let (mut trees, pauses) = built.map_err(RecordingError::Unknown)?;
        let mut warnings = size_warnings(&as_read, &sample, used);
        let sampled_share =
            if sample.is_partial() { used as f64 / as_read.traces as f64 } else { 1.0 };
        warnings.extend(repair_warnings(&trees.forest.repairs));
        warnings.append(&mut trees.warnings);
        warnings.extend(other_roots(&trees.classes.groups));
        if !trees.classes.of_roots.contains(&Class::Request) {
            let causes = Vec::from_iter(warnings.iter().map(|warning| warning.message.as_str()));
            return Err(RecordingError::NoRequests(causes.join(" ")));
        }
        Ok(Self { as_read, trees, pauses, sampled_share, warnings })
    }

    /// The services of the application.
    pub fn services(&self) -> &[Service] {
        &self.trees.services
    }

    /// The application, with its requests weighted to the routes and latencies that metrics measured.
    pub fn finish(self, measured: Option<&Period>) -> Recording {
        let Self { as_read, trees, pauses, sampled_share, mut warnings } = self;
        let Trees { forest, classes, .. } = &trees;
        let roots: Vec<&Node> = forest.roots.iter().map(|&root| &forest.nodes[root]).collect();
        let stated = |root: &&Node| 1.0 / root.span.sampled.map_or(1.0, f64::from) / sampled_share;
        let mut weights: Vec<f64> = roots.iter().map(stated).collect();
        let of_requests = || (0..roots.len()).filter(|at| classes.of_roots[*at] == Class::Request);
        let front: Vec<&Node> = of_requests().map(|at| roots[at]).collect();
        let front_weights = |weights: &[f64]| Vec::from_iter(of_requests().map(|at| weights[at]));
        let arrivals = arrival_rate(&front);
        let traced_rate = arrivals.map(|rate| rate * stats::mean(front_weights(&weights)));
        let (mut rate, mut stands_for) = (traced_rate, stats::mean(weights.iter().copied()));
        let requests = front_weights(&weights).iter().sum();
        let reweighted = measured.is_some_and(|measured| {
            reweight::apply(&mut weights, &entries(&trees), measured, &mut warnings)
        });
        if reweighted {
            let measured = Rps(front_weights(&weights).iter().sum());
            stands_for = arrivals.map_or(stands_for, |arrivals| (measured / arrivals).max(1.0));
            rate = Some(measured);
            warnings.extend(undercounted(measured, traced_rate));
        }

        let visits = trees.visits(&pauses.throttling(stands_for));
        let record = |(at, root): (usize, _)| Recorded {
            root,
            weight: weights[at],
            background: classes.of_roots[at] != Class::Request,
            self_started: is_self_started(roots[at], classes.of_roots[at]),
        };
        let recorded = visits.into_iter().enumerate().map(record).collect();
        let apis = apis::group(recorded, &trees.services);

        let durations = front.iter().map(|root| root.duration().millis().0);
        // A tail sampler keeps every failure, so where there are metrics they judge that.
        warnings.extend(failures(&front).filter(|_| !reweighted));
        Recording {
            as_read,
            roots: classes.groups.clone(),
            service_summaries: service_summaries::of(&trees),
            app: App::new(trees.services.clone(), apis),
            rate,
            requests,
            sampling_stated: front.iter().all(|root| root.span.sampled.is_some()),
            reweighted,
            warnings,
            latencies: durations.zip(front_weights(&weights)).collect(),
        }
    }
}

impl Recording {
    /// A percentile of the front-door requests' recorded durations.
    pub fn latency(&self, percentile: Percentile) -> Millis {
        let latency = stats::weighted_quantile(&mut self.latencies.clone(), percentile.fraction());
        Millis(latency.unwrap_or(0.0))
    }
}

/// The spans with which services begin to serve calls.
fn entries(Trees { forest, names, classes, .. }: &Trees) -> Vec<reweight::Entry<'_>> {
    let mut entries = Vec::new();
    for (request, &root) in forest.roots.iter().enumerate() {
        let is_entry = |at: &usize| {
            *at == root
                || matches!(forest.nodes[*at].span.kind, SpanKind::Server | SpanKind::Consumer)
        };
        let mut nodes =
            Vec::from_iter(forest.below(&[root]).filter(is_entry).map(|at| &forest.nodes[at]));
        nodes[1..].sort_by_key(|node| node.span.start);
        let uncounted =
            usize::from(is_self_started(&forest.nodes[root], classes.of_roots[request]));
        entries.extend(nodes.into_iter().skip(uncounted).map(|node| reweight::Entry {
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
        "The metrics count {measured}, but the traces and their sampling rate imply {traced}. If the metrics count only sampled spans, the CPU per call is overestimated. Use a counter that sees every request."
    );
    Some(Warning::new("metrics-sampled", message))
}

fn failures(requests: &[&Node]) -> Option<Warning> {
    let failed = requests.iter().filter(|root| root.span.failed).count();
    let message = format!(
        "{failed} of the {} recorded requests failed. The simulation replays them as recorded, so use traces from a time when the application was healthy.",
        requests.len()
    );
    (failed as f64 > NOTABLE_FAILURES * requests.len() as f64)
        .then(|| Warning::new("requests-failed", message))
}

/// Probes and messages get no warning, since nearly every application has them.
fn other_roots(groups: &[RootGroup]) -> Option<Warning> {
    let is_notable =
        |it: &&RootGroup| !matches!(it.class, Class::Request | Class::Probe | Class::Message);
    let names =
        listed(groups.iter().filter(is_notable).map(|it| format!("{} ({})", it.name, it.class)));
    let message = format!(
        "These root spans are not counted as requests: {names}. `tailfit graph` says why, and --class changes the class of a root span."
    );
    (!names.is_empty()).then(|| Warning::new("roots-not-requests", message))
}

/// Gaps far longer than random arrivals would give are breaks between recordings, and do not count.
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

fn size_warnings(as_read: &AsRead, sample: &TraceSample, used: usize) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if !sample.oversized.is_empty() {
        let ids = ids(&sample.oversized);
        let message = format!("Left out trace {ids}, which has over {MAX_SPANS_IN_TRACE} spans.");
        warnings.push(Warning::new("trace-too-large", message));
    }
    if sample.is_partial() {
        let all = as_read.traces;
        let message = format!(
            "To limit memory, call trees come from a uniform sample: {used} of the {all} traces."
        );
        warnings.push(Warning::new("traces-sampled", message));
    }
    if !as_read.exact {
        let message = "There are too many spans to count exactly, so the numbers of traces and spans are estimates.";
        warnings.push(Warning::new("counts-estimated", message));
    }
    warnings
}

fn repair_warnings(repairs: &Repairs) -> Vec<Warning> {
    let deep =
        format!("trace(s) over {MAX_DEPTH} spans deep were left out: {}", ids(&repairs.too_deep));
    [
        ("orphan-spans", repairs.orphans, "span(s) name a parent that is missing. They count as load, but their callers are unknown"),
        ("absent-roots", repairs.absent_roots, "request(s) have no root span, so latency is measured from the topmost span that arrived"),
        ("span-cycles", repairs.cycles, "cycle(s) in the spans' parent ids were cut"),
        ("unfinished-spans", repairs.unfinished, "span(s) have no duration, so each is assumed to end with its last child"),
        ("trace-too-deep", repairs.too_deep.len(), &deep),
    ]
    .into_iter()
    .filter(|(_, count, _)| *count > 0)
    .map(|(code, count, what)| Warning::new(code, format!("{count} {what}.")))
    .collect()
}
