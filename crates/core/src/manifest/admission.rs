//! The bounds that a namespace puts on pods: LimitRanges, ResourceQuotas and PodDisruptionBudgets.

use super::resources::{CpuResources, Resources};
use crate::{Cores, Mebibytes};

/// A ResourceQuota.
#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    /// Its name.
    pub name: String,
    /// Its namespace, if the manifest states one.
    pub namespace: Option<String>,
    /// Its bounds. An amount that it does not bound is infinite.
    pub hard: Resources,
    /// What all the pods that it covers take today.
    pub used: Resources,
}

/// What one entry of a LimitRange says of CPU.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CpuRange {
    /// Whether it bounds the sum over a pod, rather than each container.
    pub is_for_pod: bool,
    /// The least request.
    pub min: Option<Cores>,
    /// The highest limit.
    pub max: Option<Cores>,
    /// The highest limit, as a multiple of the request.
    pub max_ratio: Option<f64>,
}

impl CpuRange {
    pub(super) fn admits(&self, CpuResources { request, limit }: CpuResources) -> bool {
        let stated = || request.into_iter().chain(limit);
        let ratio = limit.zip(request).map(|(limit, request)| limit / request);
        self.min.is_none_or(|min| stated().all(|it| it >= min))
            && self.max.is_none_or(|max| stated().all(|it| it <= max))
            && self.max_ratio.zip(ratio).is_none_or(|(most, ratio)| ratio <= most + 1e-9)
    }
}

/// What one entry of a LimitRange says of memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemoryRange {
    /// Whether it bounds the sum over a pod, rather than each container.
    pub is_for_pod: bool,
    /// The least request.
    pub min: Option<Mebibytes>,
    /// The highest limit.
    pub max: Option<Mebibytes>,
    /// The highest limit, as a multiple of the request.
    pub max_ratio: Option<f64>,
}

impl MemoryRange {
    pub(super) fn admits(&self, request: Option<Mebibytes>, limit: Option<Mebibytes>) -> bool {
        let stated = || request.into_iter().chain(limit);
        let ratio = limit.zip(request).map(|(limit, request)| limit / request);
        self.min.is_none_or(|min| stated().all(|it| it >= min))
            && self.max.is_none_or(|max| stated().all(|it| it <= max))
            && self.max_ratio.zip(ratio).is_none_or(|(most, ratio)| ratio <= most + 1e-9)
    }
}

/// A number of pods, or a percentage of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodCount {
    /// This many.
    Exactly(u32),
    /// This percentage, rounded up.
    Percent(u32),
}

impl Default for PodCount {
    fn default() -> Self {
        Self::Exactly(0)
    }
}

impl PodCount {
    /// How many that is among `replicas`.
    pub fn of(self, replicas: u32) -> u32 {
        match self {
            Self::Exactly(count) => count,
            Self::Percent(percent) => replicas.saturating_mul(percent).div_ceil(100),
        }
    }

    /// Like [`PodCount::of`], but rounded down, as a rollout's `maxUnavailable` is.
    pub fn rounded_down(self, replicas: u32) -> u32 {
        match self {
            Self::Exactly(count) => count,
            Self::Percent(percent) => replicas.saturating_mul(percent) / 100,
        }
    }
}

/// What a PodDisruptionBudget requires.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DisruptionBudget {
    /// `minAvailable`.
    MinAvailable(PodCount),
    /// `maxUnavailable`.
    MaxUnavailable(PodCount),
}

impl DisruptionBudget {
    /// The fewest pods of which one may be evicted. `None` if no number is enough.
    pub fn drainable_from(self) -> Option<u32> {
        match self {
            Self::MinAvailable(PodCount::Exactly(count)) => Some(count + 1),
            Self::MinAvailable(share) => (1..=100).find(|pods| *pods > share.of(*pods)),
            Self::MaxUnavailable(count) => (count.of(1) > 0).then_some(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::DisruptionBudget::{MaxUnavailable, MinAvailable};
    use super::PodCount::{Exactly, Percent};

    #[test]
    fn budgets_round_up_as_kubernetes_does() {
        let least = [Exactly(3), Percent(50), Percent(75), Percent(80), Percent(100)];
        let drainable = least.map(|it| MinAvailable(it).drainable_from());
        assert_eq!(drainable, [Some(4), Some(2), Some(4), Some(5), None]);
        let most = [Exactly(0), Exactly(2), Percent(0), Percent(10)];
        let drainable = most.map(|it| MaxUnavailable(it).drainable_from());
        assert_eq!(drainable, [None, Some(1), None, Some(1)]);
    }
}
