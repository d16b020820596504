//! The pods of each service, and the changes that a controller makes to them.

use std::collections::{BTreeMap, VecDeque};

use tailfit_core::{
    Allocation, CFS_PERIOD, Cores, Millis, Nanos, Nodes, Pods, Service, ServiceId, WarmUp, hash,
};

use crate::batches::Batches;
use crate::compiled_app::CompiledApp;
use crate::cpu::Cpu;
use crate::nodes::{CpuDemand, NodePool};
use crate::pod::{Pod, PodId, PodPhase, PodStatus};
use crate::rollout::{Rollout, Strategy};
use crate::settings::Settings;
use crate::slots::Slots;

/// The kernel gives a container with no request 2 shares of 1024.
const LEAST_WEIGHT: f64 = 0.002;
/// What a pod with no limit can use of a node whose size is not given.
const NODE_CORES: Cores = Cores(16.0);
/// The cost of a new pod's calls falls in this many steps for each half-life.
const STEPS_IN_HALF_LIFE: f64 = 4.0;

/// Why the cluster would not make a change.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refused {
    /// The service has no pods that we control, or the pod is gone.
    #[error("there is no such pod or workload")]
    Absent,
    /// The cluster does not resize in place.
    #[error("the cluster does not resize pods in place")]
    Unsupported,
    /// The pod's node has no room.
    #[error("its node has no room")]
    NoRoom,
}

/// Running totals for a service.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ServiceCounters {
    /// Calls that came to it.
    pub calls: u64,
    /// Calls that it turned away or lost.
    pub dropped: u64,
}

struct Workload {
    template: Pods,
    /// Oldest first.
    pods: Vec<PodId>,
    ready: Vec<PodId>,
    rollout: Rollout,
}

impl Workload {
    /// The number of pods. A new pod and the pod that it replaces count as one.
    fn replicas(&self) -> usize {
        self.pods.len() - self.rollout.replacing()
    }
}

/// What slows a service for a reason other than its load.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fault {
    /// Each pod shares its core with a busy neighbour that has this request.
    pub neighbour: Cores,
    /// Each call waits this much longer, as for a lock or a database.
    pub wait: Millis,
}

enum Change {
    Ready(PodId),
    Cost(PodId, f64),
    Resize(PodId, Cores, Option<Cores>),
}

/// The state that a controller observes and changes between steps of a [`Twin`](crate::Twin).
pub struct Cluster {
    pub(crate) pods: Vec<Pod>,
    pub(crate) counters: Vec<ServiceCounters>,
    pub(crate) now: i64,
    /// For each service, [`Fault::wait`] in nanoseconds.
    pub(crate) waits: Vec<i64>,
    neighbours: Vec<Cores>,
    /// Whether any pod can be slowed by another.
    is_contended: bool,
    services: Vec<Service>,
    workloads: Vec<Option<Workload>>,
    pool: Option<NodePool>,
    changes: BTreeMap<i64, Vec<Change>>,
    resize_delay: Option<Millis>,
    seed: u64,
}

impl Cluster {
    pub(crate) fn new(app: &CompiledApp, allocation: &Allocation, settings: &Settings) -> Self {
        let (services, of_nodes) = (&app.services, hash::derive(settings.seed, "nodes"));
        let workload = |template| {
            let (pods, ready, rollout) = Default::default();
            Workload { template, pods, ready, rollout }
        };
        let mut cluster = Self {
            pods: Vec::new(),
            counters: vec![ServiceCounters::default(); services.len()],
            now: 0,
            waits: vec![0; services.len()],
            neighbours: vec![Cores::ZERO; services.len()],
            is_contended: app.nodes.is_some(),
            services: services.clone(),
            workloads: allocation.0.iter().map(|pods| pods.map(workload)).collect(),
            pool: app.nodes.clone().map(|(it, neighbours)| NodePool::new(it, neighbours, of_nodes)),
            changes: BTreeMap::new(),
            resize_delay: settings.resize_delay,
            seed: hash::derive(settings.seed, "periods"),
        };
        for (service, pods) in allocation.iter() {
            for _ in 0..pods.replicas {
                cluster.add_pod(service, 0, 0);
            }
        }
        cluster.apply_changes();
        cluster
    }

