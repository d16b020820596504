//! Cuts containers' lives into windows, and labels each by what came after it.

use std::collections::BTreeMap;

use tailfit_core::naming::family;
use tailfit_core::{
    COMPLETED, ContainerRun, History, Millis, OUT_OF_MEMORY, RUNNING, Sequences, Window,
};

/// The length of a window, as in the paper.
pub const USUAL_STEPS: usize = 60;
/// A container with fewer steps shows no trend.
const FEWEST_STEPS: usize = 3;
/// A warning within this many leads of a failure is not a false alarm, so no window there is labelled `Running`.
const GRACE_LEADS: usize = 3;
/// Caps the `Running` windows of one container, so that long-lived containers do not dominate the data.
const MOST_RUNNING: usize = 20;
/// Long-lived containers also get a window at each of these ages, in steps.
const YOUNG_AGES: [usize; 5] = [FEWEST_STEPS, 6, 12, 24, 48];

/// The window of up to `steps` steps that ends just before step `until`.
fn window(run: &ContainerRun, slot: Millis, until: usize, steps: usize) -> Window {
    let from = until.saturating_sub(steps);
    Window {
        id: run.name(),
        container: Some(format!("{}#{:.0}", run.name(), run.start.seconds())),
        family: Some(family(&run.pod)),
        start: Some(run.start + slot * from as f64),
        series: run.channels(from..until),
        ..Window::default()
    }
}

/// A window is labelled with its container's end if that end comes within this many steps.
pub fn horizon(lead: usize) -> usize {
    lead + lead.div_ceil(2)
}

/// Labelled windows of up to `steps` steps. Each ends at least `lead` steps before its container did. If a container's
/// end is unknown, its last windows are left out.
pub fn labelled(history: &History, steps: usize, lead: usize) -> Sequences {
    let (stride, horizon, mut windows) = (lead.div_ceil(2).max(1), horizon(lead), Vec::new());
    for run in &history.runs {
        let Some(longest) = run.steps().checked_sub(FEWEST_STEPS) else { continue };
        let last_leads = (lead..=horizon.min(longest)).step_by(stride);
        let ending = last_leads.filter_map(|it| Some((it, end_label(run)?)));
        let first = stride
            + if run.end.as_deref() == Some(COMPLETED) { horizon } else { GRACE_LEADS * lead };
        let running = (first..=longest)
            .step_by(stride.max((longest + 1).saturating_sub(first).div_ceil(MOST_RUNNING)));
        // Without these, only containers that die young would have short windows.
        let ages = YOUNG_AGES.iter().filter(|_| longest > first + stride * MOST_RUNNING);
        let young = ages.filter_map(|age| run.steps().checked_sub(*age));
        let running = running.chain(young.filter(|it| *it >= first));
        let leads: BTreeMap<usize, &str> = ending.chain(running.map(|it| (it, RUNNING))).collect();
        for (left, label) in leads.into_iter().rev() {
            let until = run.steps() - left;
            let end = run.start + history.slot * (until - 1) as f64;
            windows.push(Window {
                id: format!("{}@{:.0}", run.name(), end.seconds()),
                label: Some(label.into()),
                lead: run.end.as_ref().map(|_| history.slot * left as f64),
                ..window(run, history.slot, until, steps)
            });
        }
    }
    measured(history, windows)
}

/// A runtime that dies of a full heap ends as `Error`, and has the same fault as one that is killed for its memory.
fn end_label(run: &ContainerRun) -> Option<&str> {
    run.end
        .as_deref()
        .map(|it| if it == "Error" && run.ends_with_full_heap() { OUT_OF_MEMORY } else { it })
}

/// One window for each run, up to its end, with Kubernetes' reason as its label.
pub fn whole(history: &History) -> Sequences {
    let one = |run: &ContainerRun| {
        let end = run.start + history.slot * (run.steps() - 1) as f64;
        Window {
            id: format!("{}@{:.0}", run.name(), end.seconds()),
            label: Some(run.end.as_deref().unwrap_or(RUNNING).into()),
            lead: run.end.as_ref().map(|_| Millis::ZERO),
            ..window(run, history.slot, run.steps(), run.steps())
        }
    };
    measured(
        history,
        history.runs.iter().filter(|it| it.steps() >= FEWEST_STEPS).map(one).collect(),
    )
}

/// Leaves out the GPU and the heap if no container has one.
fn measured(history: &History, windows: Vec<Window>) -> Sequences {
    let has_heap = history.runs.iter().flat_map(|it| &it.slots).any(|it| it.heap > 0.0);
    let is_measured =
        |it: &&String| (history.has_gpu || *it != "gpu") && (has_heap || *it != "heap");
    let all = sequences(history, windows);
    all.with_channels(&Vec::from_iter(all.channels.iter().filter(is_measured).cloned()))
        .unwrap_or(all)
}

fn sequences(history: &History, windows: Vec<Window>) -> Sequences {
    let channels = ContainerRun::CHANNELS.map(Into::into).into();
    Sequences { channels, slot: Some(history.slot), windows }
}

/// The containers that run now, and the last `steps` of each.
pub fn running(history: &History, steps: usize) -> (Vec<&ContainerRun>, Sequences) {
    let runs: Vec<&ContainerRun> =
        history.runs.iter().filter(|it| it.is_running && it.steps() >= FEWEST_STEPS).collect();
    let windows = runs.iter().map(|it| window(it, history.slot, it.steps(), steps)).collect();
    (runs, sequences(history, windows))
}
