//! How many requests shared a pod at a time.

use tailfit_core::{Nanos, stats};

const SAMPLE_POINTS: i64 = 4;

/// The long stretches of own time at one pod.
#[derive(Default)]
pub(super) struct Concurrency {
    starts: Vec<Nanos>,
    ends: Vec<Nanos>,
}

impl Concurrency {
    pub fn add(&mut self, (from, to): (Nanos, Nanos)) {
        self.starts.push(from);
        self.ends.push(to);
    }

    pub fn sort(&mut self) {
        self.starts.sort_unstable();
        self.ends.sort_unstable();
    }

    /// The mean share of the pod's CPU that one request had between two times. Each other traced
    /// request stands for `weight` real ones.
    pub fn share_during(&self, (from, to): (Nanos, Nanos), weight: f64) -> f64 {
        let share_at = |point: i64| {
            let moment = from + Nanos((to - from).0 / (2 * SAMPLE_POINTS) * (2 * point + 1));
            let so_far = |times: &[Nanos]| times.partition_point(|time| *time <= moment);
            let others = so_far(&self.starts).saturating_sub(so_far(&self.ends) + 1);
            1.0 / (1.0 + others as f64 * weight)
        };
        stats::mean((0..SAMPLE_POINTS).map(share_at))
    }
}