    /// The service's pods, starting ones included, oldest first.
    pub fn status(&self, service: ServiceId) -> Vec<PodStatus> {
        let status = |&id: &PodId| {
            let pod = &self.pods[id];
            let idled =
                Nanos((self.now - pod.ready_at).max(0)).millis() * self.services[service].idle.0;
            PodStatus {
                id,
                ready: pod.state == PodPhase::Ready,
                created: Nanos(pod.created),
                ready_at: Nanos(pod.ready_at),
                recovered_at: pod.recovered_at.map(Nanos),
                request: pod.request,
                limit: pod.limit,
                cpu_used: Nanos(pod.cpu.used).millis() + idled,
                throttled_periods: pod.cpu.throttled_periods,
                queue: Nanos(pod.queue(self.now)).millis(),
            }
        };
        self.workloads[service].iter().flat_map(|workload| &workload.pods).map(status).collect()
    }

    /// The service's running totals.
    pub fn counters(&self, service: ServiceId) -> ServiceCounters {
        self.counters[service]
    }

    /// The replicas in the service's spec, and the size at which new pods start.
    pub fn template(&self, service: ServiceId) -> Option<Pods> {
        self.workloads[service].as_ref().map(|workload| workload.template)
    }

    /// The CPU that the service's pods request, starting ones included.
    pub fn requested(&self, service: ServiceId) -> Cores {
        let pods = self.workloads[service].iter().flat_map(|workload| &workload.pods);
        pods.map(|id| self.pods[*id].request).sum()
    }

    /// Sets the replicas, and the size at which new pods start. The newest pods go first.
    pub fn scale(&mut self, service: ServiceId, wanted: Pods) -> Result<(), Refused> {
        self.workloads[service].as_mut().ok_or(Refused::Absent)?.template = wanted;
        self.reconcile(service)
    }

    /// Replaces every pod with one of the template's size, whose calls take `cost` times the
    /// recorded CPU. An old pod goes once its replacement is ready.
    pub fn roll_out(&mut self, service: ServiceId, cost: f64) -> Result<(), Refused> {
        let workload = self.workloads[service].as_mut().ok_or(Refused::Absent)?;
        workload.rollout.begin(&workload.pods, cost, Strategy::default());
        self.reconcile(service)
    }

    /// Changes the replicas and the template at once, as a patch does, and replaces every pod.
    pub fn patch(
        &mut self,
        service: ServiceId,
        wanted: Pods,
        strategy: Strategy,
    ) -> Result<(), Refused> {
        let workload = self.workloads[service].as_mut().ok_or(Refused::Absent)?;
        workload.rollout.begin(&workload.pods, workload.rollout.cost, strategy);
        self.scale(service, wanted)
    }

    /// Whether any of the service's pods is yet to be replaced.
    pub fn is_rolling_out(&self, service: ServiceId) -> bool {
        self.workloads[service].as_ref().is_some_and(|workload| workload.rollout.is_under_way())
    }

    /// Sets what slows the service from now on.
    pub fn fault(&mut self, service: ServiceId, fault: Fault) {
        self.waits[service] = fault.wait.nanos().0;
        self.neighbours[service] = fault.neighbour;
        self.is_contended |= fault.neighbour > Cores::ZERO;
    }

    /// From now on, a call costs the service's present pods `factor` times its usual CPU.
    pub fn scale_cost(&mut self, service: ServiceId, factor: f64) {
        for id in self.workloads[service].iter().flat_map(|workload| &workload.pods) {
            self.pods[*id].swing = factor;
        }
    }

