//! Describes an OpenWhisk action from its recorded runs, and recommends its limits.
//!
//! A platform does not say how much memory a run used, so no size is recommended that has not been
//! measured, unless the action runs out of memory.

use std::collections::BTreeMap;

use tailfit_core::prose::counted;
use tailfit_core::{
    ActionLimits, Activation, Exit, FunctionConfig, LoadProfile, MINUTE, Mebibytes, Millis, Rps,
    stats,
};

/// A memory size counts as measured after this many warm runs.
const FEWEST_RUNS: usize = 5;
/// The time-out is lowered only after this many successful runs.
const RUNS_FOR_TIMEOUT: usize = 100;
const TIMEOUT_MULTIPLE: f64 = 3.0;
/// A change of limits makes every container cold, so it must save at least this share.
const LEAST_SAVING: f64 = 0.1;
/// A recommended size may have a failure rate this much higher than the present size.
const MORE_FAILURES: f64 = 0.01;
/// The most that a stock OpenWhisk allows.
const STOCK_MOST: ActionLimits =
    ActionLimits { memory: Mebibytes(512.0), timeout: Millis(300_000.0) };

/// The runs at one memory limit.
#[derive(Clone, Debug, Default)]
pub struct Size {
    /// The memory limit.
    pub memory: Mebibytes,
    /// The duration of each successful warm run, shortest first.
    pub warm: Vec<f64>,
    /// The extra latency of each cold run, over the median warm run.
    pub cold: Vec<f64>,
    /// The runs that ran out of memory.
    pub out_of_memory: usize,
    /// The share of its runs that failed in any way.
    pub failed_share: f64,
}

fn median(values: &[f64]) -> Option<Millis> {
    stats::quantile(&mut values.to_vec(), 0.5).map(Millis)
}

impl Size {
    fn of(memory: Mebibytes, runs: &[&Activation]) -> Self {
        let answered = runs.iter().filter(|it| it.exit == Exit::Answered);
        let (cold, warm): (Vec<&Activation>, Vec<&Activation>) =
            answered.partition(|it| it.init.is_some());
        let usual = median(&Vec::from_iter(warm.iter().map(|it| it.latency().0)));
        let extra = |it: &&Activation| (it.latency() - usual.unwrap_or(it.run)).0.max(0.0);
        let mut warm: Vec<f64> = warm.iter().map(|it| it.run.0).collect();
        warm.sort_by(f64::total_cmp);
        let out_of_memory = runs.iter().filter(|it| it.exit == Exit::OutOfMemory).count();
        let failed_share = stats::mean(runs.iter().map(|it| f64::from(it.exit != Exit::Answered)));
        Self { memory, warm, cold: cold.iter().map(extra).collect(), out_of_memory, failed_share }
    }

    /// The slowest run is left out, so that one outlier decides nothing.
    pub fn warm_quantile(&self, share: f64) -> Option<Millis> {
        let kept = self.warm.len() - usize::from(self.warm.len() > 2);
        stats::quantile(&mut self.warm[..kept].to_vec(), share).map(Millis)
    }

    /// What a cold start usually adds.
    pub fn cold_start(&self) -> Option<Millis> {
        median(&self.cold)
    }

    fn is_proven(&self) -> bool {
        self.warm.len() >= FEWEST_RUNS && self.out_of_memory == 0
    }

    /// Memory times time, as platforms bill.
    fn price(&self) -> f64 {
        self.memory.0 * median(&self.warm).map_or(f64::INFINITY, |it| it.0.max(1.0))
    }
}

/// One action's runs.
pub struct Action<'a> {
    /// Its name.
    pub name: &'a str,
    runs: Vec<&'a Activation>,
    /// Its runs by memory limit, smallest limit first.
    pub sizes: Vec<Size>,
}

impl<'a> Action<'a> {
    /// Groups activations by action, in the order of the actions' names.
    pub fn all(activations: &'a [Activation]) -> Vec<Self> {
        let mut by_name: BTreeMap<&str, Vec<&Activation>> = BTreeMap::new();
        activations.iter().for_each(|it| by_name.entry(&it.action).or_default().push(it));
        let action = |(name, mut runs): (&'a str, Vec<&'a Activation>)| {
            runs.sort_by(|a, b| a.limits.memory.0.total_cmp(&b.limits.memory.0));
            let alike = runs.chunk_by(|a, b| a.limits.memory == b.limits.memory);
            let sizes = alike.map(|runs| Size::of(runs[0].limits.memory, runs)).collect();
            Self { name, runs, sizes }
        };
        by_name.into_iter().map(action).collect()
    }

    /// How many runs there were.
    pub fn count(&self) -> usize {
        self.runs.len()
    }

    /// The share of its runs that answered within `objective`.
    pub fn attainment(&self, objective: Millis) -> f64 {
        let is_met = |it: &Activation| it.exit == Exit::Answered && it.latency() <= objective;
        stats::mean(self.runs.iter().map(|it| f64::from(is_met(it))))
    }

    fn size(&self, memory: Mebibytes) -> Option<&Size> {
        self.sizes.iter().find(|it| it.memory == memory)
    }

