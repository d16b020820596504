//! What to do about a container that is likely to fail.

use tailfit_core::{ContainerRun, History, Mebibytes, OUT_OF_MEMORY, Sequences};

use crate::score::failures;
use crate::{DataError, Driver, Model, windows};

/// Memory growth is measured over this many of the last steps.
const GROWTH_STEPS: usize = 20;
/// The advised limit leaves room for that growth to go on for this many steps.
const HEADROOM_STEPS: usize = 60;
/// Memory is nearing its limit if it is above this share of the limit, and the trend of the last `TREND_STEPS` reaches
/// the limit within `AHEAD_STEPS`.
const NEAR_SHARE: f32 = 0.75;
const TREND_STEPS: usize = 5;
const AHEAD_STEPS: f32 = 10.0;
const HEADROOM: f64 = 1.25;
const MEMORY_STEP: Mebibytes = Mebibytes(16.0);

/// What a model says of one running container.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Risk {
    /// The pod's namespace.
    pub namespace: String,
    /// Its pod.
    pub pod: String,
    /// The container's name.
    pub container: String,
    /// The probability of each failure that the model knows.
    pub probabilities: Vec<(String, f64)>,
    /// The failure that is likely enough to warn of.
    pub warning: Option<String>,
    /// The channels that contribute most to the warning. Empty if the warning comes only from the memory trend.
    pub drivers: Vec<Driver>,
    /// The limit against which its memory was judged.
    pub limit: Option<Mebibytes>,
    /// The limit that it should have, if it is running out of memory.
    pub needed: Option<Mebibytes>,
}

/// A memory limit with headroom above the peak, and with room for the present growth to continue for one window.
pub fn enough_memory(run: &ContainerRun) -> Option<Mebibytes> {
    let known: Vec<(usize, Mebibytes)> =
        run.memory().enumerate().filter_map(|(at, it)| Some((at, it?))).collect();
    let (&(end, last), limit) = (known.last()?, run.limit_at(run.steps())?);
    let &(start, earlier) = known.iter().find(|(at, _)| at + GROWTH_STEPS >= end)?;
    let growth = (last - earlier).max(Mebibytes::ZERO) / (end - start).max(1) as f64;
    let peak = known.iter().map(|it| it.1).fold(limit, Mebibytes::max);
    let needed = (peak * HEADROOM).max(last + growth * HEADROOM_STEPS as f64);
    Some(MEMORY_STEP * (needed / MEMORY_STEP).ceil())
}

/// Training windows never include the last steps before a kill, so no model has seen them. This rule covers those
/// steps.
fn is_nearing_limit(run: &ContainerRun) -> bool {
    let steps = run.steps();
    let limit = run.limit_at(steps).map_or(f32::NAN, |it| it.bytes() as f32);
    let recent = &run.slots[steps.saturating_sub(TREND_STEPS + 1)..];
    let shares = recent.iter().map(|it| it.memory_rss / limit).enumerate();
    match Vec::from_iter(shares.filter(|it| !it.1.is_nan()))[..] {
        [(start, first), _, .., (end, last)] => {
            last >= NEAR_SHARE && last + (last - first) / (end - start) as f32 * AHEAD_STEPS >= 1.0
        }
        _ => false,
    }
}

impl Risk {
    /// What the user should do, if there is a warning.
    pub fn advice(&self) -> Option<String> {
        let advice = match (self.warning.as_deref()?, self.limit.zip(self.needed)) {
            (OUT_OF_MEMORY, Some((Mebibytes(limit), Mebibytes(needed)))) => &format!(
                "Raise its memory limit from {limit:.0}Mi to {needed:.0}Mi. If it leaks, that only buys time."
            ),
            (OUT_OF_MEMORY, None) => {
                "It has no memory limit. Set its memory request to what it uses, or give its node more memory."
            }
            _ => {
                "A restart is unlikely to help. Look at its logs, its input and its configuration."
            }
        };
        Some(advice.into())
    }
}

impl Model {
    /// The containers that run now, and their windows with the model's channels.
    pub fn running<'a>(&self, history: &'a History) -> (Vec<&'a ContainerRun>, Sequences) {
        let (runs, all) = windows::running(history, self.steps());
        (runs, all.with_channels(&self.channels).unwrap_or(all))
    }

    /// The risk of each running container, in the order of [`Self::running`].
    pub fn risks(&self, history: &History) -> Result<Vec<Risk>, DataError> {
        let ((runs, data), failures) = (self.running(history), failures(&self.labels));
        let all = self.predict(&data)?;
        let warnings: Vec<Option<usize>> = all.iter().map(|it| self.warning(it)).collect();
        let windows = data.windows.iter().zip(&warnings);
        let windows = windows.filter_map(|(it, warning)| warning.map(|_| it.clone())).collect();
        let warned = Sequences { windows, channels: data.channels.clone(), slot: data.slot };
        let mut drivers =
            self.drivers(&warned, &Vec::from_iter(warnings.iter().flatten().copied()))?.into_iter();
        let risk = |((run, all), warning): ((&ContainerRun, Vec<f64>), Option<usize>)| {
            let drivers = warning.and_then(|_| drivers.next()).unwrap_or_default();
            let by_trend = || is_nearing_limit(run).then(|| OUT_OF_MEMORY.into());
            let warning = warning.map(|it| self.labels[it].clone()).or_else(by_trend);
            let labelled = self.labels.iter().cloned().zip(all);
            Risk {
                namespace: run.namespace.clone(),
                pod: run.pod.clone(),
                container: run.container.clone(),
                probabilities: labelled.filter(|it| failures.contains(&it.0.as_str())).collect(),
                drivers,
                limit: run.limit_at(run.steps()),
                needed: enough_memory(run).filter(|_| warning.as_deref() == Some(OUT_OF_MEMORY)),
                warning,
            }
        };
        Ok(runs.into_iter().zip(all).zip(warnings).map(risk).collect())
    }
}
