//! Whether a history is long and complete enough to size from.

use std::collections::BTreeSet;
use std::fmt;

use tailfit_core::{DAY, HOUR, Millis, PodHistory, Series};

use crate::advice::percent;

/// A history must show a whole daily cycle, but for a few samples at its ends.
const LEAST_DAYS: f64 = 0.95;
/// From this length on, a history shows a weekly cycle too.
const WEEK_DAYS: f64 = 6.9;
/// A history of one day gets this much more margin than one of a week.
const SHORT_MARGIN: f64 = 0.25;
/// The share of all hours that must have a value.
const LEAST_HOURS: f64 = 0.75;
/// The share of the hours of a week that must have one, so that no gap hides a recurring peak.
const LEAST_HOURS_OF_WEEK: f64 = 0.9;
/// A history that ended earlier says too little about the present release.
const MOST_STALE: Millis = Millis::from_seconds(6.0 * 3600.0);
/// Values that are further apart have gaps between them.
const LONGEST_STEP: Millis = Millis::from_seconds(6.0 * 3600.0);
const LEAST_RUNS: usize = 3;

/// Why a history is not enough.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lack {
    NoData,
    Short(Millis),
    /// The share of the time that has no values.
    Gaps(f64),
    Stale(Millis),
    FewRuns,
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = |time: Millis| match time / HOUR {
            ..2.0 => format!("{:.0} min", time.seconds() / 60.0),
            hours => format!("{hours:.0} h"),
        };
        match *self {
            Self::NoData => write!(f, "there is no history"),
            Self::Short(time) => write!(f, "the history has {}, and needs a day", length(time)),
            Self::Gaps(share) => write!(f, "gaps take {} of the history", percent(share)),
            Self::Stale(time) => write!(f, "the history lacks the last {}", length(time)),
            Self::FewRuns => write!(f, "the history shows fewer than {LEAST_RUNS} runs"),
        }
    }
}

/// The time that a history covers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Coverage {
    pub first: Millis,
    pub last: Millis,
    pub step: Millis,
}

impl Coverage {
    /// Its step is that of the pod with the most values.
    pub fn of(all: &[&Series]) -> Option<Self> {
        let ranges = all.iter().filter_map(|it| it.range());
        let [first, last] = ranges.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])?;
        let step = all.iter().max_by_key(|it| it.values().count())?.step().min(LONGEST_STEP);
        Some(Self { first, last, step })
    }

    /// `end` is the time up to which there should be values. A job that `is_periodic` has gaps by design.
    pub fn checked(all: &[&Series], end: Millis, is_periodic: bool) -> Result<Self, Lack> {
        let this = Self::of(all).ok_or(Lack::NoData)?;
        if !is_periodic && end - this.last > MOST_STALE.max(this.step * 2.0) {
            return Err(Lack::Stale(end - this.last));
        } else if (this.last - this.first) / DAY < LEAST_DAYS {
            return Err(Lack::Short(this.last - this.first));
        }
        let width = this.step.max(HOUR);
        let position = |time: Millis| ((time - this.first) / width + 1e-6) as usize;
        let mut has_value = vec![false; position(this.last) + 1];
        for (time, _) in all.iter().flat_map(|it| it.points()) {
            has_value[position(time)] = true;
        }
        let filled = || (0..has_value.len()).filter(|at| has_value[*at]);
        if is_periodic {
            let runs = filled().filter(|at| *at == 0 || !has_value[at - 1]).count();
            return if runs.max(all.len()) < LEAST_RUNS { Err(Lack::FewRuns) } else { Ok(this) };
        }
        let week = ((DAY * 7.0 / width).round() as usize).clamp(1, has_value.len());
        let of_week = BTreeSet::from_iter(filled().map(|at| at % week)).len() as f64 / week as f64;
        let of_all = filled().count() as f64 / has_value.len() as f64;
        match of_all >= LEAST_HOURS && of_week >= LEAST_HOURS_OF_WEEK {
            true => Ok(this),
            false => Err(Lack::Gaps(1.0 - of_all)),
        }
    }

    pub fn length(&self) -> Millis {
        self.last - self.first + self.step
    }

    pub fn has_week(&self) -> bool {
        self.length() / DAY >= WEEK_DAYS
    }

    /// The share to add for the days of the week that it has not seen.
    pub fn short_margin(&self) -> f64 {
        SHORT_MARGIN * ((WEEK_DAYS - self.length() / DAY) / (WEEK_DAYS - 1.0)).clamp(0.0, 1.0)
    }
}

pub(crate) fn cpu_of(pods: &[PodHistory]) -> Vec<&Series> {
    pods.iter().map(|it| &it.cpu).collect()
}

pub(crate) fn memory_of(pods: &[PodHistory]) -> Vec<&Series> {
    pods.iter().map(|it| &it.memory).collect()
}

/// Whether the CPU of a container that runs all the time can be sized from these pods.
pub fn has_enough_history(pods: &[PodHistory], end: Millis) -> bool {
    Coverage::checked(&cpu_of(pods), end, false).is_ok()
}
