//! One node's CPU, divided by requests among the containers that are computing.

use tailfit_core::{Cores, Mebibytes, Millis, Nanos};

/// Times are whole nanoseconds, so less work than this is none.
const NO_WORK: Millis = Millis(1e-6);

struct Burst {
    container: usize,
    weight: Cores,
    left: Millis,
    /// The value of `left` when the burst's use was last counted.
    counted: Millis,
    /// In cores. It is at most one, since a burst has one thread.
    speed: f64,
}

#[derive(Default)]
pub(super) struct Node {
    cores: Cores,
    pub requested: Cores,
    pub memory: Mebibytes,
    bursts: Vec<Burst>,
    updated: Nanos,
    /// Rises with each change, so that an event from an earlier [`Node::divide_cpu`] can be ignored.
    pub epoch: u32,
}

impl Node {
    pub fn new(cores: Cores) -> Self {
        Self { cores, ..Self::default() }
    }

    /// Brings the bursts up to `now`. Call this before any change.
    pub fn advance(&mut self, now: Nanos) {
        let passed = (now - std::mem::replace(&mut self.updated, now)).millis();
        for burst in &mut self.bursts {
            burst.left = (burst.left - passed * burst.speed).max(Millis::ZERO);
        }
    }

    pub fn begin(&mut self, container: usize, weight: Cores, work: Millis) {
        self.bursts.push(Burst { container, weight, left: work, counted: work, speed: 0.0 });
    }

    pub fn set_weight(&mut self, container: usize, weight: Cores) {
        let own = self.bursts.iter_mut().filter(|it| it.container == container);
        own.for_each(|it| it.weight = weight);
    }

    /// Removes a finished burst. Returns its container, and its CPU time that was not yet counted.
    pub fn take_finished(&mut self) -> Option<(usize, Millis)> {
        let burst = self.bursts.swap_remove(self.bursts.iter().position(|it| it.left <= NO_WORK)?);
        Some((burst.container, burst.counted))
    }

    /// Each computing container, with the CPU time that it has used since that was last counted.
    pub fn count(&mut self) -> impl Iterator<Item = (usize, Millis)> {
        let bursts = self.bursts.iter_mut();
        bursts.map(|it| (it.container, std::mem::replace(&mut it.counted, it.left) - it.left))
    }

    /// Sets each burst's speed, and returns the time at which the next burst ends. Call this after any change.
    pub fn divide_cpu(&mut self) -> Option<Nanos> {
        self.epoch = self.epoch.wrapping_add(1);
        let is_full = self.bursts.len() as f64 > self.cores.0;
        if is_full {
            // A burst can use one core at most. The rest of a heavy burst's share goes to the lighter bursts.
            self.bursts.sort_by(|a, b| b.weight.0.total_cmp(&a.weight.0));
        }
        let (mut spare, mut weight) =
            (self.cores.0, self.bursts.iter().map(|it| it.weight).sum::<Cores>());
        for burst in &mut self.bursts {
            burst.speed = if is_full { (spare * (burst.weight / weight)).min(1.0) } else { 1.0 };
            (spare, weight) = (spare - burst.speed, weight - burst.weight);
        }
        let soonest = self.bursts.iter().map(|it| it.left / it.speed).reduce(Millis::min)?;
        Some(self.updated + soonest.nanos() + Nanos(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn speeds(cores: f64, weights: &[f64]) -> Vec<f64> {
        let mut node = Node::new(Cores(cores));
        (0..).zip(weights).for_each(|(id, weight)| node.begin(id, Cores(*weight), Millis(1.0)));
        node.divide_cpu();
        node.bursts.sort_by_key(|it| it.container);
        node.bursts.iter().map(|it| it.speed).collect()
    }

    #[test]
    fn cpu_goes_by_weight_and_what_one_cannot_use_goes_to_the_rest() {
        assert_eq!(speeds(2.0, &[0.125, 1.0]), [1.0, 1.0]);
        assert_eq!(speeds(1.0, &[0.125, 0.375]), [0.25, 0.75]);
        assert_eq!(speeds(1.0, &[0.25, 0.75]), [0.25, 0.75]);
        assert_eq!(speeds(2.0, &[0.125, 1.0, 0.375]), [0.25, 1.0, 0.75]);
    }
}
