//! One container's life, put together from histories that reach further back in ever longer slots.

use std::collections::BTreeMap;

use tailfit_core::{ContainerRun, History, Mebibytes, Millis};

use crate::exhaustion::Sample;

/// A run that fails as `Error` is taken to have filled its heap if its memory rose by this share of its last value in
/// the second half of its life, and ended at this share of its limit or more.
const LEAST_RISE: f32 = 0.1;
const LEAST_HEAP_SHARE: f32 = 0.45;
/// A run with fewer slots shows no trend.
const FEWEST_SLOTS: usize = 5;
const STALE_SLOTS: usize = 3;
/// A run that passes an earlier run's last memory by this factor is not bound by it.
const PASSED: f32 = 1.05;

/// A run, and the length of its slots.
type Timed<'a> = (&'a ContainerRun, Millis);

/// The runs of each container, from the history with the shortest slots to that with the longest.
pub(crate) struct Lives<'a>(BTreeMap<[&'a str; 3], Vec<Timed<'a>>>);

fn end((run, slot): Timed<'_>) -> Millis {
    run.start + slot * run.steps().saturating_sub(1) as f64
}

/// In bytes. cAdvisor reports a container for a while after its end, with no resident memory or with its last figure.
/// Those samples are left out.
fn levels(run: &ContainerRun) -> Vec<f32> {
    let has_resident = run.slots.iter().any(|it| it.memory_rss > 0.0);
    let all = run.slots.iter().map(|it| if has_resident { it.memory_rss } else { it.memory });
    let mut levels = Vec::from_iter(all.filter(|it| *it > 0.0));
    let repeats = levels.windows(2).rev().take(STALE_SLOTS).take_while(|it| it[0] == it[1]).count();
    levels.truncate(levels.len() - repeats);
    levels
}

/// How a run's memory led up to its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Growth {
    /// Whether it still rose in the second half of the run, and ended at its peak.
    pub is_leak: bool,
    /// Whether the runtime's own metrics show a full heap.
    pub is_heap_full: bool,
    /// What it used at the end.
    pub last: Mebibytes,
}

impl Growth {
    fn of(run: &ContainerRun) -> Option<Self> {
        let levels = levels(run);
        let highest = |levels: &[f32]| levels.iter().copied().fold(0.0, f32::max);
        let count = Some(levels.len()).filter(|it| *it >= FEWEST_SLOTS)?;
        let [half, most, last] =
            [count / 2, count * 3 / 4, count].map(|until| highest(&levels[..until]));
        // One spike at the end is no leak, so both of the last two quarters must rise.
        let is_leak = (most - half).min(last - most) >= LEAST_RISE / 2.0 * last;
        Some(Self {
            is_leak,
            is_heap_full: run.ends_with_full_heap(),
            last: Mebibytes::from_bytes(last.into()),
        })
    }

    /// Whether a run that ended as `Error` under this limit seems to have run out of heap.
    pub fn is_out_of_heap(&self, limit: Option<Mebibytes>) -> bool {
        let is_large = limit.is_none_or(|it| self.last >= it * LEAST_HEAP_SHARE.into());
        self.is_heap_full || self.is_leak && is_large
    }
}

impl<'a> Lives<'a> {
    /// `histories` must be in the order of their slots.
    pub fn new(histories: impl Iterator<Item = &'a History>) -> Self {
        let mut all: BTreeMap<_, Vec<Timed<'a>>> = BTreeMap::new();
        for history in histories {
            for run in &history.runs {
                all.entry(run.key()).or_default().push((run, history.slot));
            }
        }
        Self(all)
    }

    fn of<'b>(&'b self, key: [&'b str; 3]) -> &'b [Timed<'b>] {
        self.0.get(&key).map_or(&[], Vec::as_slice)
    }

    /// The last run of this container that ended, in the history that shows most of it.
    fn last_ended<'b>(&'b self, key: [&'b str; 3]) -> Option<Timed<'b>> {
        let ended = || self.of(key).iter().copied().filter(|(run, _)| run.end.is_some());
        // A run ends between its last sample and one slot before that.
        let last = ended().map(|it| end(it) - it.1).reduce(Millis::max)?;
        let length = |(run, slot): &Timed<'_>| slot.0 * run.steps().saturating_sub(2) as f64;
        let same =
            ended().filter(|it| end(*it) + it.1 >= last && levels(it.0).len() >= FEWEST_SLOTS);
        same.max_by(|a, b| length(a).total_cmp(&length(b)))
    }

    /// Of this container's last run that ended, if that was after `since`.
    pub fn last_growth(&self, key: [&str; 3], since: Millis) -> Option<Growth> {
        Growth::of(self.last_ended(key).filter(|it| end(*it) + it.1 >= since)?.0)
    }

    /// The memory at which the container's run before `run` died of its heap, if that is under its limit, and `run` has
    /// not passed it.
    pub fn heap_ceiling(&self, run: &ContainerRun) -> Option<Mebibytes> {
        let (before, _) =
            self.last_ended(run.key()).filter(|it| it.0.end.as_deref() == Some("Error"))?;
        let limit = run.limit_at(run.steps());
        let ceiling =
            Growth::of(before).filter(|it| it.is_out_of_heap(limit) && !it.is_heap_full)?.last;
        let has_passed = levels(run).iter().any(|it| *it > ceiling.bytes() as f32 * PASSED);
        (!has_passed && limit.is_none_or(|it| ceiling < it)).then_some(ceiling)
    }

    /// All that is known of a running container, in shares of `ceiling`, and in the slots of `run`.
    pub fn samples(&self, (run, slot): Timed<'_>, ceiling: Option<Mebibytes>) -> Vec<Sample> {
        let (now, bytes) = (end((run, slot)), ceiling.map_or(f32::NAN, |it| it.bytes() as f32));
        let (mut samples, mut known_from) = (Vec::new(), (now + slot, Millis::ZERO));
        let longer = self.of(run.key()).iter().copied().filter(|it| it.1 > slot && it.0.is_running);
        for (part, own_slot) in [(run, slot)].into_iter().chain(longer) {
            // A history that was fetched before a restart shows the run before as running. The two do not overlap.
            if !samples.is_empty() && end((part, own_slot)) <= known_from.0 + known_from.1 {
                break;
            }
            for (step, it) in part.slots.iter().enumerate().rev() {
                let time = part.start + own_slot * step as f64;
                // The first slot of a run may hold the peak of the run before it.
                if time < known_from.0 && (step > 0 || own_slot == slot) {
                    let (resident, working_set) = (it.memory_rss / bytes, it.memory / bytes);
                    let slot = ((time - now) / slot) as f32;
                    samples.push(Sample {
                        slot,
                        resident,
                        working_set,
                        heap: it.heap,
                        cpu: it.cpu,
                    });
                }
            }
            known_from = (part.start.min(known_from.0), own_slot);
        }
        samples.reverse();
        samples
    }
}