    /// Describes the action at this memory limit, or at the limit with the most warm runs if this one has too few.
    /// `None` if no run succeeded.
    pub fn config(&self, memory: Mebibytes) -> Option<FunctionConfig> {
        let measured = self.size(memory).filter(|it| it.warm.len() >= FEWEST_RUNS);
        let size = measured.or(self.sizes.iter().max_by_key(|it| it.warm.len()))?;
        // An action that is called rarely is always cold.
        let answered = self.runs.iter().filter(|it| it.exit == Exit::Answered);
        let mut all: Vec<f64> = answered.map(|it| it.run.0).collect();
        let mut point = |share| {
            let of_all = || stats::quantile(&mut all, share).map(Millis);
            Some((share, size.warm_quantile(share).or_else(of_all)?))
        };
        let durations =
            [0.01, 0.25, 0.5, 0.75, 0.99].into_iter().map(&mut point).collect::<Option<_>>()?;
        let usual = FunctionConfig::new(self.name.into(), durations);
        let cold_start = size.cold_start().or_else(|| self.sizes.iter().find_map(Size::cold_start));
        Some(FunctionConfig { memory, cold_start: cold_start.unwrap_or(usual.cold_start), ..usual })
    }

    /// The limits that it should have, and why.
    pub fn recommend(&self, present: ActionLimits, objective: Millis) -> (ActionLimits, String) {
        let ((memory, why_memory), (timeout, why_timeout)) =
            (self.memory(present.memory, objective), self.timeout(present.timeout));
        (ActionLimits { memory, timeout }, format!("{why_memory} {why_timeout}"))
    }

    fn memory(&self, present: Mebibytes, objective: Millis) -> (Mebibytes, String) {
        let own = self.size(present);
        let failed_now = own.map_or(0.0, |it| it.failed_share);
        let too_small = self.sizes.iter().rfind(|it| it.out_of_memory > 0);
        let proven = self.sizes.iter().filter(|it| {
            it.is_proven()
                && it.failed_share <= failed_now + MORE_FAILURES
                && too_small.is_none_or(|small| it.memory > small.memory)
        });
        let is_fast = |it: &&Size| it.warm_quantile(0.99).is_some_and(|it| it <= objective);
        let cheapest =
            proven.clone().filter(is_fast).min_by(|a, b| a.price().total_cmp(&b.price()));
        if let Some(own) = own.filter(|it| it.out_of_memory > 0) {
            let doubled = (present * 2.0).min(STOCK_MOST.memory).max(present);
            let memory = cheapest.map_or(doubled, |it| it.memory);
            let rest = if memory > present { "" } else { ", and a stock OpenWhisk allows no more" };
            let runs = counted(own.out_of_memory, "run");
            return (memory, format!("{runs} ran out of memory{rest}."));
        }
        let Some(own) = own.filter(|it| it.is_proven()) else {
            return (present, format!("This memory limit has fewer than {FEWEST_RUNS} warm runs."));
        };
        match cheapest {
            None => (present, "No measured size runs within the objective.".into()),
            Some(best) if !is_fast(&own) => {
                (best.memory, format!("Warm runs miss the objective at {:.0} MB.", present.0))
            }
            Some(best) if best.price() <= own.price() * (1.0 - LEAST_SAVING) => {
                let (size, saving) = (best.memory.0, 100.0 * (1.0 - best.price() / own.price()));
                let cost = format!("A warm run at {size:.0} MB costs {saving:.0}% less");
                (best.memory, format!("{cost}, and meets the objective."))
            }
            Some(_) if proven.count() == 1 => (present, "No other size has been measured.".into()),
            Some(_) => (present, "No measured size is much cheaper.".into()),
        }
    }

    fn timeout(&self, present: Millis) -> (Millis, String) {
        let timed_out = self.runs.iter().filter(|it| it.exit == Exit::TimedOut);
        let cut = timed_out.filter(|it| it.limits.timeout >= present).count();
        let durations = self.runs.iter().map(|it| it.run + it.init.unwrap_or_default());
        let longest = durations.fold(Millis::ZERO, Millis::max);
        let enough = Millis::from_seconds((longest * TIMEOUT_MULTIPLE).seconds().ceil().max(1.0));
        // A run that timed out, even under an earlier limit, could have needed any amount of time.
        let count = |exit| self.runs.iter().filter(|it| it.exit == exit).count();
        let is_known = count(Exit::Answered) >= RUNS_FOR_TIMEOUT && count(Exit::TimedOut) == 0;
        if cut > 0 {
            let doubled = (present * 2.0).min(STOCK_MOST.timeout).max(present);
            (doubled, format!("{} timed out.", counted(cut, "run")))
        } else if is_known && enough <= present / 2.0 {
            (enough, format!("The new time-out is at least 3 times the longest run ({longest})."))
        } else {
            (present, "No run timed out at this limit.".into())
        }
    }
}

/// Each action's request rate in each minute from `from` to `to`. The profile is at least two minutes long.
pub fn workload(actions: &[&Action<'_>], from: Millis, to: Millis) -> LoadProfile {
    let minutes = (((to - from) / MINUTE).ceil() as usize).max(2);
    let mut rows: Vec<_> =
        (0..minutes).map(|at| (MINUTE * at as f64, vec![Rps::ZERO; actions.len()])).collect();
    for (column, action) in actions.iter().enumerate() {
        for run in action.runs.iter().filter(|it| it.arrival >= from - MINUTE) {
            rows[(((run.arrival - from) / MINUTE) as usize).min(minutes - 1)].1[column] +=
                Rps(MINUTE.seconds().recip());
        }
    }
    let columns = actions.iter().map(|it| it.name.into()).collect();
    LoadProfile { columns, rows, end: MINUTE * minutes as f64 }
}
