//! An application: its services, and recorded call trees for each of its APIs.

use std::sync::Arc;

use crate::{Cores, Millis, Nodes, Pods, Runtime, ServiceId};

/// Services and the requests that pass through them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct App {
    /// In order of name.
    pub services: Vec<Service>,
    /// Every way in which load arrives.
    pub apis: Vec<Api>,
    /// What its pods run on. `None` is nodes that always have room and a free core.
    pub nodes: Option<Nodes>,
}

/// The facts about a service that do not depend on its allocation.
#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    /// Its name in the traces.
    pub name: String,
    /// Its Kubernetes namespace, if its spans say.
    pub namespace: Option<String>,
    /// The workloads that its spans say they ran in.
    pub workloads: Vec<String>,
    /// The CPU that each pod uses with no requests.
    pub idle: Cores,
    /// The most CPU that one pod can use, if the user has said.
    pub max_pod_cpu: Option<Cores>,
    /// How long a new pod takes to become ready.
    pub startup: Millis,
    /// How far past its quota the kernel lets a pod run before it notices.
    pub overrun: Millis,
    /// How its pods run calls.
    pub runtime: Runtime,
    /// Today's pods, if their sizes count on bursting. Otherwise a pod is taken to get only its request.
    pub burstable: Option<Pods>,
    /// The cores up to which a burst is counted, if that is more than one.
    pub burst_cores: Option<Cores>,
}

impl Service {
    /// A service about which only the name is known.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            namespace: None,
            workloads: Vec::new(),
            idle: Cores::ZERO,
            max_pod_cpu: None,
            startup: Millis(5500.0),
            overrun: Millis::ZERO,
            runtime: Runtime::default(),
            burstable: None,
            burst_cores: None,
        }
    }

    /// The most CPU that one pod can use, if the user or its runtime says.
    pub fn usable_cores(&self) -> Option<Cores> {
        self.max_pod_cpu.or(self.runtime.cores.map(|cores| Cores(cores.into())))
    }
}

/// One kind of request.
#[derive(Clone, Debug, PartialEq)]
pub struct Api {
    /// The root service and its route, then `#` and a code if it was told apart by shape.
    pub name: String,
    /// Arrivals for each front-door request. Those of the front-door APIs sum to one.
    pub share: f64,
    /// Whether this is load that no user waits for, such as a queue's consumer.
    pub background: bool,
    /// Whether its root service starts the work by itself, as on a timer, so that no metric counts
    /// a call to it.
    pub self_started: bool,
    /// The recorded requests.
    pub requests: Vec<Request>,
}

/// Which of an application's APIs a target covers, in their order.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope(pub Vec<bool>);

impl Scope {
    /// One API of `count`.
    pub fn only(api: usize, count: usize) -> Self {
        Self((0..count).map(|other| other == api).collect())
    }
}

/// One recorded call tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// Its share of its API's requests.
    pub weight: f64,
    /// The visit to the root service.
    pub root: Visit,
}

/// What one pod does for one call.
#[derive(Clone, Debug, PartialEq)]
pub struct Visit {
    /// The service called.
    pub service: ServiceId,
    /// The route or span name.
    pub operation: Arc<str>,
    /// What it does, in order.
    pub steps: Vec<Step>,
}

/// One part of a visit.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// The service's own time.
    Work(Work),
    /// A call that is waited for.
    Call(Call),
    /// Sequences of steps (lanes) that start together. The visit goes on when all have ended.
    Parallel(Vec<Vec<Step>>),
    /// A call that is not waited for.
    Detached(Detached),
}

/// A stretch of a service's own time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// CPU time that the request waits for.
    pub cpu: Millis,
    /// CPU time that uses the pod's quota afterwards, and that the request does not wait for.
    pub trailing_cpu: Millis,
    /// Time that CPU cannot shorten.
    pub wait: Millis,
    /// Recorded throttling, which enough CPU removes.
    pub stall: Millis,
    /// The service that was throttled, if it was another one, called without a span.
    pub stalled_by: Option<ServiceId>,
}

/// A call that the caller waits for.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// Time outside the callee's span, there and back.
    pub network: Millis,
    /// Recorded throttling of the callee outside its span.
    pub stall: Millis,
    /// Recorded waiting for one of the callee's slots, which more pods remove.
    pub queued: Millis,
    /// The callee's part.
    pub visit: Visit,
}

/// A call that the caller does not wait for.
#[derive(Clone, Debug, PartialEq)]
pub struct Detached {
    /// How long the message waited in its queue.
    pub queued: Millis,
    /// Whether the real caller's span was lost. The call then counts as load, but not as an edge of
    /// the graph.
    pub orphan: bool,
    /// The callee's part.
    pub visit: Visit,
}

