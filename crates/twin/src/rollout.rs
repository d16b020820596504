//! Which pods a rolling update has yet to replace.

use tailfit_core::PodCount;

use crate::pod::PodId;

/// How many pods a rollout replaces at a time.
#[derive(Clone, Copy, Debug)]
pub struct Strategy {
    /// The pods that it adds before it removes any.
    pub surge: PodCount,
    /// The pods that it removes before their replacements are ready.
    pub unavailable: PodCount,
}

impl Default for Strategy {
    /// Kubernetes' default surge, and no pod removed early.
    fn default() -> Self {
        Self { surge: PodCount::Percent(25), unavailable: PodCount::Exactly(0) }
    }
}

pub(crate) struct Rollout {
    /// What the newest release multiplies the CPU of a call by.
    pub cost: f64,
    strategy: Strategy,
    /// The old pods, each with the pod that is starting in its place.
    outdated: Vec<(PodId, Option<PodId>)>,
}

impl Default for Rollout {
    fn default() -> Self {
        Self { cost: 1.0, strategy: Strategy::default(), outdated: Vec::new() }
    }
}

impl Rollout {
    pub fn begin(&mut self, pods: &[PodId], cost: f64, strategy: Strategy) {
        *self = Self { cost, strategy, outdated: pods.iter().map(|pod| (*pod, None)).collect() };
    }

    pub fn is_under_way(&self) -> bool {
        !self.outdated.is_empty()
    }

    pub fn replacing(&self) -> usize {
        self.outdated.iter().filter(|(_, new)| new.is_some()).count()
    }

    pub fn next_to_replace(&self, replicas: usize) -> Option<PodId> {
        let waiting = self.outdated.iter().find(|(_, new)| new.is_none())?;
        let at_once = self.strategy.surge.of(replicas as u32) as usize + self.unavailable(replicas);
        (self.replacing() < at_once.max(1)).then_some(waiting.0)
    }

    /// How many of `replicas` pods may be missing.
    pub fn unavailable(&self, replicas: usize) -> usize {
        self.strategy.unavailable.rounded_down(replicas as u32) as usize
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
