//! Cuts containers' lives into windows, and labels each by what came after it.

use std::collections::BTreeMap;

use tailfit_core::naming::family;
use tailfit_core::{COMPLETED, ContainerRun, History, Millis, RUNNING, Sequences, Window};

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
        let ending = last_leads.filter_map(|it| Some((it, run.end.as_deref()?)));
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
    let all = sequences(history, windows);
    let measured =
        Vec::from_iter(all.channels.iter().filter(|it| history.has_gpu || *it != "gpu").cloned());
    all.with_channels(&measured).unwrap_or(all)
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
