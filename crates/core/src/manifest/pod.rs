//! A pod's resources, counted as the scheduler counts them.

use super::resources::{CpuResources, Resources};
use crate::{Cores, Heap, Mebibytes, Pods};

const PROXY_WORDS: [&str; 4] = ["proxy", "envoy", "nginx", "daprd"];
/// With this limit, a proxy carries about a thousand calls a second.
const AMPLE_PROXY_LIMIT: Cores = Cores(0.5);

/// One container's resources, with the defaults that Kubernetes and LimitRanges give it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    /// Its name.
    pub name: String,
    /// Its CPU request.
    pub request: Option<Cores>,
    /// Its CPU limit.
    pub limit: Option<Cores>,
    /// Its memory request.
    pub memory: Option<Mebibytes>,
    /// Its memory limit.
    pub memory_limit: Option<Mebibytes>,
    /// What the manifest itself states.
    pub stated: CpuResources,
    /// Whether the manifest itself states a request or a limit for memory.
    pub states_memory: bool,
    /// Where in the pod it is.
    pub role: ContainerRole,
    /// Its position in its list.
    pub position: usize,
    /// How its runtime sizes its heap.
    pub heap: Heap,
}

/// Where in a pod a container is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ContainerRole {
    /// In `containers`.
    #[default]
    Regular,
    /// In `initContainers`, and it runs for the pod's whole life.
    NativeSidecar,
    /// In `initContainers`, and it ends before the others start.
    Init,
    /// A webhook adds it, so the template lacks it.
    Injected,
}

/// What a pod holds beside its main container.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSpec {
    /// The other containers that run for its whole life, with any that a mesh is told to add.
    pub sidecars: Vec<Container>,
    /// The init containers that end before the others start.
    pub init_containers: Vec<Container>,
    /// The most that any init container takes, with the sidecars that have started before it.
    pub init: Resources,
    /// What its RuntimeClass adds.
    pub overhead: Resources,
    /// The CPU in the pod's own `resources`, which its containers share.
    pub shared: CpuResources,
    /// The memory request in the pod's own `resources`.
    pub shared_memory: Option<Mebibytes>,
    /// The memory limit in the pod's own `resources`.
    pub shared_memory_limit: Option<Mebibytes>,
}

impl Container {
    /// Its requests and limits. Any that is not set is zero.
    pub fn resources(&self) -> Resources {
        Resources {
            cpu: self.request.unwrap_or_default(),
            cpu_limit: self.limit.unwrap_or_default(),
            memory: self.memory.unwrap_or_default(),
            memory_limit: self.memory_limit.unwrap_or_default(),
            pods: 0.0,
        }
    }
}

/// Removes the error that adding floats leaves.
pub(super) fn round_to_millicores(cpu: Cores) -> Cores {
    Cores::from_millicores(cpu.millicores())
}

impl PodSpec {
    /// The CPU that its sidecars request.
    pub fn sidecar_cpu(&self) -> Cores {
        self.sidecars.iter().filter_map(|sidecar| sidecar.request).sum()
    }

    /// Whether calls pass through a sidecar whose CPU limit leaves it little room for more of them.
    pub fn has_limited_proxy(&self) -> bool {
        let is_proxy = |it: &&Container| PROXY_WORDS.iter().any(|word| it.name.contains(word));
        let mut proxies = self.sidecars.iter().filter(is_proxy);
        proxies.any(|it| it.limit.is_some_and(|cpu| cpu < AMPLE_PROXY_LIMIT))
    }

    /// The pod's CPU request, without the overhead. A pod that states only a limit requests what
    /// its containers do, or that limit if they request nothing.
    pub fn cpu_request(&self, main: &Container) -> Cores {
        let containers = (main.request.unwrap_or_default() + self.sidecar_cpu()).max(self.init.cpu);
        let implied = self.shared.limit.filter(|_| containers == Cores::ZERO);
        round_to_millicores(self.shared.request.or(implied).unwrap_or(containers))
    }

    pub(super) fn share_of(&self, main: &Container, replicas: u32) -> Pods {
        let own = main.request.unwrap_or_default();
        let besides_sidecars = |cpu: Cores| round_to_millicores(cpu - self.sidecar_cpu()).max(own);
        let shared_limit = self.shared.limit.map(besides_sidecars);
        let limit = main.limit.into_iter().chain(shared_limit).reduce(Cores::min);
        let is_shared =
            self.shared.request.is_some() || self.shared.limit.is_some() && main.request.is_none();
        let request = if is_shared { besides_sidecars(self.cpu_request(main)) } else { own };
        Pods { replicas, request: limit.map_or(request, |it| request.min(it)), limit }
    }
}