    /// Starts and retires pods until they are what the spec and any rollout ask for.
    fn reconcile(&mut self, service: ServiceId) -> Result<(), Refused> {
        while let Some(workload) = &self.workloads[service] {
            let (present, wanted) = (workload.replicas(), workload.template.replicas as usize);
            let replaced = workload.rollout.next_to_replace(wanted).filter(|_| present == wanted);
            match workload.pods.last() {
                Some(&newest) if present > wanted => self.retire(newest, PodPhase::Leaving),
                _ if present < wanted || replaced.is_some() => self.start_pod(service, replaced)?,
                _ => break,
            }
        }
        Ok(())
    }

    /// Resizes one pod in place, after the cluster's delay. The template does not change.
    pub fn resize(
        &mut self,
        id: PodId,
        request: Cores,
        limit: Option<Cores>,
    ) -> Result<(), Refused> {
        let delay = self.resize_delay.ok_or(Refused::Unsupported)?;
        let pod = self.live_pod(id)?;
        if let Some((pool, node)) = self.pool.as_ref().zip(pod.node)
            && !pool.has_room(node, request - pod.request)
        {
            return Err(Refused::NoRoom);
        }
        let due = self.now + delay.nanos().0;
        self.changes.entry(due).or_default().push(Change::Resize(id, request, limit));
        Ok(())
    }

    /// Kills a pod. Its calls fail, and a new pod starts at the template's size.
    pub fn lose_pod(&mut self, id: PodId) -> Result<(), Refused> {
        let service = self.live_pod(id)?.service;
        self.retire(id, PodPhase::Lost);
        self.reconcile(service)
    }

    /// Lets a ready pod fail its readiness probe for `time`.
    pub fn lose_readiness(&mut self, id: PodId, time: Millis) -> Result<(), Refused> {
        let pod = self.pods.get_mut(id).filter(|pod| pod.state == PodPhase::Ready);
        let pod = pod.ok_or(Refused::Absent)?;
        pod.state = PodPhase::Unready;
        if let Some(workload) = &mut self.workloads[pod.service] {
            workload.ready.retain(|other| *other != id);
        }
        self.changes.entry(self.now + time.nanos().0).or_default().push(Change::Ready(id));
        Ok(())
    }

    fn live_pod(&self, id: PodId) -> Result<&Pod, Refused> {
        let is_live = |pod: &&Pod| {
            matches!(pod.state, PodPhase::Starting | PodPhase::Ready | PodPhase::Unready)
        };
        self.pods.get(id).filter(is_live).ok_or(Refused::Absent)
    }

    fn start_pod(&mut self, service: ServiceId, replaced: Option<PodId>) -> Result<(), Refused> {
        let new_node_ready = self.now + Nodes::WAIT.nanos().0;
        let Service { startup, runtime, .. } = self.services[service];
        let limit = self.template(service).and_then(|it| it.limit);
        let startup = runtime.start_under(limit).max(startup);
        let new =
            self.add_pod(service, new_node_ready, startup.nanos().0).ok_or(Refused::Absent)?;
        runtime.warm_up.iter().for_each(|it| self.schedule_warm_up(new, it));
        if let Some((workload, old)) = self.workloads[service].as_mut().zip(replaced) {
            workload.rollout.replace(old, new);
            let wanted = workload.template.replicas as usize;
            if workload.ready.len() + workload.rollout.unavailable(wanted) > wanted {
                workload.ready.retain(|other| *other != old);
            }
        }
        Ok(())
    }

    fn schedule_warm_up(&mut self, id: PodId, warm_up: &WarmUp) {
        let Pod { ready_at, cost, .. } = self.pods[id];
        let step = warm_up.half_life / STEPS_IN_HALF_LIFE;
        let steps = (warm_up.length() / step).ceil() as u32;
        for index in 0..=steps {
            let age = step * f64::from(index);
            let factor = if index < steps { warm_up.cost_at(age + step / 2.0) } else { 1.0 };
            let due = self.changes.entry(ready_at + age.nanos().0).or_default();
            due.push(Change::Cost(id, cost * factor));
        }
    }

