//! One service's pods today, and the limits that hold for any controller of them.

use tailfit_core::{Autoscaler, Cores, Deployed, Pods, ReplicasSource, Usage};

use super::Policy;
use crate::Limits;

/// A service that has at least this many pods today keeps this many, so that it survives the loss of one.
const KEPT_REPLICAS: u32 = 2;
/// Most regions have at least this many zones.
const USUAL_ZONES: u32 = 3;

/// One service under our control.
#[derive(Clone, Debug)]
pub struct Binding {
    /// Its workload, if manifests were given. If it has several versions, this is the one with the most pods.
    pub workload: Option<Deployed>,
    /// The other versions of it that run pods.
    pub other_versions: Vec<Deployed>,
    /// Its pods today. The pods of several versions are counted together, at the smallest of their sizes.
    pub today: Pods,
    /// Whether something that a patch cannot reach sets its replicas.
    pub has_other_owner: bool,
    /// Whether nothing shows how much CPU it uses, so that it must stay as it is.
    pub unmeasured: bool,
    /// What a plan may do to it.
    pub limits: Limits,
}

impl Binding {
    /// A service without a workload is taken to have one pod of the policy's size.
    pub fn new(
        workload: Option<&Deployed>,
        usage: Option<&Usage>,
        unmeasured: bool,
        policy: &Policy,
    ) -> Self {
        let today = workload.map_or(Pods::guaranteed(1, policy.pod_cpu), Deployed::pods);
        let size = if today.request > Cores::ZERO { today.request } else { policy.pod_cpu };
        let reserved = workload.map(Deployed::pod_resources).unwrap_or_default();
        let memory = match workload.and_then(|it| it.main.memory.or(it.pod.shared_memory)) {
            Some(_) => reserved.memory,
            None => reserved.memory + usage.and_then(|usage| usage.memory).unwrap_or_default(),
        };
        let max_cpu =
            usage.and_then(|usage| usage.max_pod_cpu).unwrap_or(size.max(Limits::DEFAULT.max_cpu));
        let present_limit = today.limit.filter(|_| policy.keep_within_limit);
        let max_cpu = present_limit.map_or(max_cpu, |it| it.min(max_cpu));
        let mut limits = Limits {
            min_replicas: today.replicas.clamp(1, KEPT_REPLICAS),
            min_cpu: policy.min_pod_cpu.min(size).min(max_cpu),
            max_cpu,
            overhead: workload.map_or(Cores::ZERO, |it| it.pod.sidecar_cpu() + it.pod.overhead.cpu)
                + policy.cpu_priced_as(memory),
            ..Limits::DEFAULT
        };
        if let Some(most) = policy.max_utilization {
            limits = limits.with_utilization(most);
        }
        if let Some(workload) = workload {
            limits = admitted_sizes(workload, allowed_replicas(workload, limits), size);
        }
        let is_fixed = workload.is_some_and(|it| it.why_size_is_fixed().is_some());
        if policy.keep_pod_size || unmeasured || is_fixed {
            limits = limits.with_size(size);
        }
        if unmeasured || policy.keep_replicas && workload.is_none_or(|it| it.autoscaler.is_none()) {
            limits = limits.with_replicas(today.replicas.max(1));
        }
        let is_flagger = |it: &Deployed| it.replicas_source == ReplicasSource::Flagger;
        Self {
            has_other_owner: workload.is_some_and(|it| is_flagger(it) && it.autoscaler.is_none()),
            workload: workload.cloned(),
            other_versions: Vec::new(),
            today,
            unmeasured,
            limits,
        }
    }

    /// Adds the pods of another version.
    pub(super) fn add_version(&mut self, other: &Deployed) {
        self.today = self.today.pooled(other.pods());
        self.other_versions.push(other.clone());
    }

    /// Records that `running` pods were seen. That count replaces the manifest's if the manifest states no
    /// replicas, or zero.
    pub(super) fn note_running(&mut self, running: u32) {
        let (Some(workload), []) = (&self.workload, &self.other_versions[..]) else { return };
        let is_open = workload.replicas_source != ReplicasSource::Stated || workload.replicas == 0;
        if is_open && running > self.today.replicas {
            self.has_other_owner = workload.autoscaler.is_none();
            self.today.replicas = running;
            let Limits { min_replicas, max_replicas, .. } = self.limits;
            self.limits.min_replicas =
                min_replicas.max(running.min(KEPT_REPLICAS).min(max_replicas));
            if self.unmeasured {
                self.limits = self.limits.with_replicas(running);
            }
        }
    }

