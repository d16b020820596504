//! The settings of a patched HPA, and the pods that it runs at any load.

use tailfit_core::{Allocation, AutoscalerKind, Cores, Pods, Rps, ServiceId};

use crate::System;
use crate::bindings::Binding;

/// At most this many scale-up thresholds are checked for one service.
const MOST_THRESHOLDS: usize = 32;

/// An HPA as a patch leaves it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HpaSetting {
    /// Its target as it is written.
    pub percent: u32,
    /// Its `minReplicas`.
    pub min_replicas: u32,
    /// Its `maxReplicas`.
    pub max_replicas: u32,
    /// Whether its metrics stay as they are today.
    pub keeps_metrics: bool,
    /// The size of a pod.
    size: Cores,
    /// The request of which `percent` is a share. Any sidecars in it are assumed to be idle, so the HPA adds
    /// pods early rather than late.
    basis: Cores,
    tolerance: f64,
}

impl HpaSetting {
    /// The HPA of `binding` for pods of `size`, aiming at a share `target` of that size or just above.
    pub(super) fn new(binding: &Binding, size: Cores, target: f64) -> Option<Self> {
        let (hpa, workload) = (binding.patched_hpa()?, binding.workload.as_ref()?.resized(size));
        let own = workload.main.request.filter(|_| hpa.kind == AutoscalerKind::HpaV2);
        let basis = own.unwrap_or(size + workload.pod.sidecar_cpu());
        let max_capacity = binding.today.request.millicores() * u64::from(hpa.max_replicas);
        let most =
            u32::try_from(max_capacity.div_ceil(size.millicores().max(1))).unwrap_or(u32::MAX);
        Some(Self {
            percent: ((100.0 * target * (size / basis) - 1e-9).ceil() as u32).max(1),
            min_replicas: binding.limits.min_replicas,
            max_replicas: most.clamp(hpa.max_replicas, hpa.replica_ceiling),
            keeps_metrics: false,
            size,
            basis,
            tolerance: hpa.tolerance(),
        })
    }

    /// The HPA of `binding` as it is, if it has a target for CPU.
    pub(super) fn today(binding: &Binding) -> Option<Self> {
        let (hpa, size) = (binding.patched_hpa()?, binding.today.request);
        let (target, stated) =
            hpa.cpu_target.zip(hpa.stated_cpu_target).filter(|_| size > Cores::ZERO)?;
        Some(Self {
            percent: (100.0 * stated).round() as u32,
            basis: size * (target / stated),
            keeps_metrics: true,
            ..Self::new(binding, size, target)?
        })
    }

    /// Its target, as a share of the pod's size.
    pub fn target(&self) -> f64 {
        self.target_cpu() / self.size
    }

    /// The CPU that it wants each pod to use.
    fn target_cpu(&self) -> Cores {
        self.basis * (f64::from(self.percent) / 100.0)
    }

    /// The most CPU that each pod can use before the HPA adds a pod. The HPA rounds use down to a whole
    /// percent.
    fn threshold(&self) -> Cores {
        let percent = (f64::from(self.percent) * (1.0 + self.tolerance) + 1e-9).floor();
        self.basis * ((percent + 0.999) / 100.0)
    }

    /// The same with a target that is lower by this share, and by at least a point.
    pub(super) fn lowered(self, share: f64) -> Self {
        let percent = (f64::from(self.percent) * (1.0 - share)).floor() as u32;
        Self { percent: percent.max(1), keeps_metrics: false, ..self }
    }

    fn pods(&self, system: &System, id: ServiceId, rate: Rps, each: Cores) -> Pods {
        let for_calls = (each - system.app.services[id].idle).max(Cores(1e-9));
        let wanted = (system.load(id, rate) / for_calls - 1e-9).ceil();
        let replicas = wanted.clamp(self.min_replicas.into(), self.max_replicas.into());
        Pods::guaranteed(replicas as u32, self.size)
    }

    /// The pods that it asks for at `rate`.
    pub(super) fn settled(&self, system: &System, id: ServiceId, rate: Rps) -> Pods {
        self.pods(system, id, rate, self.target_cpu())
    }

    /// The fewest pods that its tolerance allows at `rate`. A rising load leaves it there.
    pub(super) fn fewest(&self, system: &System, id: ServiceId, rate: Rps) -> Pods {
        self.pods(system, id, rate, self.threshold())
    }

    /// The highest loads under `rate` at which it is about to add a pod.
    pub(super) fn thresholds(&self, system: &System, id: ServiceId, rate: Rps) -> Vec<Rps> {
        let share = (self.threshold() - system.app.services[id].idle) / system.load(id, rate);
        let counts = self.min_replicas..self.fewest(system, id, rate).replicas;
        let rates = counts.rev().take(MOST_THRESHOLDS).map(|it| rate * (share * f64::from(it)));
        rates.filter(|it| *it > Rps::ZERO).collect()
    }
}

/// The pods at the planned load, and the HPAs that run them.
#[derive(Clone, Debug)]
pub(super) struct PatchSettings {
    pub allocation: Allocation,
    pub hpas: Vec<Option<HpaSetting>>,
}

impl PatchSettings {
    /// The allocation, with `pods` choosing the pods of each service that has an HPA.
    pub(super) fn with(&self, pods: impl Fn(&HpaSetting, usize) -> Pods) -> Allocation {
        let one = |(id, (fixed, hpa)): (usize, (&Option<Pods>, &Option<HpaSetting>))| {
            hpa.as_ref().map(|it| pods(it, id)).or(*fixed)
        };
        Allocation(self.allocation.0.iter().zip(&self.hpas).enumerate().map(one).collect())
    }
}
