//! A workload as it is deployed.

use super::admission::{CpuRange, MemoryRange, PodCount, Quota};
use super::autoscaler::Autoscaler;
use super::placement::Placement;
use super::pod::{Container, PodSpec, round_to_millicores};
use super::probes::Probes;
use super::resources::{CpuResources, Resources};
use crate::{Command, Cores, Mebibytes, Pods};

/// The most replicas that an input may state.
pub const MAX_REPLICAS: u32 = 100_000;
/// The most cores that an input may state for one pod.
pub const MAX_POD_CPU: f64 = 1024.0;

/// A workload as it is deployed today.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployed {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`. This is the object that runs the pods.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its namespace, if the manifest states one.
    pub namespace: Option<String>,
    /// The Deployment that holds its pod template, if it has none of its own.
    pub template_in: Option<String>,
    /// The copy that Flagger runs in its place, after which its pods are named.
    pub primary: Option<String>,
    /// Other names by which traces may know it: `OTEL_SERVICE_NAME` and its app labels.
    pub aliases: Vec<String>,
    /// Its pods' `version` or `track` label.
    pub version: Option<String>,
    /// Its replicas.
    pub replicas: u32,
    /// Where `replicas` comes from.
    pub replicas_source: ReplicasSource,
    /// The container that serves requests.
    pub main: Container,
    /// Whether the main container is a guess among several.
    pub main_is_guessed: bool,
    /// The rest of its pod.
    pub pod: PodSpec,
    /// The HTTP paths of its probes.
    pub probe_paths: Vec<String>,
    /// What the main container's probes allow.
    pub probes: Probes,
    /// What the main container's command and environment say about its runtime.
    pub command: Command,
    /// Whether no container states any request or limit, so that adding one changes its QoS class.
    pub best_effort: bool,
    /// Whether it was rebuilt from metrics, which show only part of an autoscaler.
    pub is_rebuilt: bool,
    /// Whether it is one pod with data of its own, which a second pod could corrupt or not reach.
    pub is_singleton: bool,
    /// The pods that a rollout adds before it removes any.
    pub surge: PodCount,
    /// The pods that a rollout removes before their replacements are ready.
    pub unavailable: PodCount,
    /// The fewest replicas that its rollout settings and its spread over zones assume.
    pub spread_replicas: u32,
    /// Whether no two of its pods may share a zone, so that extra pods may stay Pending.
    pub is_one_per_zone: bool,
    /// The controller that writes this object, and would undo a patch.
    pub controller: Option<String>,
    /// Whether a VerticalPodAutoscaler sets its requests.
    pub has_vpa: bool,
    /// The autoscaler that owns its replicas.
    pub autoscaler: Option<Autoscaler>,
    /// The fewest replicas at which its PodDisruptionBudgets allow an eviction.
    pub drainable_from: u32,
    /// The LimitRanges of its namespace.
    pub ranges: Vec<CpuRange>,
    /// The same for memory.
    pub memory_ranges: Vec<MemoryRange>,
    /// The nodes on which its pods may run.
    pub placement: Placement,
    /// The ResourceQuotas that its pods count towards.
    pub quotas: Vec<Quota>,
}

/// Where a workload's number of replicas comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplicasSource {
    /// Its manifest.
    #[default]
    Stated,
    /// The manifest has no `replicas`, so it is one unless something else sets it.
    Absent,
    /// Flagger, which keeps the workload itself at zero between releases.
    Flagger,
}

impl Deployed {
    /// Its pods, with the CPU that the main container can count on. A missing request is zero.
    pub fn pods(&self) -> Pods {
        self.pod.share_of(&self.main, self.replicas)
    }

    /// Makes its main container's request and limit equal, at the limit if it has one.
    pub fn guarantee(&mut self) {
        let Pods { request, limit, .. } = self.pods();
        let cpu = limit.or(Some(request).filter(|it| it.0 > 0.0));
        (self.main.request, self.main.limit) = (cpu, cpu);
        self.pod.shared = CpuResources::default();
    }

