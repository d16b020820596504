//! The limits that hold for a patch, beyond those of any controller.

use tailfit_core::{Cores, Pods};

use crate::Limits;
use crate::bindings::Binding;

/// How far the evidence lets a patch cut one service.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hold {
    /// Whether it may not be cut at all.
    pub keeps_today: bool,
    /// The total CPU that it keeps. This was measured at a higher load, and any part of it may be idle CPU.
    pub cpu: Cores,
    /// The replicas that it keeps, but no more than it has today.
    pub replicas: u32,
}

/// What sets the smallest pod that a patch may give a service.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Floor {
    /// Nothing shows that a cut is safe.
    Held,
    /// It was measured to use this much, and nothing shows that a lower load takes less.
    MeasuredUse,
    /// Its limit moves with its request, and a new pod needs CPU to start.
    Startup,
    /// An init container requests as much, so a smaller pod frees nothing.
    InitContainer,
    /// Its HPA must reach as many cores as today.
    HpaReach,
    /// A patch cannot change its size.
    Unpatchable,
    /// A LimitRange or the pod's own resources admit nothing smaller.
    Admission,
}

/// Restrictions on a patch, from the loosest to the tightest. They are tried in turn until the ResourceQuotas
/// have room.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Restriction {
    Unrestricted,
    /// No HPA gets a higher maximum. The tighter restrictions include this one.
    SameMaximum,
    NoMorePods,
    NoLargerPods,
    /// This needs no rollout.
    SameSize,
}

impl Restriction {
    pub const ALL: [Self; 5] = [
        Self::Unrestricted,
        Self::SameMaximum,
        Self::NoMorePods,
        Self::NoLargerPods,
        Self::SameSize,
    ];
}

/// One service's limits. `settled` is its pods today, once its HPA has settled at the planned load.
pub(super) fn patch_limits(
    binding: &Binding,
    settled: Pods,
    hold: Hold,
    min_limit: Cores,
    restriction: Restriction,
) -> (Limits, Option<Floor>) {
    let is_held = hold.keeps_today;
    let mut limits = binding.limits;
    let Some(workload) = &binding.workload else { return (limits, None) };
    let restriction =
        if workload.quotas.is_empty() { Restriction::Unrestricted } else { restriction };
    let (size, hpa) = (binding.today.request, binding.patched_hpa());
    let max_capacity = hpa.map(|it| match restriction {
        Restriction::Unrestricted => {
            size * (f64::from(it.max_replicas) / f64::from(it.replica_ceiling))
        }
        _ => size,
    });
    let is_admitted = workload.resized(limits.min_cpu - Cores(0.001)).is_admitted();
    let mut kept = hold.replicas;
    // An HPA adds pods by itself if they turn out to be busy.
    if size > Cores::ZERO && hpa.is_none() {
        kept = kept.max((hold.cpu / size.min(limits.max_cpu) - 1e-9).ceil() as u32);
    }
    limits.min_replicas =
        limits.min_replicas.max(kept.min(settled.replicas).min(limits.max_replicas));
    let used = Some(size.min(limits.max_cpu).min(hold.cpu / f64::from(limits.min_replicas)));
    let limit_at_request = binding.today.limit.filter(|it| *it == size);
    let for_init = workload.pod.init.cpu - workload.pod.sidecar_cpu();
    let floors = [
        (Floor::MeasuredUse, used),
        (Floor::Admission, Some(limits.min_cpu).filter(|_| !is_admitted)),
        (Floor::Startup, limit_at_request.map(|it| it.min(min_limit))),
        (Floor::InitContainer, Some(size.min(for_init))),
        (Floor::HpaReach, max_capacity),
        (Floor::Unpatchable, workload.why_size_is_fixed().map(|_| size)),
        (Floor::Held, is_held.then_some(size)),
    ];
    let floors = floors.into_iter().filter_map(|(floor, cpu)| Some((floor, cpu?.millicores())));
    let highest = floors.max_by_key(|it| it.1).filter(|it| it.1 >= limits.min_cpu.millicores());
    limits.min_cpu = highest.map_or(limits.min_cpu, |it| Cores::from_millicores(it.1));
    limits.max_cpu = limits.max_cpu.max(limits.min_cpu);

    // A patch cannot take pods from an autoscaler that it does not set, give pods a first request,
    // or give a proxy the CPU to carry the calls of the pods that go.
    if is_held
        || workload.best_effort
        || workload.pod.has_limited_proxy()
        || binding.autoscaler().is_some() && hpa.is_none()
    {
        let most = limits.max_replicas.max(limits.min_replicas);
        limits.min_replicas = settled.replicas.clamp(limits.min_replicas, most);
    }
    match restriction {
        Restriction::Unrestricted | Restriction::SameMaximum => {}
        Restriction::NoMorePods => limits.max_replicas = settled.replicas.max(limits.min_replicas),
        _ if size == Cores::ZERO => {}
        Restriction::NoLargerPods => limits.max_cpu = size.max(limits.min_cpu).min(limits.max_cpu),
        Restriction::SameSize => limits = limits.with_size(size),
    }
    if binding.has_other_owner || !binding.other_versions.is_empty() {
        limits = limits.with_replicas(binding.today.replicas.max(1));
    }
    (limits, highest.map(|it| it.0))
}
