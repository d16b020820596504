//! Autothrottle's loop on the node, which holds one service to a share of throttled periods.

use std::collections::VecDeque;

use tailfit_core::{Cores, stats};

const HISTORY: usize = 50;
const PERIODS_IN_STEP: u32 = 10;
const LEAST_QUOTA: Cores = Cores(0.01);
const FIRST_MARGIN: f64 = 3.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Captain {
    pub quota: Cores,
    pub target: f64,
    most: Cores,
    margin: f64,
    usage: VecDeque<f64>,
    /// Throttled periods since this was last cleared.
    throttled: f64,
    /// The quota before the last decision, if that was a cut.
    before_cut: Option<Cores>,
    periods: u32,
}

impl Captain {
    /// It starts at the cap on a pod's size.
    pub fn new(most: Cores) -> Self {
        let usage = vec![0.0; HISTORY].into();
        Self { quota: most, most, margin: FIRST_MARGIN, usage, ..Self::default() }
    }

    /// Records one CFS period.
    pub fn step(&mut self, used: Cores, throttled: f64) {
        self.usage.pop_front();
        self.usage.push_back(used.0);
        self.throttled += throttled;
        let (target, share) =
            (self.target, |throttled: f64| throttled / f64::from(PERIODS_IN_STEP));
        if let Some(before) = self.before_cut.filter(|_| share(self.throttled) > 3.0 * target) {
            self.quota = before * 2.0 - self.quota;
            self.margin += share(self.throttled) - target;
            (self.throttled, self.before_cut) = (0.0, None);
        }
        self.periods += 1;
        if self.periods.is_multiple_of(PERIODS_IN_STEP) {
            let share = share(std::mem::take(&mut self.throttled));
            (self.before_cut, self.margin) = (None, (self.margin + share - target).max(0.0));
            let usage = self.usage.make_contiguous();
            let peak = usage.iter().copied().fold(0.0, f64::max);
            let proposed = Cores(peak + self.margin * stats::deviation(usage));
            if share > 3.0 * target {
                self.quota = self.quota * (1.0 + share - 3.0 * target);
            } else if proposed <= self.quota * 0.9 {
                (self.before_cut, self.quota) = (Some(self.quota), proposed.max(self.quota / 2.0));
            }
        }
        self.quota = self.quota.min(self.most).max(LEAST_QUOTA);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(captain: &mut Captain, used: f64, throttled: u32) -> f64 {
        (0..10).for_each(|period| captain.step(Cores(used), f64::from(period < throttled)));
        (captain.quota.0 * 1e3).round() / 1e3
    }

    #[test]
    fn it_halves_at_most_and_takes_a_bad_cut_back_twice_over() {
        let mut captain = Captain::new(Cores(32.0));
        assert_eq!([0; 3].map(|_| second(&mut captain, 0.1, 0)), [16.0, 8.0, 4.0]);
        captain.step(Cores(0.1), 1.0);
        assert_eq!((captain.quota, captain.margin), (Cores(12.0), 3.1));
    }

    #[test]
    fn it_grows_by_the_throttling_past_three_times_its_target() {
        let mut captain = Captain { quota: Cores(1.0), target: 0.1, ..Captain::new(Cores(32.0)) };
        assert_eq!([2, 8].map(|throttled| second(&mut captain, 1.0, throttled)), [1.0, 1.5]);
    }
}