    /// Why a patch cannot safely change the size of its pods, if it cannot.
    pub fn why_size_is_fixed(&self) -> Option<&'static str> {
        let is_built_in = ["apps/", "batch/"].iter().any(|it| self.api_version.starts_with(it));
        if self.autoscaler.as_ref().is_some_and(|it| !it.can_be_patched()) {
            Some("its autoscaler's thresholds assume the present size")
        } else if self.has_vpa {
            Some("a VerticalPodAutoscaler sets its requests")
        } else if !is_built_in && self.template_in.is_none() {
            Some("a patch to a custom resource would replace its containers")
        } else {
            None
        }
    }

    /// Whether its replicas may hold shards or quorum votes, so that removing one is not safe.
    pub fn is_stateful(&self) -> bool {
        self.kind == "StatefulSet"
    }

    /// Whether it keeps a number of replicas, unlike a DaemonSet or a CronJob.
    pub fn has_replicas(&self) -> bool {
        !["DaemonSet", "CronJob", "Job"].contains(&self.kind.as_str())
    }

    /// The containers that run for its pod's whole life, with the main one first.
    pub fn containers(&self) -> impl Iterator<Item = &Container> + Clone {
        std::iter::once(&self.main).chain(&self.pod.sidecars)
    }

    /// The same, to change them.
    pub fn containers_mut(&mut self) -> impl Iterator<Item = &mut Container> {
        std::iter::once(&mut self.main).chain(&mut self.pod.sidecars)
    }

    /// Whether its pods are of the QoS class Guaranteed.
    pub fn is_guaranteed(&self) -> bool {
        self.containers().chain(&self.pod.init_containers).all(|it| {
            (it.request, it.memory) == (it.limit, it.memory_limit)
                && it.limit.zip(it.memory_limit).is_some()
        })
    }

    /// Whether its LimitRanges admit the CPU and the memory of every container.
    pub fn admits_all_containers(&self) -> bool {
        let Resources { memory, memory_limit, .. } = self.pod_resources() - self.pod.overhead;
        let stated = |amount: Mebibytes| Some(amount).filter(|it| *it > Mebibytes::ZERO);
        let admits_memory = |range: &MemoryRange| match range.is_for_pod {
            true => range.admits(stated(memory), stated(memory_limit)),
            false => self.containers().all(|it| range.admits(it.memory, it.memory_limit)),
        };
        let admits_cpu = |range: &CpuRange| {
            let cpu = |it: &Container| CpuResources { request: it.request, limit: it.limit };
            range.is_for_pod || self.containers().all(|it| range.admits(cpu(it)))
        };
        self.is_admitted()
            && self.ranges.iter().all(admits_cpu)
            && self.memory_ranges.iter().all(admits_memory)
    }

    /// What the scheduler reserves for one pod, and a quota charges.
    pub fn pod_resources(&self) -> Resources {
        let pod = &self.pod;
        let running = pod.sidecars.iter().chain([&self.main]).map(Container::resources);
        let most = running.sum::<Resources>().max(pod.init);
        let implied_memory = pod.shared_memory_limit.filter(|_| most.memory == Mebibytes::ZERO);
        let own = Resources {
            cpu: pod.cpu_request(&self.main),
            cpu_limit: pod.shared.limit.unwrap_or(most.cpu_limit),
            memory: pod.shared_memory.or(implied_memory).unwrap_or(most.memory),
            memory_limit: pod.shared_memory_limit.unwrap_or(most.memory_limit),
            pods: 1.0,
        };
        own + pod.overhead
    }

    /// The same workload once its main container can count on `cpu`. Each limit follows
    /// [`Pods::resized`], so the QoS class stays.
    pub fn resized(&self, cpu: Cores) -> Self {
        let mut new = self.clone();
        // A first request would change the QoS class.
        if self.best_effort || cpu == self.pods().request {
            return new;
        }
        let limit_for = |old: Cores, limit: Option<Cores>, new: Cores| {
            Pods { replicas: 1, request: old, limit }.resized(new).limit
        };
        let (main, shared) = (&self.main, self.pod.shared);
        if main.request.is_some() || shared == CpuResources::default() {
            new.main.request = Some(cpu);
            new.main.limit = limit_for(main.request.unwrap_or_default(), main.limit, cpu);
        }
        if shared != CpuResources::default() {
            let request = round_to_millicores(cpu + self.pod.sidecar_cpu()).max(self.pod.init.cpu);
            let limit = limit_for(self.pod.cpu_request(main), shared.limit, request);
            let is_implied = shared.request.is_none() && main.request.is_some();
            new.pod.shared = CpuResources { request: (!is_implied).then_some(request), limit };
        }
        new
    }

    /// Whether the API server would admit its pods.
    pub fn is_admitted(&self) -> bool {
        let PodSpec { shared, sidecars, .. } = &self.pod;
        let limits = || sidecars.iter().chain([&self.main]).filter_map(|it| it.limit);
        let fits_pod = shared.limit.is_none_or(|most| limits().all(|it| it <= most));
        let of_main = CpuResources { request: self.main.request, limit: self.main.limit };
        let Resources { cpu, cpu_limit, .. } = self.pod_resources() - self.pod.overhead;
        let stated = |cpu: Cores| Some(round_to_millicores(cpu)).filter(|it| *it > Cores::ZERO);
        let of_pod = CpuResources { request: stated(cpu), limit: stated(cpu_limit) };
        fits_pod
            && self.ranges.iter().all(|it| it.admits(if it.is_for_pod { of_pod } else { of_main }))
    }

    /// Two charges to a quota: for `replicas` pods like `new`, and the most during the rollout to
    /// `new`. The old pods may be scaled to `replicas` first.
    pub fn rollout_resources(&self, new: &Self, replicas: u32) -> [Resources; 2] {
        let (before, after) = (self.pod_resources(), new.pod_resources());
        let (count, surge) = (f64::from(replicas), f64::from(self.surge.of(replicas)));
        [after * count, before.max(after) * count + after * surge]
    }
}
