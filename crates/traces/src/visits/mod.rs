//! Turns a tree of spans into visits: own time, and calls in sequence, in parallel or not awaited.

mod timeline;

use rustc_hash::FxHashMap;
use tailfit_core::{Call, Detached, Millis, Name, Names, Nanos, ServiceId, Step, Visit, Work};

use crate::forest::{Forest, Node};
use crate::throttling::{Pause, PauseKind, Stall};
use timeline::{Activity, Item, Timeline};

/// Calls that overlap by less than this are in sequence, and the overlap is clock error.
const ROUNDING: Nanos = Nanos(50_000);

/// Work before and after a wait this short is merged. It is one burst within a 100 ms CFS period,
/// and the twin needs one event for it.
const SHORT_WAIT: Millis = Millis(5.0);

/// A call that lasts this long is a connection that stays open, and its own time is waiting.
pub(crate) const OPEN_CONNECTION: Millis = Millis::from_seconds(20.0);
/// The same limit for work that is not a call, such as a job. A longer span is a loop that mostly
/// sleeps.
const LONGEST_JOB: Millis = Millis::from_seconds(120.0);

pub(crate) struct VisitBuilder<'a> {
    pub forest: &'a Forest,
    pub operations: &'a Names,
    pub service_ids: &'a FxHashMap<Name, ServiceId>,
    /// When the recording began.
    pub origin: Nanos,
    pub stall_in: &'a mut dyn FnMut(Pause) -> Option<Stall>,
}

impl VisitBuilder<'_> {
    /// The visit that begins with the span `entry`.
    pub fn visit(&mut self, entry: usize) -> Visit {
        let node = &self.forest.nodes[entry];
        let Timeline { end, awaited, detached } =
            Timeline::new(self.forest, self.operations, entry);
        let mut detached = detached.into_iter().peekable();
        let mut steps = Vec::new();
        let mut cursor = node.span.start;
        let mut rest = awaited.as_slice();
        loop {
            let (stage, stage_end) = next_stage(&mut rest);
            let until = stage.first().map_or(end, |item| item.start);
            if until > cursor {
                push_work(&mut steps, self.own_time(node, PauseKind::Own, cursor, until));
            }
            while let Some(sent) = detached.next_if(|sent| stage.is_empty() || sent.at <= until) {
                let orphan = self.forest.nodes[sent.callee].orphan;
                let visit = self.visit(sent.callee);
                let queued = sent.queued.millis();
                steps.push(Step::Detached(Detached { queued, orphan, visit }));
            }
            match stage {
                [] => break,
                [only] => self.activity(node, only, &mut steps),
                several => steps.push(Step::Parallel(self.lanes(node, several))),
            }
            cursor = stage_end;
        }
        steps.shrink_to_fit();
        let operation = self.operations.text(node.span.operation).clone();
        Visit { service: self.service_ids[&node.span.service], operation, steps }
    }

    fn own_time(&mut self, entry: &Node, kind: PauseKind, from: Nanos, to: Nanos) -> Work {
        let found = (self.stall_in)(Pause::of_own(self.origin, &entry.span, kind, (from, to)));
        let (service, stall) =
            found.map_or((entry.span.service, Nanos(0)), |it| (it.service, it.length));
        let rest = (to - from - stall).millis();
        let is_call = entry.span.is_server() || entry.span.hints.is_call;
        let longest = if is_call { OPEN_CONNECTION } else { LONGEST_JOB };
        let is_open = entry.span.hints.is_stream || entry.duration().millis() >= longest;
        let is_cpu = kind == PauseKind::Own && !is_open;
        let (cpu, wait) = if is_cpu { (rest, Millis::ZERO) } else { (Millis::ZERO, rest) };
        let stalled_by = (service != entry.span.service).then(|| self.service_ids[&service]);
        Work { cpu, wait, stall: stall.millis(), stalled_by, ..Work::default() }
    }

    fn activity(&mut self, entry: &Node, item: &Item, steps: &mut Vec<Step>) {
        let Activity::Call { callee, has_client } = item.activity else {
            let wait = self.own_time(entry, PauseKind::Outside, item.start, item.end);
            return push_work(steps, wait);
        };
        let server = &self.forest.nodes[callee];
        let gap = (item.end - item.start - server.duration()).max(Nanos(0));
        let pause =
            Pause::of_gap(self.origin, &entry.span, (item.start, item.end), &server.span, gap);
        let (of_callee, of_caller) = match has_client.then(|| (self.stall_in)(pause)).flatten() {
            Some(stall) if stall.is_in_caller => (Nanos(0), stall.length),
            Some(stall) => (stall.length, Nanos(0)),
            None => Default::default(),
        };
        let network = (gap - of_callee - of_caller).millis();
        let visit = self.visit(callee);
        steps.push(Step::Call(Call {
            network,
            stall: of_callee.millis(),
            queued: Millis::ZERO,
            visit,
        }));
        if of_caller > Nanos(0) {
            push_work(steps, Work { stall: of_caller.millis(), ..Work::default() });
        }
    }

    /// Each call follows the one that ended last before it began, as in a pool of workers.
    fn lanes(&mut self, entry: &Node, stage: &[Item]) -> Vec<Vec<Step>> {
        let mut lanes: Vec<Vec<Step>> = Vec::new();
        let mut ends = std::collections::BTreeSet::new();
        for item in stage {
            let free = ends.range(..=(item.start + ROUNDING, usize::MAX)).next_back().copied();
            let (since, lane) = free.unwrap_or((stage[0].start, lanes.len()));
            if !ends.remove(&(since, lane)) {
                lanes.push(Vec::new());
            }
            if item.start > since {
                let wait = self.own_time(entry, PauseKind::Outside, since, item.start);
                push_work(&mut lanes[lane], wait);
            }
            self.activity(entry, item, &mut lanes[lane]);
            ends.insert((item.end, lane));
        }
        lanes
    }
}

/// Takes the leading run of items that overlap each other, and says when it ends.
fn next_stage<'a>(items: &mut &'a [Item]) -> (&'a [Item], Nanos) {
    let (mut count, mut end) = (0, Nanos(0));
    while let Some(item) = items.get(count).filter(|item| count == 0 || item.start + ROUNDING < end)
    {
        end = if count == 0 { item.end } else { end.max(item.end) };
        count += 1;
    }
    let stage;
    (stage, *items) = items.split_at(count);
    (stage, end)
}

fn push_work(steps: &mut Vec<Step>, work: Work) {
    match steps.last_mut() {
        Some(Step::Work(last)) if last.wait < SHORT_WAIT || work.cpu == Millis::ZERO => {
            last.cpu += work.cpu;
            last.wait += work.wait;
            last.stall += work.stall;
            last.stalled_by = last.stalled_by.or(work.stalled_by);
        }
        _ => steps.push(Step::Work(work)),
    }
}
