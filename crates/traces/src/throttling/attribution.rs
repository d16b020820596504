//! Decides which pod was throttled, when more than one could have caused a pause.

use rustc_hash::FxHashMap;
use tailfit_core::{Name, Nanos};

use super::pause::{CallTimes, Pause, PauseKind, PodEpoch};
use super::phase::PhaseWindow;

/// The phase window of each throttled pod. Either end of a call may cause its gap, so pauses in a
/// pod's own time are used first, then calls that waited to be served, and last replies.
pub(super) fn windows(long: &[Pause]) -> FxHashMap<PodEpoch, PhaseWindow> {
    let clustered = |pod_of: &dyn Fn(&Pause) -> Option<PodEpoch>| -> Vec<(PodEpoch, PhaseWindow)> {
        let mut by_pod: FxHashMap<PodEpoch, Vec<(Nanos, Nanos)>> = FxHashMap::default();
        for pause in long {
            if let Some(pod) = pod_of(pause) {
                by_pod.entry(pod).or_default().push(pause.held());
            }
        }
        by_pod.into_iter().filter_map(|(pod, held)| Some((pod, PhaseWindow::of(&held)?))).collect()
    };
    let is_own = |pause: &Pause| pause.group.2 == PauseKind::Own;
    let own: FxHashMap<PodEpoch, PhaseWindow> =
        clustered(&|pause| is_own(pause).then_some(pause.pod)).into_iter().collect();

    let mut windows = own.clone();
    let inbound = clustered(&|pause| pause.held_inbound().then_some(pause.pod));
    let either = clustered(&|pause| (pause.held_inbound() || is_own(pause)).then_some(pause.pod));
    for (pod, window) in inbound.into_iter().chain(either) {
        let mut callers =
            long.iter().filter(|pause| pause.pod == pod).filter_map(|pause| pause.call);
        let is_caused_by_caller = |call: CallTimes| {
            own.get(&call.caller).is_some_and(|theirs| window.coincides_with(*theirs))
        };
        if own.contains_key(&pod) || !callers.any(is_caused_by_caller) {
            windows.insert(pod, window);
        }
    }

    let unexplained_return = |pause: &Pause| {
        let call =
            pause.call.filter(|_| !pause.held_inbound() && !windows.contains_key(&pause.pod));
        call.map(|call| call.caller)
    };
    for (pod, window) in clustered(&unexplained_return) {
        windows.entry(pod).or_insert(window);
    }
    windows
}

/// Maps pods that only waited for a throttled service to that service. A throttled pod delays the
/// calls that come to it. A pod that pauses in step with it, but accepts its own calls promptly,
/// must be calling it without a span.
pub(super) fn indirect_causes(
    long: &[Pause],
    windows: &FxHashMap<PodEpoch, PhaseWindow>,
    is_called: impl Fn(Name) -> bool,
) -> FxHashMap<PodEpoch, Name> {
    let mut held_calls: FxHashMap<PodEpoch, usize> = FxHashMap::default();
    let in_window = |pause: &&Pause| {
        windows.get(&pause.pod).is_some_and(|w| w.padded().contains(pause.held().1))
    };
    for pause in long.iter().filter(|pause| pause.held_inbound()).filter(in_window) {
        *held_calls.entry(pause.pod).or_default() += 1;
    }
    let source = |(pod, window): (&PodEpoch, &PhaseWindow)| {
        let in_step = held_calls.iter().filter(|(other, _)| {
            other.service != pod.service
                && other.epoch == pod.epoch
                && windows[other].coincides_with(*window)
        });
        let (source, _) = in_step.max_by_key(|(other, calls)| (**calls, other.service))?;
        (is_called(pod.service) && !held_calls.contains_key(pod)).then_some((*pod, source.service))
    };
    windows.iter().filter_map(source).collect()
}