    fn add_pod(&mut self, service: ServiceId, new_node_ready: i64, startup: i64) -> Option<PodId> {
        let workload = self.workloads[service].as_mut()?;
        let (id, Pods { request, limit, .. }) = (self.pods.len(), workload.template);
        // Keyed by the pod's place in its service, so that other services' sizes do not move it.
        let key = hash::mix(hash::mix(self.seed, service as u64), workload.pods.len() as u64);
        let (mut node, mut scheduled) = (None, self.now);
        if let Some(pool) = &mut self.pool {
            let placed = pool.place(id, request, new_node_ready, key);
            (node, scheduled) = (Some(placed), scheduled.max(pool.nodes[placed].ready));
        }
        let ready_at = scheduled + startup;
        let phase = hash::choose(key, CFS_PERIOD.nanos().0 as usize) as i64;
        let (threads, usable) =
            usable_cpu(&self.services[service], self.pool.as_ref(), request, limit);
        let cpu =
            Cpu::new(ready_at, phase, threads, usable, self.services[service].overrun.nanos().0);
        workload.pods.push(id);
        self.pods.push(Pod {
            inverse_capacity: cpu.capacity().recip(),
            cpu,
            state: PodPhase::Starting,
            slots: self.services[service].runtime.slots.map(Slots::new),
            batches: Batches::new(&self.services[service].runtime, ready_at, hash::mix(key, 1)),
            parked: VecDeque::new(),
            clear_at: 0,
            service,
            request,
            limit,
            node,
            created: self.now,
            ready_at,
            recovered_at: None,
            cost: workload.rollout.cost,
            swing: 1.0,
            connections: Vec::new(),
        });
        self.changes.entry(ready_at).or_default().push(Change::Ready(id));
        Some(id)
    }

    fn retire(&mut self, id: PodId, state: PodPhase) {
        let pod = &mut self.pods[id];
        pod.state = state;
        if let Some(workload) = &mut self.workloads[pod.service] {
            workload.pods.retain(|other| *other != id);
            workload.ready.retain(|other| *other != id);
            workload.rollout.forget(id);
        }
        if let Some((pool, node)) = self.pool.as_mut().zip(pod.node) {
            let node = &mut pool.nodes[node];
            node.requested = node.requested - pod.request;
            node.pods.retain(|other| *other != id);
        }
    }

    pub(crate) fn next_change(&self) -> i64 {
        self.changes.keys().next().copied().unwrap_or(i64::MAX)
    }

    pub(crate) fn apply_changes(&mut self) {
        while let Some(due) = self.changes.first_entry().filter(|entry| *entry.key() <= self.now) {
            for change in due.remove() {
                match change {
                    Change::Ready(id) => self.make_ready(id),
                    Change::Cost(id, cost) => self.pods[id].cost = cost,
                    Change::Resize(id, request, limit) => self.apply_resize(id, request, limit),
                }
            }
        }
    }

    fn make_ready(&mut self, id: PodId) {
        let pod = &mut self.pods[id];
        if let (PodPhase::Starting | PodPhase::Unready, Some(workload)) =
            (pod.state, &mut self.workloads[pod.service])
        {
            pod.recovered_at = (pod.state == PodPhase::Unready).then_some(self.now);
            pod.state = PodPhase::Ready;
            workload.ready.push(id);
            let service = pod.service;
            if let Some(old) = workload.rollout.replaced_by(id) {
                self.retire(old, PodPhase::Leaving);
                // The workload exists, so this cannot be refused.
                let _ = self.reconcile(service);
            }
        }
    }

    fn apply_resize(&mut self, id: PodId, request: Cores, limit: Option<Cores>) {
        if self.live_pod(id).is_err() {
            return;
        }
        let pod = &mut self.pods[id];
        if let Some((pool, node)) = self.pool.as_mut().zip(pod.node) {
            // Another pod may have taken the room meanwhile.
            if !pool.has_room(node, request - pod.request) {
                return;
            }
            pool.nodes[node].requested += request - pod.request;
        }
        let (threads, usable) =
            usable_cpu(&self.services[pod.service], self.pool.as_ref(), request, limit);
        let backlog = (pod.clear_at - self.now).max(0) as f64 / pod.inverse_capacity;
        pod.cpu.resize(self.now.max(pod.ready_at), threads, usable);
        (pod.request, pod.limit) = (request, limit);
        (pod.inverse_capacity, pod.clear_at) = (pod.cpu.capacity().recip(), self.now);
        pod.add_backlog(self.now, backlog as i64);
    }

