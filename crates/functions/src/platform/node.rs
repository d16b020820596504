//! One node's CPU, divided by requests among the containers that are computing.

use tailfit_core::{Cores, Mebibytes, Millis, Nanos};

/// Times are whole nanoseconds, so less work than this is none.
const NO_WORK: Millis = Millis(1e-6);

/// Stands for the container of the node's own work, which has the weight of one core and can use two.
const SYSTEM: (usize, Cores, u32) = (usize::MAX, Cores(1.0), 2);

/// What a burst of CPU is for.
#[derive(Clone, Copy)]
pub(super) enum Work {
    /// The node's own.
    System,
    Start,
    /// The run of this number.
    Run(usize),
}

struct Burst {
    work: Work,
    container: usize,
    /// Its container's request, the cores that the container can use, and its bursts, which share both.
    request: Cores,
    cores: f64,
    bursts: f64,
    left: Millis,
    /// The value of `left` when the burst's use was last counted.
    counted: Millis,
    /// In cores. It is at most one, since a burst has one thread.
    speed: f64,
}

impl Burst {
    fn weight(&self) -> f64 {
        self.request.0 / self.bursts
    }

    fn fastest(&self) -> f64 {
        (self.cores / self.bursts).min(1.0)
    }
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
    /// Whether its next burst of its own is scheduled.
    pub awaits_system: bool,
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

    /// The container comes with its request, and the cores that it can use.
    pub fn begin(
        &mut self,
        work: Work,
        (container, request, cores): (usize, Cores, u32),
        time: Millis,
    ) {
        let mut bursts = 1.0;
        for other in self.of(container) {
            other.bursts += 1.0;
            bursts = other.bursts;
        }
        let (cores, left, counted) = (cores.into(), time, time);
        self.bursts.push(Burst {
            work,
            container,
            request,
            cores,
            bursts,
            left,
            counted,
            speed: 0.0,
        });
    }

    pub fn begin_system(&mut self, time: Millis) {
        self.begin(Work::System, SYSTEM, time);
    }

    pub fn is_busy(&self) -> bool {
        !self.bursts.is_empty()
    }

    fn of(&mut self, container: usize) -> impl Iterator<Item = &mut Burst> {
        self.bursts.iter_mut().filter(move |it| it.container == container)
    }

    pub fn set_weight(&mut self, container: usize, request: Cores) {
        self.of(container).for_each(|it| it.request = request);
    }

    /// Removes a finished burst. Returns its work, its container, and its CPU time that was not yet counted.
    pub fn take_finished(&mut self) -> Option<(Work, usize, Millis)> {
        let burst = self.bursts.swap_remove(self.bursts.iter().position(|it| it.left <= NO_WORK)?);
        if burst.bursts > 1.0 {
            self.of(burst.container).for_each(|it| it.bursts -= 1.0);
        }
        Some((burst.work, burst.container, burst.counted))
    }

    /// Each computing container, with the CPU time that it has used since that was last counted.
    pub fn count(&mut self) -> impl Iterator<Item = (usize, Millis)> {
        let bursts = self.bursts.iter_mut().filter(|it| it.container != SYSTEM.0);
        bursts.map(|it| (it.container, std::mem::replace(&mut it.counted, it.left) - it.left))
    }

    /// Sets each burst's speed, and returns the time at which the next burst ends. Call this after any change.
    pub fn divide_cpu(&mut self) -> Option<Nanos> {
        self.epoch = self.epoch.wrapping_add(1);
        // A burst that cannot use all of its share runs at its fastest, and the rest goes to the others.
        let (mut per_weight, mut unsated) = (0.0, usize::MAX);
        loop {
            let (mut spare, mut weight, mut count) = (self.cores.0, 0.0, 0);
            for burst in &self.bursts {
                if burst.weight() * per_weight >= burst.fastest() {
                    spare -= burst.fastest();
                } else {
                    (weight, count) = (weight + burst.weight(), count + 1);
                }
            }
            if count == 0 || count >= std::mem::replace(&mut unsated, count) {
                break;
            }
            per_weight = spare / weight;
        }
        for burst in &mut self.bursts {
            burst.speed = (burst.weight() * per_weight).min(burst.fastest());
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
        for (id, weight) in (0..).zip(weights) {
            node.begin(Work::Start, (id, Cores(*weight), 1), Millis(1.0));
        }
        node.divide_cpu();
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
