//! Moves an HPA's target with the request, so that it adds pods at no more use than it does today.

use tailfit_core::{Autoscaler, AutoscalerKind, Cores, Deployed, HpaTarget};

/// An HPA needs spare CPU to see that load is rising.
const HIGHEST_TARGET: f64 = 0.85;
/// Pods that use this many times the threshold show an HPA that could add no more.
const AT_MAXIMUM: f64 = 1.5;
/// Sidecars that use more than this share of the threshold have a say in when pods are added.
const MOST_SIDECAR_SHARE: f64 = 0.25;

/// An HPA that scales on CPU.
pub(crate) struct CpuScaler<'a> {
    workload: &'a Deployed,
    hpa: &'a Autoscaler,
    request: Cores,
    /// What the main container uses when the HPA is at its target.
    threshold: Cores,
    /// What the sidecars use.
    sidecar_use: Cores,
    /// The highest target, as a share of the main container's request.
    highest: f64,
}

/// Whether a change to a CPU request would change how many pods run.
pub(crate) fn scales_on_cpu(workload: &Deployed) -> bool {
    let can_scale = |it: &&Autoscaler| it.min_replicas < it.max_replicas;
    workload.autoscaler.as_ref().filter(can_scale).is_some_and(|it| it.cpu_target.is_some())
}

/// Whether an HPA's target is a share of this sidecar's request, or of a sum that holds it.
pub(crate) fn counts_sidecar(workload: &Deployed, name: &String) -> bool {
    let counts = |it: &Autoscaler| {
        it.scales_on_sidecars.contains(name) || it.counts_sidecars && scales_on_cpu(workload)
    };
    *name != workload.main.name && workload.autoscaler.as_ref().is_some_and(counts)
}

/// The HPA as it is. A patch states it too, so that it can replace an earlier patch.
pub(crate) fn unchanged(workload: &Deployed) -> Option<HpaTarget> {
    let hpa = workload.autoscaler.as_ref().filter(|it| it.can_be_patched())?;
    Some(HpaTarget {
        percent: (100.0 * hpa.stated_cpu_target?).round() as u32,
        min_replicas: hpa.min_replicas,
        max_replicas: hpa.max_replicas,
        keeps_metrics: true,
    })
}

impl<'a> CpuScaler<'a> {
    /// The error says why the CPU must stay, as the end of a sentence.
    pub fn new(workload: &'a Deployed, sidecar_use: Cores) -> Result<Self, &'static str> {
        let hpa = workload.autoscaler.as_ref().filter(|it| it.can_be_patched());
        let hpa = hpa.ok_or("its autoscaler's thresholds assume the present size")?;
        let known = workload.main.request.zip(hpa.cpu_target);
        let (request, target) = known.ok_or("its HPA's target is a share of no request")?;
        let sidecar_use = if hpa.counts_sidecars { sidecar_use } else { Cores::ZERO };
        if sidecar_use > request * target * MOST_SIDECAR_SHARE {
            return Err("its HPA also follows a busy sidecar");
        }
        // A pod that cannot burst would be throttled at a higher target.
        let highest = if workload.is_guaranteed() { target } else { target.max(HIGHEST_TARGET) };
        let threshold = request * target - sidecar_use;
        Ok(Self { workload, hpa, request, threshold, sidecar_use, highest })
    }

    /// The least request for a pod that needs `need`, at which the HPA reaches as many cores as today.
    pub fn request_for(&self, need: Cores) -> Cores {
        let reach = f64::from(self.hpa.max_replicas) / f64::from(self.hpa.replica_ceiling);
        need.max(need.min(self.threshold) / self.highest).max(self.request * reach)
    }

    /// The HPA for pods that request this much, and that use `busy`.
    pub fn target_for(&self, request: Cores, busy: Cores) -> Option<HpaTarget> {
        if request == self.request {
            return unchanged(self.workload);
        }
        // An HPA at its maximum has let pods run far past its threshold. Keeping that would hold it there.
        let least = match busy > self.threshold * AT_MAXIMUM {
            true => request * (self.threshold / self.request).min(HIGHEST_TARGET),
            false => Cores::ZERO,
        };
        let threshold = self.threshold.max(least).min(request * self.highest);
        let share = match self.hpa.kind {
            AutoscalerKind::HpaV1 => {
                (threshold + self.sidecar_use) / (request + self.workload.pod.sidecar_cpu())
            }
            _ => threshold / request,
        };
        let same_cores =
            (f64::from(self.hpa.max_replicas) * (self.request / request) - 1e-9).ceil();
        Some(HpaTarget {
            percent: ((100.0 * share + 1e-9) as u32).max(1),
            min_replicas: self.hpa.min_replicas,
            max_replicas: (same_cores as u32)
                .clamp(self.hpa.max_replicas, self.hpa.replica_ceiling),
            keeps_metrics: false,
        })
    }
}