    pub(crate) fn controls(&self, service: ServiceId) -> bool {
        self.workloads[service].is_some()
    }

    /// Picks a ready pod, or else the oldest pod. A `sticky_caller` reuses its connection.
    #[inline]
    pub(crate) fn route(
        &mut self,
        service: ServiceId,
        random: u64,
        sticky_caller: Option<PodId>,
    ) -> Option<PodId> {
        let workload = self.workloads[service].as_ref()?;
        let Some(&chosen) = workload.ready.get(hash::choose(random, workload.ready.len())) else {
            return workload.pods.first().copied();
        };
        let Some(caller) = sticky_caller else { return Some(chosen) };
        let connections = &mut self.pods[caller].connections;
        connections.retain(|(to, pod)| *to != service || workload.ready.contains(pod));
        let open = connections.iter().find(|(to, _)| *to == service).map(|(_, pod)| *pod);
        connections.extend(open.is_none().then_some((service, chosen)));
        open.or(Some(chosen))
    }

    /// How fast `work` that comes to the pod at `now` will run, given its neighbours, and for how much work
    /// that speed holds.
    #[inline]
    pub(crate) fn speed(&self, id: PodId, now: i64, work: i64) -> (f64, i64) {
        if !self.is_contended {
            return (1.0, work);
        }
        let own = self.pods[id].request.0.max(LEAST_WEIGHT);
        let share = own / (own + self.neighbours[self.pods[id].service].0);
        let on_node = self.pool.as_ref().map(|pool| self.contended_speed(pool, id, now, work));
        let (speed, work) = on_node.unwrap_or((1.0, work));
        (share * speed, work)
    }

    fn contended_speed(&self, pool: &NodePool, id: PodId, now: i64, work: i64) -> (f64, i64) {
        let Some(node) = self.pods[id].node else { return (1.0, work) };
        let demand =
            |pod: &Pod, threads| CpuDemand { threads, weight: pod.request.0.max(LEAST_WEIGHT) };
        let neighbour = |pod: &Pod| {
            let threads = (pod.cpu.busy_threads(now) as f64).min(pod.cpu.capacity());
            (threads > 0.0 && pod.state == PodPhase::Ready).then(|| demand(pod, threads))
        };
        let others = pool.nodes[node].pods.iter().filter(|other| **other != id);
        let (own, start) = (&self.pods[id], self.pods[id].cpu.next_free(now));
        let own = demand(own, 1.0 + own.cpu.busy_threads(start + 1) as f64);
        let others = Vec::from_iter(others.filter_map(|other| neighbour(&self.pods[*other])));
        pool.speed(node, (start, work), own, &others)
    }
}

/// The threads that a pod runs at once, and the quota that idle CPU leaves for requests.
fn usable_cpu(
    service: &Service,
    pool: Option<&NodePool>,
    request: Cores,
    limit: Option<Cores>,
) -> (usize, Option<Cores>) {
    let node = pool.map_or(NODE_CORES, |pool| pool.settings.size());
    let reach = match (limit, service.max_pod_cpu) {
        (Some(limit), Some(most)) => limit.min(most),
        (Some(limit), None) => limit,
        (None, most) => most.unwrap_or(request.max(node)),
    };
    // A runtime's workers all run at once under any limit, until they have spent its quota.
    let workers = service.usable_cores().filter(|_| service.max_pod_cpu.is_none());
    let threads = workers.map_or(reach, |it| it.min(node)).millicores().div_ceil(1000) as usize;
    (threads, limit.map(|limit| limit - service.idle))
}
