//! The bounds on one service's replicas and pod size.

use tailfit_core::{Cores, Pods};

/// Pod sizes are multiples of this, except where they are clamped to a bound.
pub(crate) const GRAIN_MILLICORES: u64 = 10;
/// At this utilisation, more CPU no longer shortens any queue to speak of.
const AMPLE_UTILIZATION: f64 = 0.03;
/// An HPA acts only 10% past its target, and a pod at its request cannot show more than 100%.
const AUTOSCALED_UTILIZATION: f64 = 0.85;

/// The replicas and sizes that a plan may give a service, and what a pod costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// At least one.
    pub min_replicas: u32,
    /// At least `min_replicas`.
    pub max_replicas: u32,
    /// The smallest pod.
    pub min_cpu: Cores,
    /// The largest pod.
    pub max_cpu: Cores,
    /// The highest share of its request that a pod may use.
    pub max_utilization: f64,
    /// The same for a pod that may burst past its request.
    pub max_burstable_utilization: f64,
    /// The price of a pod's memory and sidecars, as the CPU that costs the same.
    pub overhead: Cores,
}

impl Limits {
    /// Any number of pods of up to one core.
    pub const DEFAULT: Self = Self {
        min_replicas: 1,
        max_replicas: 100_000,
        min_cpu: Cores(0.05),
        max_cpu: Cores(1.0),
        max_utilization: 0.95,
        max_burstable_utilization: 1.0,
        overhead: Cores::ZERO,
    };

    /// The same with one pod size.
    pub fn with_size(self, cpu: Cores) -> Self {
        Self { min_cpu: cpu, max_cpu: cpu, ..self }
    }

    /// The same with one number of replicas.
    pub fn with_replicas(self, replicas: u32) -> Self {
        Self { min_replicas: replicas, max_replicas: replicas, ..self }
    }

    /// The same for a service whose replicas an HPA sets.
    pub fn autoscaled(self) -> Self {
        self.with_utilization(self.max_utilization.min(AUTOSCALED_UTILIZATION))
    }

    /// The same with one highest utilisation, whether or not the pods may burst.
    pub fn with_utilization(self, most: f64) -> Self {
        Self { max_utilization: most, max_burstable_utilization: most, ..self }
    }

    /// The least CPU in all.
    pub fn least(&self) -> Cores {
        self.min_cpu * f64::from(self.min_replicas)
    }

    /// The total CPU beyond which more does not help a service whose requests use `load`.
    pub fn ample(&self, load: Cores) -> Cores {
        let replicas = (load / self.max_cpu / AMPLE_UTILIZATION).ceil().max(1.0);
        self.max_cpu * replicas.clamp(self.min_replicas.into(), self.max_replicas.into())
    }

    /// `total` as the fewest and largest pods, with replicas as a fraction. Larger pods are
    /// throttled less and queue less, and each pod has its overhead.
    pub fn spread(&self, total: Cores) -> (f64, Cores) {
        let replicas =
            (total / self.max_cpu).clamp(self.min_replicas.into(), self.max_replicas.into());
        (replicas, (total / replicas).max(self.min_cpu).min(self.max_cpu))
    }

    /// The fewest whole pods that hold `total`, as far as the limits allow.
    pub fn round_up(&self, total: Cores) -> Pods {
        let replicas = (self.spread(total).0 - 1e-6).ceil() as u32;
        Pods::guaranteed(replicas, self.size(total / f64::from(replicas)))
    }

    /// The smallest allowed size that is at least `cpu`, or else the largest.
    pub fn size(&self, cpu: Cores) -> Cores {
        let rounded = Cores::from_millicores(cpu.millicores().next_multiple_of(GRAIN_MILLICORES));
        rounded.max(self.min_cpu).min(self.max_cpu)
    }

    /// What `replicas` pods of size `cpu` cost, as CPU.
    pub fn price(&self, replicas: f64, cpu: Cores) -> Cores {
        (cpu + self.overhead) * replicas
    }
}
