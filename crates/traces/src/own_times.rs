//! Measures each service's own time from a stream of spans, for a controller.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tailfit_core::control::{ArrivalPairs, OwnTime};
use tailfit_core::{
    App, Millis, Name, Names, Nanos, ServiceId, Span, SpanId, SpanKind, SpanSink, TraceId, stats,
};

use crate::arrival_pairs::arrival_pairs;

/// What the traces of a few seconds show.
pub struct RecentTraces {
    /// By service id.
    pub own_times: Vec<Option<OwnTime>>,
    /// How closely they followed each other.
    pub arrivals: Option<ArrivalPairs>,
}

/// Takes spans, and says where the time of their requests went.
pub struct OwnTimes {
    names: Names,
    ids: FxHashMap<Name, ServiceId>,
    /// Traces with no root yet: those since the last `take`, and those from the period before.
    open: [FxHashMap<TraceId, Vec<Span>>; 2],
    /// For each service, its mean time for a call in each finished trace.
    times: Vec<Vec<f64>>,
    /// When each finished trace began.
    arrivals: Vec<Nanos>,
    /// Where spans come in any order, the roots wait here for the rest.
    roots: Option<Vec<Span>>,
}

impl OwnTimes {
    /// For the services of `app`.
    pub fn new(app: &App) -> Self {
        let mut names = Names::default();
        let ids = app.services.iter().map(|service| names.intern(&service.name)).zip(0..).collect();
        let times = vec![Vec::new(); app.services.len()];
        Self { names, ids, open: Default::default(), times, arrivals: Vec::new(), roots: None }
    }

    /// The traces that ended since the last call.
    pub fn take(&mut self) -> RecentTraces {
        self.open[1] = std::mem::take(&mut self.open[0]);
        let summary = |times: &mut Vec<f64>| {
            let mut times = std::mem::take(times);
            let mean = Millis(stats::mean(times.iter().copied()));
            let [median, p95] = [0.5, 0.95].map(|q| stats::quantile(&mut times, q).map(Millis));
            Some(OwnTime { mean, median: median?, p95: p95?, traces: times.len() })
        };
        let own_times = self.times.iter_mut().map(summary).collect();
        RecentTraces { own_times, arrivals: arrival_pairs(std::mem::take(&mut self.arrivals)) }
    }

    /// Like [`OwnTimes::take`], for whole traces whose spans come in any order, as from a file.
    pub fn take_unordered(mut self) -> RecentTraces {
        std::mem::take(&mut self.roots).into_iter().flatten().for_each(|root| self.end(root));
        // The others began in a system that sends no spans, such as an ingress.
        std::mem::take(&mut self.open[0]).into_values().for_each(|spans| self.finish(spans));
        self.take()
    }

    /// Like [`OwnTimes::new`], for use with [`OwnTimes::take_unordered`].
    pub fn unordered(app: &App) -> Self {
        Self { roots: Some(Vec::new()), ..Self::new(app) }
    }

    fn end(&mut self, root: Span) {
        let earlier = self.open.iter_mut().filter_map(|open| open.remove(&root.trace));
        let spans = earlier.flatten().chain([root]).collect();
        self.finish(spans);
    }

    fn finish(&mut self, mut spans: Vec<Span>) {
        let ids: FxHashSet<SpanId> = spans.iter().map(|span| span.id).collect();
        let is_top = |span: &&Span| span.parent.is_none_or(|it| !ids.contains(&it));
        spans.retain(|span| !span.follows && span.kind != SpanKind::Consumer);
        spans.sort_by_key(|span| (span.parent, span.start));
        let children = |id: SpanId| {
            let first = spans.partition_point(|span| span.parent < Some(id));
            &spans[first..spans.partition_point(|span| span.parent <= Some(id))]
        };
        let mut totals: BTreeMap<ServiceId, (Nanos, f64)> = BTreeMap::new();
        let mut waiting: Vec<(&Span, Option<Name>)> =
            spans.iter().filter(is_top).map(|span| (span, None)).collect();
        self.arrivals.extend(waiting.iter().map(|(span, _)| span.start).min());
        // Repeated ids could make a cycle.
        for _ in 0..spans.len() {
            let Some((span, caller)) = waiting.pop() else { break };
            let below = children(span.id);
            // A call waits in its callee's queue before the callee's span opens.
            let owner = match below {
                [callee] if span.kind == SpanKind::Client => callee.service,
                _ => span.service,
            };
            if let Some(id) = self.ids.get(&owner) {
                let (time, calls) = totals.entry(*id).or_default();
                *time = *time + (span.duration.unwrap_or_default() - covered(below)).max(Nanos(0));
                *calls += f64::from(caller != Some(owner));
            }
            waiting.extend(below.iter().map(|child| (child, Some(owner))));
        }
        for (id, (time, calls)) in totals {
            self.times[id].push(time.millis().0 / calls.max(1.0));
        }
    }
}

/// The time in which any of `spans`, which are in order of their start, is open.
fn covered(spans: &[Span]) -> Nanos {
    let (mut total, mut reached) = (Nanos(0), Nanos(i64::MIN));
    for span in spans {
        let end = (span.start + span.duration.unwrap_or_default()).max(reached);
        total = total + (end - span.start.max(reached));
        reached = end;
    }
    total
}

impl SpanSink for OwnTimes {
    fn service(&mut self, name: &str) -> Name {
        self.names.find(name).unwrap_or_default()
    }

    fn operation(&mut self, _: &str) -> Name {
        Name::default()
    }

    /// A root ends after the spans that it waits for, so it comes last.
    fn push(&mut self, span: Span) {
        if span.parent.is_some() {
            return self.open[0].entry(span.trace).or_default().push(span);
        }
        match &mut self.roots {
            Some(roots) => roots.push(span),
            None => self.end(span),
        }
    }
}

#[cfg(test)]
mod tests {
    use tailfit_core::Service;

    use super::*;

    #[test]
    fn a_queue_belongs_to_the_callee_and_parallel_calls_count_once() {
        let app = App::new(["a", "b"].map(Service::named).into(), Vec::new());
        let mut times = OwnTimes::new(&app);
        for (id, parent, service, kind, start, end) in [
            (3, 2, "b", SpanKind::Server, 30, 40),
            (2, 1, "a", SpanKind::Client, 10, 40),
            (5, 4, "b", SpanKind::Server, 20, 60),
            (4, 1, "a", SpanKind::Client, 20, 70),
            (1, 0, "a", SpanKind::Server, 0, 100),
        ] {
            if parent == 0 {
                assert_eq!(times.take().own_times, [None, None]);
            }
            let span = Span {
                id: SpanId(id),
                parent: (parent > 0).then_some(SpanId(parent)),
                service: times.service(service),
                kind,
                start: Millis(start.into()).nanos(),
                duration: Some(Millis(f64::from(end - start)).nanos()),
                ..Span::default()
            };
            times.push(span);
        }
        let means: Vec<Millis> =
            times.take().own_times.iter().flatten().map(|it| it.mean).collect();
        assert_eq!(means, [Millis(40.0), Millis(40.0)]);
    }

    #[test]
    fn a_trace_that_began_outside_is_counted() {
        let mut times = OwnTimes::unordered(&App::new(vec![Service::named("a")], Vec::new()));
        let (service, duration) = (times.service("a"), Some(Millis(7.0).nanos()));
        let (id, parent) = (SpanId(2), Some(SpanId(1)));
        times.push(Span { id, parent, service, duration, ..Span::default() });
        assert_eq!(times.take_unordered().own_times[0].map(|it| it.mean), Some(Millis(7.0)));
    }
}
