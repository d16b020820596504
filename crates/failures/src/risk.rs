//! What to do about a container that is likely to fail.

use std::collections::BTreeMap;

use rayon::prelude::*;
use tailfit_core::{ContainerRun, History, Mebibytes, Millis, OUT_OF_MEMORY, Restarts, Sequences};

use crate::exhaustion::{Forecast, Forecaster, Range};
use crate::life::Lives;
use crate::score::failures;
use crate::{CrashLoop, DataError, Driver, Model, Outlook, windows};

/// Memory growth is measured over this many of the last steps.
const GROWTH_STEPS: usize = 20;
/// The advised limit leaves room for that growth to go on for this many steps.
const HEADROOM_STEPS: usize = 60;
const HEADROOM: f64 = 1.25;
const MEMORY_STEP: Mebibytes = Mebibytes(16.0);

/// What a model says of one container.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Risk {
    /// The pod's namespace.
    pub namespace: String,
    /// Its pod.
    pub pod: String,
    /// The container's name.
    pub container: String,
    /// The probability of each label that the model knows. It is empty unless the container runs.
    pub probabilities: Vec<(String, f64)>,
    /// Those of the labels that are failures.
    pub failures: Vec<String>,
    /// The failure that is likely enough to warn of.
    pub warning: Option<String>,
    /// The channels that contribute most to the warning. Empty if the warning comes only from the forecaster.
    pub drivers: Vec<Driver>,
    /// The limit against which its memory was judged.
    pub limit: Option<Mebibytes>,
    /// The limit that it should have, if it is running out of memory.
    pub needed: Option<Mebibytes>,
    /// When it runs out of memory, if the forecaster warns of that.
    pub time_left: Option<Range<Millis>>,
    /// Whether it is the runtime's heap that runs out, before the container's limit.
    pub is_heap: bool,
    /// What will come of its restarts, if it has failed lately.
    pub outlook: Option<Outlook>,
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

impl Risk {
    fn of(key: [&str; 3]) -> Self {
        let [namespace, pod, container] = key.map(String::from);
        Self { namespace, pod, container, ..Self::default() }
    }

    /// If its restarts will keep failing.
    pub fn crash_loop(&self) -> Option<&CrashLoop> {
        self.outlook.as_ref()?.crash_loop()
    }

    /// What the user should do, if there is a warning.
    pub fn advice(&self) -> Option<String> {
        let advice = match (self.warning.as_deref()?, self.limit.zip(self.needed)) {
            (OUT_OF_MEMORY, _) if self.is_heap => {
                "Its heap is filling, which a higher memory limit alone does not help. Find the leak, or raise -Xmx or --max-old-space-size with the limit."
            }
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

    /// The risk of each running container, in the order of [`Self::running`], and then of those that have restarted and
    /// do not run. The `earlier` histories reach further back, in ever longer slots.
    pub fn risks<'a>(
        &self,
        history: &'a History,
        earlier: impl Iterator<Item = &'a History>,
    ) -> Result<Vec<Risk>, DataError> {
        let ((runs, data), failures) = (self.running(history), failures(&self.labels));
        let lives = Lives::new([history].into_iter().chain(earlier));
        let one = |forecaster: &mut Option<Forecaster>, run: &&ContainerRun| {
            forecast(forecaster.as_mut()?, &lives, run, history.slot)
        };
        let forecasts: Vec<_> = runs.par_iter().map_with(Forecaster::shipped().ok(), one).collect();
        let all = self.predict_with(&data, &forecasts)?;
        let classified = |it: &Vec<f64>| self.warning(it).filter(|_| !self.is_forecast);
        let warnings: Vec<Option<usize>> = all.iter().map(classified).collect();
        let windows = data.windows.iter().zip(&warnings);
        let windows = windows.filter_map(|(it, warning)| warning.map(|_| it.clone())).collect();
        let warned = Sequences { windows, channels: data.channels.clone(), slot: data.slot };
        let mut drivers =
            self.drivers(&warned, &Vec::from_iter(warnings.iter().flatten().copied()))?.into_iter();
        let mut restarted = BTreeMap::from_iter(history.restarts.iter().map(|it| (it.key(), it)));
        let mut risks = Vec::new();
        for (at, (run, all)) in runs.into_iter().zip(all).enumerate() {
            let (forecast, classified) = (forecasts[at].filter(Forecast::warns), warnings[at]);
            let of_forecast = forecast.map(|_| OUT_OF_MEMORY.into());
            let warning = of_forecast.or(classified.map(|it| self.labels[it].clone()));
            let is_heap = forecast.is_some_and(|it| it.is_heap);
            // A heap's size is fixed at the start, so a higher limit would not help it.
            let needs_memory = warning.as_deref() == Some(OUT_OF_MEMORY) && !is_heap;
            let labelled = self.labels.iter().cloned().zip(all);
            risks.push(Risk {
                probabilities: labelled.collect(),
                failures: failures.iter().map(|it| it.to_string()).collect(),
                drivers: classified.and_then(|_| drivers.next()).unwrap_or_default(),
                limit: run.limit_at(run.steps()),
                needed: enough_memory(run).filter(|_| needs_memory),
                time_left: forecast.map(|it| it.slots_left.map(|slots| history.slot * slots)),
                outlook: restarted.remove(&run.key()).map(|it| outlook(it, &lives)),
                warning,
                is_heap,
                ..Risk::of(run.key())
            });
        }
        let not_running =
            |it: &Restarts| Risk { outlook: Some(outlook(it, &lives)), ..Risk::of(it.key()) };
        risks.extend(restarted.into_values().map(not_running));
        Ok(risks)
    }
}

/// Judges memory against the limit, or against the level at which the run before died of its heap.
fn forecast(
    forecaster: &mut Forecaster,
    lives: &Lives<'_>,
    run: &ContainerRun,
    slot: Millis,
) -> Option<Forecast> {
    let heap = lives.heap_ceiling(run);
    let forecast =
        forecaster.forecast(&lives.samples((run, slot), heap.or(run.limit_at(run.steps()))))?;
    Some(Forecast { is_heap: forecast.is_heap || heap.is_some(), ..forecast })
}

/// What will come of each container that has restarted in `history`.
pub fn outlooks(history: &History) -> Vec<(&Restarts, Outlook)> {
    let lives = Lives::new([history].into_iter());
    history.restarts.iter().map(|it| (it, outlook(it, &lives))).collect()
}

fn outlook(restarts: &Restarts, lives: &Lives<'_>) -> Outlook {
    // The run that failed last may have been too short to have metrics. An earlier one must not stand for it.
    let starts = restarts.times.iter().rev().nth(usize::from(!restarts.is_down));
    let since = starts.copied().unwrap_or(restarts.now - Restarts::WINDOW);
    Outlook::of(restarts, lives.last_growth(restarts.key(), since))
}
