//! Finds CFS throttling from its signature: long pauses that end at one phase of a 100 ms cycle.
//!
//! Visits are built twice: once to fill a [`PauseLog`], and again to mark the stalls that
//! [`Throttling`] finds.

mod attribution;
mod concurrency;
mod pause;
mod phase;

use rustc_hash::FxHashMap;
use tailfit_core::{Name, Nanos, hash, stats};

use concurrency::Concurrency;
use pause::{Group, PodEpoch};
pub(crate) use pause::{Pause, PauseKind};
use phase::PhaseWindow;

/// A pause must be this much longer than usual to count as a stall.
const LONG: Nanos = Nanos(10_000_000);
/// The part of a pause that was throttling.
pub(crate) struct Stall {
    pub length: Nanos,
    /// The service that was throttled.
    pub service: Name,
    /// For the gap around a call: whether the caller was throttled, and not the callee.
    pub is_in_caller: bool,
}

/// The length of every pause, and the pauses that are long enough to be stalls.
#[derive(Default)]
pub(crate) struct PauseLog {
    lengths: FxHashMap<Group, Vec<f64>>,
    candidates: Vec<Pause>,
}

impl PauseLog {
    pub fn add(&mut self, pause: Pause) {
        self.lengths.entry(pause.group).or_default().push(pause.length.0 as f64);
        if pause.length > LONG {
            self.candidates.push(pause);
        }
    }

    /// Each traced request stands for `weight` real ones.
    pub fn throttling(self, weight: f64) -> Throttling {
        let usual = self.lengths.into_iter().map(|(group, all)| (group, usual_length(all)));
        let usual: FxHashMap<Group, Nanos> = usual.collect();
        let mut long = self.candidates;
        long.retain(|pause| pause.length > usual[&pause.group] + LONG);
        let windows = attribution::windows(&long);
        let is_called =
            |service| usual.keys().any(|group| group.0 == service && group.2 == PauseKind::Gap);
        let indirect_causes = attribution::indirect_causes(&long, &windows, is_called);
        let mut concurrency: FxHashMap<PodEpoch, Concurrency> = FxHashMap::default();
        for pause in long.iter().filter(|pause| pause.group.2 == PauseKind::Own) {
            concurrency.entry(pause.pod).or_default().add(pause.during);
        }
        concurrency.values_mut().for_each(Concurrency::sort);
        let tallies = FxHashMap::default();
        let mut throttling =
            Throttling { weight, concurrency, usual, windows, indirect_causes, tallies };
        for pause in &long {
            for (pod, window) in throttling.possible_causes(pause) {
                let tally = throttling.tallies.entry((pod, pause.class())).or_default();
                tally[usize::from(window.padded().contains(pause.held().1))] += 1.0;
            }
        }
        throttling
    }
}

/// The median of the lengths that are not far above the shortest, which stalls cannot inflate.
fn usual_length(mut lengths: Vec<f64>) -> Nanos {
    let short = stats::quantile(&mut lengths, 0.1).unwrap_or(0.0);
    lengths.retain(|length| *length <= short + LONG.0 as f64);
    Nanos(stats::quantile(&mut lengths, 0.5).unwrap_or(0.0) as i64)
}

/// Which pods were throttled, and at which phase of the CFS period.
pub(crate) struct Throttling {
    weight: f64,
    concurrency: FxHashMap<PodEpoch, Concurrency>,
    usual: FxHashMap<Group, Nanos>,
    windows: FxHashMap<PodEpoch, PhaseWindow>,
    /// Pods that only waited, in their own time, for another service that was throttled.
    indirect_causes: FxHashMap<PodEpoch, Name>,
    /// How many long pauses ended outside and inside a pod's window.
    tallies: FxHashMap<(PodEpoch, (Group, u32)), [f64; 2]>,
}

impl Throttling {
    /// The throttled pods that could have caused a pause.
    fn possible_causes(&self, pause: &Pause) -> Vec<(PodEpoch, PhaseWindow)> {
        let pods = std::iter::once(pause.pod).chain(pause.call.map(|call| call.caller));
        let is_possible =
            |pod: &PodEpoch| pause.call.is_none() || !self.indirect_causes.contains_key(pod);
        pods.filter(is_possible).filter_map(|pod| Some((pod, *self.windows.get(&pod)?))).collect()
    }

    /// `None` if throttling did not cause the pause.
    pub fn stall(&self, pause: &Pause) -> Option<Stall> {
        let usual = *self.usual.get(&pause.group).filter(|usual| pause.length > **usual + LONG)?;
        let (from, to) = pause.held();
        let caused = |(pod, window): &(PodEpoch, PhaseWindow)| {
            let [outside, inside] =
                self.tallies.get(&(*pod, pause.class())).copied().unwrap_or_default();
            // Some ordinary long pauses end in the window by chance, so that many are not counted
            // as stalls.
            let share = window.padded().share();
            let by_chance = outside * share / (1.0 - share);
            window.padded().contains(to)
                && window.opens_during(from, to)
                && hash::unit(hash::mix(0, to.0 as u64)) * inside > by_chance
        };
        let (pod, window) = self.possible_causes(pause).into_iter().find(caused)?;
        // Inside the window the pod was working, on this request and on those queued with it.
        let concurrency = self.concurrency.get(&pod).filter(|_| pause.group.2 == PauseKind::Own);
        let share = concurrency
            .map_or(0.0, |concurrency| concurrency.share_during(pause.during, self.weight));
        let worked = (window.overlap(from, to).millis() * share).nanos();
        let service = self.indirect_causes.get(&pod).copied().unwrap_or(pod.service);
        let length = pause.length - usual.max(worked);
        Some(Stall { length, service, is_in_caller: pod != pause.pod })
    }
}
