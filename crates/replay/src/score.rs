//! How one candidate did, over all the stretches that were played.

use tailfit_core::{Cores, Millis};

use crate::recorder::Recorder;
use crate::{DecisionRecord, Point, RunResult, ServiceScore, Stretch};

/// Latency has settled once every window of this length has met the objectives for [`SETTLED_FOR`].
const SETTLING_WINDOW: Millis = Millis::from_seconds(10.0);
const SETTLED_FOR: Millis = Millis::from_seconds(60.0);

/// One candidate's result. Where load was scaled down, CPU and rates are scaled back up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Score {
    /// The CPU requested over the whole workload. A pod that uses more than it requests is charged its use.
    pub core_hours: f64,
    /// The share of windows that met the objective, or the worst objective's share.
    pub attainment: f64,
    /// That objective's windows.
    pub windows: Vec<Window>,
    /// How long latency took to settle after the workload's step, if it has one.
    pub settle: Option<Millis>,
    /// By id.
    pub services: Vec<ServiceScore>,
    /// The stretches, end to end.
    pub timeline: Vec<Point>,
    /// Empty for a controller with no guard.
    pub decisions: Vec<DecisionRecord>,
}

/// A minute, or several if requests were few.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// When it begins.
    pub start: Millis,
    /// How many windows it stands for.
    pub weight: f64,
    /// Whether it met the objective.
    pub is_met: bool,
}

impl Window {
    /// The share of `windows` that were met.
    pub fn attainment<'a>(windows: impl IntoIterator<Item = &'a Window>) -> f64 {
        let add = |(met, all): (f64, f64), it: &Window| {
            (met + it.weight * f64::from(it.is_met), all + it.weight)
        };
        let (met, all) = windows.into_iter().fold((0.0, 0.0), add);
        if all > 0.0 { met / all } else { 1.0 }
    }
}

impl Score {
    pub(crate) fn of(
        stretches: &[Stretch],
        parts: Vec<RunResult>,
        objectives: usize,
        scale: f64,
    ) -> Self {
        let windows_of = |objective: usize| -> Vec<Window> {
            let each = stretches.iter().zip(&parts).flat_map(|(stretch, part)| {
                let Stretch { start: first, weight, .. } = *stretch;
                let windows = part.windows[objective].iter();
                windows.map(move |&(start, is_met)| Window { start: first + start, weight, is_met })
            });
            each.collect()
        };
        let by_attainment = |a: &Vec<Window>, b: &Vec<Window>| {
            Window::attainment(a).total_cmp(&Window::attainment(b))
        };
        let windows = (0..objectives).map(windows_of).min_by(by_attainment).unwrap_or_default();
        let whole: Millis = stretches.iter().map(|it| it.length * it.weight).sum();

        let mut score =
            Self { attainment: Window::attainment(&windows), windows, ..Self::default() };
        for (stretch, part) in stretches.iter().zip(parts) {
            let share = stretch.length * stretch.weight / whole / scale;
            score.services.resize(part.services.len(), ServiceScore::default());
            for (sum, own) in score.services.iter_mut().zip(&part.services) {
                sum.cpu += own.cpu * share;
                sum.replicas += own.replicas * share;
                sum.changes += own.changes;
                sum.resizes += own.resizes;
            }
            let scaled = |it: Point| Point { rate: it.rate / scale, cpu: it.cpu / scale, ..it };
            score.timeline.extend(part.timeline.into_iter().map(scaled));
            score.decisions.extend(part.decisions);
        }
        score.core_hours = score.cpu().0 * whole.seconds() / 3600.0;
        score
    }

    /// The mean CPU requested.
    pub fn cpu(&self) -> Cores {
        self.services.iter().map(|service| service.cpu).sum()
    }

    /// How often any service's replicas changed.
    pub fn changes(&self) -> u32 {
        self.services.iter().map(|service| service.changes).sum()
    }
}

/// From the start of a run of `length` to the first settled minute, or all of it if there is none.
pub(crate) fn settling(recorder: &Recorder<'_>, length: Millis) -> Millis {
    let mut misses: Vec<(Millis, Millis)> = Vec::new();
    for windows in recorder.windows(SETTLING_WINDOW) {
        let ends = windows.iter().skip(1).map(|it| it.0).chain([length]);
        misses
            .extend(windows.iter().zip(ends).filter(|(it, _)| !it.1).map(|(it, end)| (it.0, end)));
    }
    misses.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
    let later = |settled: Millis, (start, end): (Millis, Millis)| {
        if start < settled + SETTLED_FOR { settled.max(end) } else { settled }
    };
    let settled = misses.into_iter().fold(Millis::ZERO, later);
    if settled + SETTLED_FOR <= length { settled } else { length }
}