impl Work {
    /// All the CPU time that it uses, trailing CPU included.
    pub fn total_cpu(&self) -> Millis {
        self.cpu + self.trailing_cpu
    }
}

impl Step {
    /// Own time that is all CPU.
    pub fn cpu(cpu: Millis) -> Self {
        Self::Work(Work { cpu, ..Work::default() })
    }

    /// A call with no stall.
    pub fn call(network: Millis, visit: Visit) -> Self {
        Self::Call(Call { network, stall: Millis::ZERO, queued: Millis::ZERO, visit })
    }

    /// How long `steps` take with ample CPU.
    pub fn latency(steps: &[Step]) -> Millis {
        let one = |step: &Step| match step {
            Step::Work(work) => work.cpu + work.wait,
            Step::Call(call) => call.network + call.visit.latency(),
            Step::Parallel(lanes) => {
                lanes.iter().map(|lane| Step::latency(lane)).fold(Millis::ZERO, Millis::max)
            }
            Step::Detached(_) => Millis::ZERO,
        };
        steps.iter().map(one).sum()
    }

    /// The visit that this step makes, if it is a call of either kind.
    pub fn callee(&self) -> Option<&Visit> {
        match self {
            Step::Call(Call { visit, .. }) | Step::Detached(Detached { visit, .. }) => Some(visit),
            Step::Work(_) | Step::Parallel(_) => None,
        }
    }
}

impl Visit {
    /// A call to `operation` of `service`.
    pub fn new(service: ServiceId, operation: &str, steps: Vec<Step>) -> Self {
        Self { service, operation: operation.into(), steps }
    }

    /// The sum of `measure` over the stretches of this visit's own time.
    pub fn sum_work(&self, measure: impl Fn(&Work) -> f64) -> f64 {
        let mut total = 0.0;
        self.own_steps(&mut |step| {
            if let Step::Work(work) = step {
                total += measure(work);
            }
        });
        total
    }

    /// How long it takes with ample CPU.
    pub fn latency(&self) -> Millis {
        Step::latency(&self.steps)
    }

    /// The CPU time that this visit itself uses.
    pub fn cpu(&self) -> Millis {
        Millis(self.sum_work(|work| work.total_cpu().0))
    }

    /// Calls `see` on this visit's steps, including those in lanes, but not on those of its
    /// callees.
    pub fn own_steps<'a>(&'a self, see: &mut dyn FnMut(&'a Step)) {
        fn each<'a>(steps: &'a [Step], see: &mut dyn FnMut(&'a Step)) {
            for step in steps {
                match step {
                    Step::Parallel(lanes) => lanes.iter().for_each(|lane| each(lane, see)),
                    step => see(step),
                }
            }
        }
        each(&self.steps, see);
    }

    /// Calls `edit` on the stretches of this visit's own time, including those in lanes.
    pub fn edit_own_work(&mut self, edit: &mut dyn FnMut(&mut Work)) {
        fn each(steps: &mut [Step], edit: &mut dyn FnMut(&mut Work)) {
            for step in steps {
                match step {
                    Step::Work(work) => edit(work),
                    Step::Parallel(lanes) => lanes.iter_mut().for_each(|lane| each(lane, edit)),
                    Step::Call(_) | Step::Detached(_) => {}
                }
            }
        }
        each(&mut self.steps, edit);
    }

    /// Calls `see` on this visit and on every visit below it.
    pub fn walk<'a>(&'a self, see: &mut dyn FnMut(&'a Visit)) {
        see(self);
        self.own_steps(&mut |step| step.callee().into_iter().for_each(|visit| visit.walk(see)));
    }

    /// Lets `edit` change every step in the tree, given the service that takes the step.
    pub fn edit_steps(&mut self, edit: &mut dyn FnMut(ServiceId, &mut Step)) {
        fn each(owner: ServiceId, steps: &mut [Step], edit: &mut dyn FnMut(ServiceId, &mut Step)) {
            for step in steps {
                edit(owner, step);
                match step {
                    Step::Parallel(lanes) => lanes.iter_mut().for_each(|l| each(owner, l, edit)),
                    Step::Call(Call { visit, .. }) | Step::Detached(Detached { visit, .. }) => {
                        visit.edit_steps(edit);
                    }
                    Step::Work(_) => {}
                }
            }
        }
        each(self.service, &mut self.steps, edit);
    }
}

impl Api {
    /// A front-door API whose requests are equally likely.
    pub fn uniform(name: impl Into<String>, share: f64, roots: Vec<Visit>) -> Self {
        let weight = 1.0 / roots.len() as f64;
        let requests = roots.into_iter().map(|root| Request { weight, root }).collect();
        Self { name: name.into(), share, background: false, self_started: false, requests }
    }

