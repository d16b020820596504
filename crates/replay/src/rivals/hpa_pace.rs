//! How an HPA follows its recommendations: its stabilisation windows and its limits on the rate of change.

use std::collections::VecDeque;

use tailfit_core::{HpaBehavior, Millis, ScalingPolicy, ScalingRules, ScalingStep, SelectPolicy};

#[derive(Default)]
pub(super) struct Pace {
    recommendations: VecDeque<(Millis, u32)>,
    /// The pods that were added at each change, or removed if negative.
    changes: VecDeque<(Millis, i64)>,
}

impl Pace {
    /// An HPA counts the replicas that it first finds as a recommendation.
    pub fn observe(&mut self, now: Millis, current: u32) {
        if self.recommendations.is_empty() {
            self.recommendations.push_back((now, current));
        }
    }

    /// The replicas that follow `current`, when the metrics ask for `desired`.
    pub fn next(
        &mut self,
        behavior: Option<&HpaBehavior>,
        [least, most]: [u32; 2],
        now: Millis,
        [current, desired]: [u32; 2],
    ) -> u32 {
        let wanted = match behavior {
            None => {
                let recent = self.recommended(now, HpaBehavior::DOWN_WINDOW);
                recent.fold(desired, u32::max).min((2 * current).max(4))
            }
            Some(HpaBehavior { up, down }) => {
                let lowest = self.recommended(now, up.stabilization_window).fold(desired, u32::min);
                let highest =
                    self.recommended(now, down.stabilization_window).fold(desired, u32::max);
                let added = self.allowed_change(up, 1, now, current);
                let removed = self.allowed_change(down, -1, now, current);
                (current.clamp(lowest, highest))
                    .clamp(current.saturating_sub(removed), current.saturating_add(added))
            }
        };
        let next = wanted.min(most).max(least);
        self.recommendations.push_back((now, desired));
        self.changes.push_back((now, i64::from(next) - i64::from(current)));
        let memory = behavior.map_or(HpaBehavior::DOWN_WINDOW, longest_look_back);
        self.recommendations.retain(|(time, _)| now - *time <= memory);
        self.changes.retain(|(time, _)| now - *time <= memory);
        next
    }

    fn recommended(&self, now: Millis, window: Millis) -> impl Iterator<Item = u32> {
        self.recommendations.iter().filter(move |(time, _)| now - *time < window).map(|it| it.1)
    }

    /// How many pods `rules` allow to be added, with a `direction` of 1, or removed, with -1.
    fn allowed_change(
        &self,
        rules: &ScalingRules,
        direction: i64,
        now: Millis,
        current: u32,
    ) -> u32 {
        let allowed = |policy: &ScalingPolicy| {
            let recent = self.changes.iter().filter(|(time, _)| now - *time < policy.period);
            let changed: i64 = recent.map(|it| it.1).sum();
            let at_start = (i64::from(current) - changed).max(0);
            let step = match policy.step {
                ScalingStep::Pods(pods) => i64::from(pods),
                // Kubernetes rounds the new count up when growing and down when shrinking.
                ScalingStep::Percent(percent) => (at_start * i64::from(percent) + 99) / 100,
            };
            u32::try_from((step - direction * changed).max(0)).unwrap_or(u32::MAX)
        };
        let all = rules.policies.iter().map(allowed);
        match rules.select {
            SelectPolicy::Max => all.max().unwrap_or(0),
            SelectPolicy::Min => all.min().unwrap_or(0),
            SelectPolicy::Disabled => 0,
        }
    }
}

fn longest_look_back(HpaBehavior { up, down }: &HpaBehavior) -> Millis {
    let periods = up.policies.iter().chain(&down.policies).map(|it| it.period);
    periods.fold(up.stabilization_window.max(down.stabilization_window), Millis::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The replicas after each sync of 15 s, from `start`, as the metrics ask for each of `desired`.
    fn follow(change: impl Fn(&mut HpaBehavior), start: u32, desired: &[u32]) -> Vec<u32> {
        let (mut behavior, mut pace, mut current) =
            (HpaBehavior::default(), Pace::default(), start);
        change(&mut behavior);
        let sync = |(index, desired): (usize, &u32)| {
            let now = Millis::from_seconds(15.0 * index as f64);
            pace.observe(now, current);
            current = pace.next(Some(&behavior), [1, 100], now, [current, *desired]);
            current
        };
        desired.iter().enumerate().map(sync).collect()
    }

    fn each_minute(step: ScalingStep) -> ScalingPolicy {
        ScalingPolicy { step, period: Millis::from_seconds(60.0) }
    }

    #[test]
    fn by_default_it_doubles_or_adds_four_at_each_sync() {
        assert_eq!(follow(|_| {}, 1, &[50; 5]), [5, 10, 20, 40, 50]);
    }

    #[test]
    fn a_policy_counts_the_changes_of_its_whole_period() {
        let slow = |it: &mut HpaBehavior| it.up.policies = vec![each_minute(ScalingStep::Pods(3))];
        assert_eq!(follow(slow, 2, &[3, 9, 9, 9, 9, 9]), [3, 5, 5, 5, 6, 8]);
    }

    #[test]
    fn the_selected_policy_sets_how_fast_it_shrinks() {
        let after_minutes = |select| {
            let change = |it: &mut HpaBehavior| {
                let steps = [ScalingStep::Pods(4), ScalingStep::Percent(10)];
                it.down.policies = steps.map(each_minute).into();
                (it.down.select, it.down.stabilization_window) = (select, Millis::ZERO);
            };
            Vec::from_iter(follow(change, 80, &[10; 12]).into_iter().step_by(4))
        };
        // A tenth of 72 pods is rounded up to 8.
        assert_eq!(after_minutes(SelectPolicy::Max), [72, 64, 57]);
        assert_eq!(after_minutes(SelectPolicy::Min), [76, 72, 68]);
        assert_eq!(after_minutes(SelectPolicy::Disabled), [80; 3]);
    }

    #[test]
    fn a_window_for_scaling_up_ignores_a_shorter_rise() {
        let wait = |it: &mut HpaBehavior| it.up.stabilization_window = Millis::from_seconds(45.0);
        assert_eq!(follow(wait, 2, &[2, 6, 6, 2, 6, 5, 6]), [2, 2, 2, 2, 2, 2, 5]);
    }
}