    /// The workload of each of its versions.
    pub fn workloads(&self) -> impl Iterator<Item = &Deployed> {
        self.workload.iter().chain(&self.other_versions)
    }

    /// Each version's workload, before and after the service gets `pods`. It is unknown how several versions
    /// share the load, so each keeps its replicas, and none gets smaller pods.
    pub fn patched(&self, pods: Pods) -> impl Iterator<Item = (&Deployed, Deployed)> {
        self.workloads().map(move |old| {
            let (replicas, size) = match self.other_versions.is_empty() {
                true => (pods.replicas, pods.request),
                false => (old.replicas, pods.request.max(old.pods().request)),
            };
            let is_fixed = old.why_size_is_fixed().is_some() || self.unmeasured;
            (old, Deployed { replicas, ..if is_fixed { old.clone() } else { old.resized(size) } })
        })
    }

    /// Whether its pods have CPU of their own above their request, which a patch leaves them.
    pub(super) fn may_count_on_bursts(&self) -> bool {
        let shares_limit = self.workload.as_ref().is_some_and(|it| it.pod.shared.limit.is_some());
        self.today.can_burst()
            && self.today.request > Cores::ZERO
            && !(shares_limit || self.unmeasured)
            && self.other_versions.is_empty()
    }

    /// The autoscaler that owns its replicas.
    pub fn autoscaler(&self) -> Option<&Autoscaler> {
        self.workload.as_ref()?.autoscaler.as_ref()
    }

    /// Its HPA, if a patch can set the target. A target is a share of the request, so pods need a request.
    pub fn patched_hpa(&self) -> Option<&Autoscaler> {
        let has_request = self.workload.as_ref().is_some_and(|it| !it.best_effort);
        self.autoscaler().filter(|it| it.can_be_patched() && has_request && !self.unmeasured)
    }
}

fn allowed_replicas(workload: &Deployed, limits: Limits) -> Limits {
    let for_spread = workload.spread_replicas.min(workload.replicas);
    let least = limits.min_replicas.max(workload.drainable_from).max(for_spread);
    match &workload.autoscaler {
        Some(it) => Limits {
            min_replicas: least.clamp(it.min_replicas, it.max_replicas),
            max_replicas: it.max_replicas,
            ..limits.autoscaled()
        },
        None if workload.is_singleton => limits.with_replicas(1),
        None if workload.is_one_per_zone => {
            let most = workload.replicas.max(USUAL_ZONES);
            let least = if workload.is_stateful() { least.max(workload.replicas) } else { least };
            Limits { min_replicas: least.min(most), max_replicas: most, ..limits }
        }
        None if workload.is_stateful() => {
            Limits { min_replicas: least.max(workload.replicas), ..limits }
        }
        None => Limits { min_replicas: least.min(limits.max_replicas), ..limits },
    }
}

/// Narrows `limits` to the sizes that the API server would admit, or to `size` if there is none.
fn admitted_sizes(workload: &Deployed, limits: Limits, size: Cores) -> Limits {
    let has_shared = workload.pod.shared != Default::default();
    if workload.ranges.is_empty() && !has_shared {
        return limits;
    }
    let mut sizes =
        (limits.min_cpu.millicores()..=limits.max_cpu.millicores()).map(Cores::from_millicores);
    let is_admitted = |cpu: &Cores| workload.resized(*cpu).is_admitted();
    let Some(min_cpu) = sizes.find(is_admitted) else { return limits.with_size(size) };
    let (mut admitted, mut refused) =
        (min_cpu.millicores(), limits.max_cpu.millicores().saturating_add(1));
    // A limit jumps ahead of a request that reaches it. Under a maximum ratio or pod-level resources that
    // can leave gaps in the admitted sizes, so only a scan finds the first.
    let may_have_gaps = has_shared || workload.ranges.iter().any(|it| it.max_ratio.is_some());
    while refused - admitted > 1 {
        let next = if may_have_gaps { admitted + 1 } else { admitted.midpoint(refused) };
        *(if is_admitted(&Cores::from_millicores(next)) { &mut admitted } else { &mut refused }) =
            next;
    }
    Limits { min_cpu, max_cpu: Cores::from_millicores(admitted), ..limits }
}