    /// Its call trees, with how often each arrives for each front-door request.
    pub fn trees(&self) -> impl Iterator<Item = (f64, &Visit)> {
        self.requests.iter().map(|request| (self.share * request.weight, &request.root))
    }
}

impl App {
    /// An application on nodes that always have room.
    pub fn new(services: Vec<Service>, apis: Vec<Api>) -> Self {
        Self { services, apis, nodes: None }
    }

    /// The position of the service with this name.
    pub fn service_id(&self, name: &str) -> Option<ServiceId> {
        self.services.iter().position(|service| service.name == name)
    }

    /// Every call tree, with how often it arrives for each front-door request.
    pub fn trees(&self) -> impl Iterator<Item = (f64, &Visit)> {
        self.apis.iter().flat_map(Api::trees)
    }

    /// Like [`App::trees`], for the APIs in `scope`.
    pub fn trees_in<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = (f64, &'a Visit)> {
        let apis = self.apis.iter().zip(&scope.0).filter(|(_, covered)| **covered);
        apis.flat_map(|(api, _)| api.trees())
    }

    /// The APIs that users wait for.
    pub fn front_door(&self) -> Scope {
        Scope(self.apis.iter().map(|api| !api.background).collect())
    }

    /// For each service, the mean over front-door requests of `measure` summed over its visits.
    pub fn per_request(&self, measure: impl Fn(&Visit) -> f64) -> Vec<f64> {
        let mut totals = vec![0.0; self.services.len()];
        for (weight, root) in self.trees() {
            root.walk(&mut |visit| totals[visit.service] += weight * measure(visit));
        }
        totals
    }

    /// How many calls each service gets for each front-door request.
    pub fn visits(&self) -> Vec<f64> {
        self.per_request(|_| 1.0)
    }

    /// The calls that metrics would count: [`App::visits`] without the work that a service starts
    /// by itself. If a service does nothing else, each run of that work counts as a call.
    pub fn served_calls(&self) -> Vec<f64> {
        let served = self.per_served_request(|_| 1.0);
        let either = |(served, all)| if served > 0.0 { served } else { all };
        served.into_iter().zip(self.visits()).map(either).collect()
    }

    /// The same as [`App::per_request`] without the work that a service starts by itself.
    pub fn per_served_request(&self, measure: impl Fn(&Visit) -> f64) -> Vec<f64> {
        let mut totals = vec![0.0; self.services.len()];
        for api in &self.apis {
            for (weight, root) in api.trees() {
                root.walk(&mut |visit| {
                    if !(api.self_started && std::ptr::eq(visit, root)) {
                        totals[visit.service] += weight * measure(visit);
                    }
                });
            }
        }
        totals
    }

    /// The CPU time that each service spends for each front-door request.
    pub fn cpu_per_request(&self) -> Vec<Millis> {
        self.per_request(|visit| visit.cpu().0).into_iter().map(Millis).collect()
    }

    /// Lets `edit` change every step of every request.
    pub fn edit_steps(&mut self, mut edit: impl FnMut(ServiceId, &mut Step)) {
        let requests = self.apis.iter_mut().flat_map(|api| &mut api.requests);
        requests.for_each(|request| request.root.edit_steps(&mut edit));
    }

    /// Lets `edit` change every visit of every request.
    pub fn edit_visits(&mut self, mut edit: impl FnMut(&mut Visit)) {
        self.apis.iter_mut().flat_map(|api| &mut api.requests).for_each(|it| edit(&mut it.root));
        self.edit_steps(|_, step| match step {
            Step::Call(Call { visit, .. }) | Step::Detached(Detached { visit, .. }) => edit(visit),
            Step::Work(_) | Step::Parallel(_) => {}
        });
    }

    /// Adds a share to each service's CPU use. The extra is trailing CPU, so it fills pods and
    /// quotas, but does not change the latency with ample CPU.
    pub fn add_cpu_margin(&mut self, share: impl Fn(ServiceId) -> f64) {
        for (id, service) in self.services.iter_mut().enumerate() {
            service.idle += service.idle * share(id);
        }
        self.edit_steps(|id, step| {
            if let Step::Work(work) = step {
                work.trailing_cpu += work.total_cpu() * share(id);
            }
        });
    }

    /// Turns the recorded stalls and queues of the chosen services into waiting, as if no CPU or pod
    /// removed them.
    pub fn keep_stalls(&mut self, chosen: impl Fn(ServiceId) -> bool) {
        self.edit_steps(|owner, step| match step {
            Step::Work(work) if chosen(work.stalled_by.unwrap_or(owner)) => {
                work.wait += std::mem::take(&mut work.stall)
            }
            Step::Call(call) if chosen(call.visit.service) => {
                call.network += std::mem::take(&mut call.stall) + std::mem::take(&mut call.queued);
            }
            _ => {}
        });
    }
}
