//! Which pods a rolling update has yet to replace.

use crate::pod::PodId;

/// Kubernetes' default surge: one pod in this many is replaced at a time, rounded up.
const SURGE_DIVISOR: usize = 4;

pub(crate) struct Rollout {
    /// What the newest release multiplies the CPU of a call by.
    pub cost: f64,
    /// The old pods, each with the pod that is starting in its place.
    outdated: Vec<(PodId, Option<PodId>)>,
}

impl Default for Rollout {
    fn default() -> Self {
        Self { cost: 1.0, outdated: Vec::new() }
    }
}

impl Rollout {
    pub fn begin(&mut self, pods: &[PodId], cost: f64) {
        *self = Self { cost, outdated: pods.iter().map(|pod| (*pod, None)).collect() };
    }

    pub fn is_under_way(&self) -> bool {
        !self.outdated.is_empty()
    }

    pub fn replacing(&self) -> usize {
        self.outdated.iter().filter(|(_, new)| new.is_some()).count()
    }

    pub fn next_to_replace(&self, replicas: usize) -> Option<PodId> {
        let waiting = self.outdated.iter().find(|(_, new)| new.is_none())?;
        (self.replacing() < replicas.div_ceil(SURGE_DIVISOR)).then_some(waiting.0)
    }

    pub fn replace(&mut self, old: PodId, new: PodId) {
        self.outdated.iter_mut().filter(|it| it.0 == old).for_each(|it| it.1 = Some(new));
    }

    pub fn replaced_by(&self, new: PodId) -> Option<PodId> {
        self.outdated.iter().find(|it| it.1 == Some(new)).map(|it| it.0)
    }

    /// The pod is gone, whether it was an old one or a replacement.
    pub fn forget(&mut self, pod: PodId) {
        self.outdated.retain(|it| it.0 != pod);
        self.outdated.iter_mut().filter(|it| it.1 == Some(pod)).for_each(|it| it.1 = None);
    }
}
