//! How many calls one process of a service holds at once, judging by the overlap of its spans.

use std::collections::BTreeMap;

use tailfit_core::{App, Millis, Nanos, ServiceId, Step, stats};

use crate::forest::Node;
use crate::trees::Trees;

/// If this many calls should have come while a process held its most, and none got in, that is a
/// limit. By chance it would happen about once in 20,000 recordings.
const TURNED_AWAY: f64 = 10.0;
/// Few calls wait for a slot at this quantile of their time outside the callee's span.
const UNQUEUED_QUANTILE: f64 = 0.2;
/// The network alone varies by about this factor.
const NETWORK_SPREAD: f64 = 2.0;

/// The overlap of one service's calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Concurrency {
    /// The most calls that one instance was seen to hold. Sampling hides some.
    pub most: u32,
    /// Whether it never held more although more were offered, so that `most` is its limit.
    pub is_limit: bool,
    /// How many instances were at work at once, if its spans name processes or hosts and not pods.
    pub processes: Option<u32>,
}

type Interval = (Nanos, Nanos);

/// The calls to one instance.
#[derive(Default)]
struct Calls {
    served: Vec<Interval>,
    /// The same calls as their callers saw them, where a span shows that.
    offered: Vec<Interval>,
    names_pod: bool,
}

/// For each service, `None` if its spans do not say where they ran.
pub(crate) fn of(trees: &Trees) -> Vec<Option<Concurrency>> {
    let forest = &trees.forest;
    let mut services: Vec<BTreeMap<u32, Calls>> = Vec::new();
    services.resize_with(trees.services.len(), BTreeMap::new);
    let mut add = |node: &Node, caller: Option<&Node>| {
        if node.span.is_server() && node.span.instance != 0 {
            let calls =
                services[trees.service_id(&node.span)].entry(node.span.instance).or_default();
            calls.served.push((node.span.start, node.end));
            calls.offered.extend(caller.map(|it| (it.span.start, it.end)));
            calls.names_pod = node.span.hints.names_pod;
        }
    };
    forest.roots.iter().for_each(|root| add(&forest.nodes[*root], None));
    for parent in forest.below(&forest.roots).map(|at| &forest.nodes[at]) {
        let children = parent.children.iter().map(|at| &forest.nodes[*at]);
        for child in children.filter(|it| it.span.service != parent.span.service) {
            add(child, Some(if parent.children.len() == 1 { parent } else { child }));
        }
    }
    services.iter().map(of_service).collect()
}

fn of_service(instances: &BTreeMap<u32, Calls>) -> Option<Concurrency> {
    let all = || instances.values();
    let times: Vec<Vec<Millis>> = all().map(|it| time_at_each_count(&it.served)).collect();
    let most = most_of(times.iter().map(Vec::len))?;
    let turned_away = |(calls, times): (&Calls, &Vec<Millis>)| {
        times.get(most).map_or(0.0, |full| *full / mean_gap(&calls.served))
    };
    // A caller with few workers never offers more than that, whatever its callee could take.
    let offered = most_of(all().map(|it| time_at_each_count(&it.offered).len()))?;
    let has_callers = all().map(|it| 2 * it.offered.len()).sum::<usize>()
        > all().map(|it| it.served.len()).sum::<usize>();
    let lifetime = |it: &Calls| {
        let starts = || it.served.iter().map(|call| call.0);
        starts().min().zip(starts().max())
    };
    let lifetimes: Vec<Interval> = all().filter_map(lifetime).collect();
    Some(Concurrency {
        most: most as u32,
        is_limit: all().zip(&times).map(turned_away).sum::<f64>() >= TURNED_AWAY
            && (!has_callers || offered > most),
        processes: (!all().any(|it| it.names_pod))
            .then(|| time_at_each_count(&lifetimes).len() as u32 - 1),
    })
}

fn most_of(lengths: impl Iterator<Item = usize>) -> Option<usize> {
    Some(lengths.max()? - 1)
}

/// For each count from zero, how long exactly that many intervals were open.
fn time_at_each_count(intervals: &[Interval]) -> Vec<Millis> {
    let lasting = intervals.iter().filter(|(start, end)| start < end);
    let mut edges: Vec<(Nanos, bool)> =
        lasting.flat_map(|(start, end)| [(*start, true), (*end, false)]).collect();
    edges.sort_unstable();
    let (mut times, mut open) = (vec![Millis::ZERO], 0);
    for pair in edges.windows(2) {
        open = if pair[0].1 { open + 1 } else { open - 1 };
        times.resize(times.len().max(open + 1), Millis::ZERO);
        times[open] += (pair[1].0 - pair[0].0).millis();
    }
    times
}

/// From the median, so that breaks between the fetched parts of a recording do not count.
fn mean_gap(calls: &[Interval]) -> Millis {
    let mut starts: Vec<Nanos> = calls.iter().map(|call| call.0).collect();
    starts.sort_unstable();
    let mut gaps: Vec<f64> = starts.windows(2).map(|it| (it[1] - it[0]).millis().0).collect();
    let median = stats::quantile(&mut gaps, 0.5).filter(|it| *it > 0.0);
    Millis(median.map_or(f64::INFINITY, |it| it / std::f64::consts::LN_2))
}

/// Marks the time that recorded calls waited for a slot, which so far counted as network time. The
/// twin makes that queue itself, so it would otherwise be counted twice. `has_filled` says of
/// each service whether its slots were ever all taken. Elsewhere a long gap has another cause, and stays.
pub fn mark_slot_queues(app: &mut App, has_filled: &[bool]) {
    let mut gaps: BTreeMap<(ServiceId, ServiceId), Vec<f64>> = BTreeMap::new();
    app.edit_steps(|caller, step| match step {
        Step::Call(call) if has_filled[call.visit.service] => {
            gaps.entry((caller, call.visit.service)).or_default().push(call.network.0);
        }
        _ => {}
    });
    let longest = |(edge, mut gaps): (_, Vec<f64>)| {
        Some((edge, Millis(stats::quantile(&mut gaps, UNQUEUED_QUANTILE)?) * NETWORK_SPREAD))
    };
    let longest: BTreeMap<_, Millis> = gaps.into_iter().filter_map(longest).collect();
    app.edit_steps(|caller, step| {
        if let Step::Call(call) = step
            && let Some(longest) = longest.get(&(caller, call.visit.service))
        {
            call.queued = (call.network - *longest).max(Millis::ZERO);
            call.network = call.network - call.queued;
        }
    });
}
