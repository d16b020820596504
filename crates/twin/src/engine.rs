//! The event loop: requests as tasks that run their programs against the cluster's pods.

use tailfit_core::scoring::Outcome;
use tailfit_core::{Allocation, Millis, Nanos, Rps, SpanSink, hash};

use crate::arrivals::{self, Arrivals};
use crate::cluster::Cluster;
use crate::compiled_app::{Action, Code, CompiledApp};
use crate::cpu::TIME_SLICE;
use crate::event_queue::EventQueue;
use crate::pod::{PodId, PodPhase};
use crate::settings::{Balancing, Settings};
use crate::slab::Slab;
use crate::spans::TracedVisit;

const SLICE: i64 = TIME_SLICE.nanos().0;
/// The pod of a visit to a service outside our control.
const NO_POD: u32 = u32::MAX;

#[derive(Default)]
struct Request {
    key: u64,
    api: usize,
    arrival: i64,
    first_visit: u32,
    live_tasks: u32,
    traced: bool,
    failed: bool,
    /// Whether any of its calls failed, even one that the user does not wait for.
    has_refusal: bool,
    visits: Vec<VisitState>,
}

#[derive(Clone, Copy, Default)]
struct VisitState {
    pod: u32,
    arrived: i64,
    began: Option<i64>,
    /// Whether it holds one of its pod's slots, or waits for one.
    has_slot: bool,
}

/// One thread of control in a request.
#[derive(Clone, Copy, Default)]
struct Task {
    request: u32,
    op: u32,
    /// The CPU time of the current op that is already booked.
    progress: i64,
    role: Role,
    /// Whether the user waits for it.
    awaited: bool,
    open_lanes: u32,
    latest_lane: i64,
}

#[derive(Clone, Copy, Default)]
enum Role {
    #[default]
    Main,
    LaneOf(u32),
    Detached,
}

/// A running simulation. The same seed, changes and times give the same result.
pub struct Twin<'a> {
    compiled_app: &'a CompiledApp,
    code: &'a Code,
    settings: Settings,
    cluster: Cluster,
    arrivals: Arrivals,
    events: EventQueue,
    requests: Slab<Request>,
    tasks: Slab<Task>,
    /// The next moment at which anything may change.
    horizon: i64,
    pods_with_parked: Vec<PodId>,
    outcomes: Vec<Outcome>,
    traced: Vec<TracedVisit>,
    watched_visits: Vec<Millis>,
}

impl<'a> Twin<'a> {
    /// At time zero, with every pod ready and no load.
    pub fn new(compiled_app: &'a CompiledApp, allocation: &Allocation, settings: Settings) -> Self {
        let is_observed = settings.traced_share > 0.0 || settings.watched.is_some();
        Self {
            compiled_app,
            code: if is_observed { &compiled_app.observed } else { &compiled_app.plain },
            cluster: Cluster::new(compiled_app, allocation, &settings),
            arrivals: Arrivals::new(settings.seed),
            settings,
            events: EventQueue::default(),
            requests: Slab::default(),
            tasks: Slab::default(),
            horizon: 0,
            pods_with_parked: Vec::new(),
            outcomes: Vec::new(),
            traced: Vec::new(),
            watched_visits: Vec::new(),
        }
    }

    /// The pods, to observe or change.
    pub fn cluster(&mut self) -> &mut Cluster {
        &mut self.cluster
    }

    /// Sets the rate of front-door requests, in the recorded mix of APIs.
    pub fn set_load(&mut self, rate: Rps) {
        let rates = self.code.apis.iter().map(|api| rate * api.share);
        self.arrivals.set_rates(self.cluster.now, rates);
    }

    /// Sets the rate of each API, in the application's order.
    pub fn set_api_loads(&mut self, rates: &[Rps]) {
        let rates = rates.iter().copied().take(self.code.apis.len());
        self.arrivals.set_rates(self.cluster.now, rates);
    }

    /// Runs until `time`. How a stretch is cut into steps does not change its result.
    pub fn advance_to(&mut self, time: Nanos) {
        while self.cluster.now < time.0 {
            self.run_until(time.0.min(self.cluster.next_change()));
            self.cluster.now = self.horizon;
            self.cluster.apply_changes();
        }
    }

    /// Stops the load, and lets every request end.
    pub fn drain(&mut self) {
        self.set_load(Rps::ZERO);
        self.advance_to(Nanos(i64::MAX / 2));
    }

    /// The requests that ended since the last call.
    pub fn take_outcomes(&mut self) -> Vec<Outcome> {
        std::mem::take(&mut self.outcomes)
    }

    /// The watched service's visits that ended since the last call.
    pub fn take_watched_visits(&mut self) -> Vec<Millis> {
        std::mem::take(&mut self.watched_visits)
    }

    /// Writes the spans that ended since the last call.
    pub fn take_spans(&mut self, sink: &mut dyn SpanSink) {
        for visit in self.traced.drain(..) {
            visit.write(self.compiled_app, self.settings.traced_share, sink);
        }
    }

    fn run_until(&mut self, horizon: i64) {
        self.horizon = horizon;
        self.unpark();
        loop {
            let due = self.events.next_time();
            if self.arrivals.next.min(due) >= horizon {
                return;
            }
            if self.arrivals.next < due {
                self.admit();
            } else {
                let task = self.events.take();
                self.resume(task, due, due);
            }
        }
    }

    fn admit(&mut self) {
        let now = self.arrivals.next;
        let (key, api) = self.arrivals.take();
        let program = arrivals::program(self.code, api, key);
        let index = self.requests.claim();
        let mut visits = std::mem::take(&mut self.requests[index].visits);
        visits.resize(program.visits as usize, VisitState::default());
        let traced = hash::unit(hash::mix(key, u64::MAX - 3)) < self.settings.traced_share;
        let (arrival, first_visit) = (now, program.first_visit);
        self.requests[index] =
            Request { key, api, arrival, first_visit, traced, visits, ..Request::default() };
        let task = Task { request: index, op: program.first_op, awaited: true, ..Task::default() };
        self.start(task, now, now);
    }

    fn start(&mut self, task: Task, now: i64, time: i64) {
        let id = self.tasks.claim();
        self.tasks[id] = task;
        self.requests[task.request].live_tasks += 1;
        self.resume(id, now, time + self.code.ops[task.op as usize].delay);
    }

    /// Runs a task whose current op is due at `time`. It runs ahead of `now` until it needs a pod,
    /// since only pods need events in order.
    fn resume(&mut self, id: u32, now: i64, mut time: i64) {
        let Task { request, mut op, awaited, .. } = self.tasks[id];
        loop {
            let mut next = op + 1;
            match self.code.ops[op as usize].action {
                Action::Enter { number, service } => {
                    let controlled = self.cluster.controls(service as usize);
                    if controlled && time > now {
                        break;
                    }
                    if !self.enter(request, number, service as usize, time) {
                        return self.fail(id, service as usize, now, time);
                    }
                    time += self.cluster.waits[service as usize];
                }
                Action::Compute { number, cpu, trailing } => {
                    let pod = self.requests[request].visits[number as usize].pod;
                    if pod == NO_POD {
                        time += cpu;
                    } else if time > now {
                        break;
                    } else {
                        self.tasks[id].op = op;
                        match self.compute(id, pod as PodId, now, (number, cpu, trailing)) {
                            Some(done) => time = done,
                            None => return,
                        }
                    }
                }
                Action::Acquire { number } => {
                    let visit = &mut self.requests[request].visits[number as usize];
                    let pod = self.cluster.pods.get_mut(visit.pod as PodId);
                    if let Some(slots) = pod.and_then(|pod| pod.slots.as_mut()) {
                        if time > now {
                            break;
                        }
                        visit.has_slot = true;
                        if !slots.take(id, now) {
                            self.tasks[id].op = next;
                            return;
                        }
                    }
                }
                Action::Release { number } => {
                    if self.requests[request].visits[number as usize].has_slot && time > now {
                        break;
                    }
                    self.release(request, number as usize, time);
                }
                Action::Leave { number } => self.leave(request, number, time),
                Action::Branch { next: after, is_lane } => {
                    let role = if is_lane { Role::LaneOf(id) } else { Role::Detached };
                    // The task counts as one of its own lanes until it reaches the join.
                    let own = &mut self.tasks[id];
                    own.open_lanes =
                        if is_lane { own.open_lanes.max(1) + 1 } else { own.open_lanes };
                    let awaited = awaited && is_lane;
                    let task = Task { request, op: next, role, awaited, ..Task::default() };
                    self.start(task, now, time);
                    next = after;
                }
                Action::Join => {
                    self.tasks[id].op = op;
                    match self.close_lane(id, time) {
                        Some(joined) if awaited && self.requests[request].failed => {
                            return self.end(id, now, joined);
                        }
                        Some(joined) => time = joined,
                        None => return,
                    }
                }
                Action::End => return self.end(id, now, time),
            }
            op = next;
            time += self.code.ops[op as usize].delay;
        }
        self.tasks[id].op = op;
        self.events.add(id, time);
    }

    /// False if no pod takes the call.
    fn enter(&mut self, request: u32, number: u32, service: usize, time: i64) -> bool {
        let request = &mut self.requests[request];
        self.cluster.counters[service].calls += 1;
        let mut pod = NO_POD;
        if self.cluster.controls(service) {
            let sticky_caller = (self.settings.balancing == Balancing::Sticky)
                .then(|| caller_pod(self.compiled_app, request, number))
                .filter(|pod| *pod != NO_POD);
            let random = hash::mix(request.key, number.into());
            match self.cluster.route(service, random, sticky_caller.map(|pod| pod as PodId)) {
                Some(chosen) if !self.cluster.pods[chosen].is_full(time) => pod = chosen as u32,
                _ => return false,
            }
        }
        request.visits[number as usize] = VisitState { pod, arrived: time, ..Default::default() };
        true
    }

    /// When the op ends, or `None` if the task must wait or has failed.
    fn compute(&mut self, id: u32, pod_id: PodId, now: i64, burst: (u32, i64, i64)) -> Option<i64> {
        let pod = &mut self.cluster.pods[pod_id];
        if pod.state == PodPhase::Lost {
            let service = pod.service;
            self.fail(id, service, now, now);
            return None;
        }
        let burst = pod.scaled_burst(burst);
        let (cpu, trailing) = slice(self.tasks[id].progress, burst);
        pod.add_backlog(now, cpu + trailing);
        if pod.parked.is_empty() && pod.cpu.next_free(now) < self.horizon {
            return self.book(id, pod_id, now, burst);
        }
        self.pods_with_parked.extend(pod.parked.is_empty().then_some(pod_id));
        pod.parked.push_back(id);
        None
    }

    #[inline(always)]
    fn book(&mut self, id: u32, pod: PodId, now: i64, burst: (u32, i64, i64)) -> Option<i64> {
        let task = &mut self.tasks[id];
        let (mut cpu, mut trailing) = slice(task.progress, burst);
        let (speed, most) = self.cluster.speed(pod, now, cpu + trailing);
        if most < cpu {
            self.cluster.pods[pod].add_backlog(now, most - cpu - trailing);
            (cpu, trailing) = (most, 0);
        }
        let booking = self.cluster.pods[pod].book(now, cpu, trailing, speed);
        self.requests[task.request].visits[burst.0 as usize].began.get_or_insert(booking.began);
        task.progress += cpu;
        if task.progress < burst.1 {
            self.events.add(id, booking.done);
            return None;
        }
        task.progress = 0;
        Some(booking.done)
    }

    /// Books parked work, now that the pods' sizes are known up to a later horizon.
    fn unpark(&mut self) {
        let now = self.cluster.now;
        for pod_id in std::mem::take(&mut self.pods_with_parked) {
            loop {
                let pod = &mut self.cluster.pods[pod_id];
                let is_lost = pod.state == PodPhase::Lost;
                let has_turn = is_lost || pod.cpu.next_free(now) < self.horizon;
                let Some(id) = pod.parked.pop_front_if(|_| has_turn) else { break };
                let op = self.tasks[id].op as usize;
                if is_lost {
                    self.events.add(id, now);
                } else if let Action::Compute { number, cpu, trailing } = self.code.ops[op].action
                    && let burst = pod.scaled_burst((number, cpu, trailing))
                    && let Some(done) = self.book(id, pod_id, now, burst)
                {
                    self.tasks[id].op += 1;
                    self.resume(id, now, done + self.code.ops[op + 1].delay);
                }
            }
            let has_parked = !self.cluster.pods[pod_id].parked.is_empty();
            self.pods_with_parked.extend(has_parked.then_some(pod_id));
        }
    }

    /// Passes the visit's slot, if it has one, to the task that has waited longest.
    fn release(&mut self, request: u32, visit: usize, time: i64) {
        let visit = &mut self.requests[request].visits[visit];
        if std::mem::take(&mut visit.has_slot)
            && let Some(slots) = &mut self.cluster.pods[visit.pod as PodId].slots
            && let Some(next) = slots.release()
        {
            self.events.add(next, time + self.code.ops[self.tasks[next].op as usize].delay);
        }
    }

    fn leave(&mut self, request: u32, number: u32, time: i64) {
        let request = &self.requests[request];
        let visit = request.visits[number as usize];
        if let Some(watched) = self.settings.watched
            && self.compiled_app.visits[(request.first_visit + number) as usize].service == watched
        {
            self.watched_visits.push(Nanos(time - visit.arrived).millis());
        }
        if request.traced {
            self.traced.push(TracedVisit {
                request_key: request.key,
                first_visit: request.first_visit,
                number,
                pod: visit.pod,
                caller_pod: caller_pod(self.compiled_app, request, number),
                arrived: visit.arrived,
                began: visit.began.unwrap_or(visit.arrived),
                ended: time,
            });
        }
    }

    /// Closes one lane. If it was the task's last open lane, returns when the slowest lane ended.
    fn close_lane(&mut self, id: u32, time: i64) -> Option<i64> {
        let task = &mut self.tasks[id];
        task.latest_lane = task.latest_lane.max(time);
        task.open_lanes = task.open_lanes.saturating_sub(1);
        (task.open_lanes == 0).then_some(task.latest_lane)
    }

    fn fail(&mut self, id: u32, service: usize, now: i64, time: i64) {
        let task = self.tasks[id];
        self.cluster.counters[service].dropped += 1;
        self.requests[task.request].failed |= task.awaited;
        self.requests[task.request].has_refusal = true;
        self.end(id, now, time);
    }

    fn end(&mut self, id: u32, now: i64, time: i64) {
        let task = self.tasks[id];
        self.tasks.release(id);
        let request = &mut self.requests[task.request];
        if let Role::Main = task.role {
            let span_start = request.visits[0].began.filter(|_| {
                let root = self.compiled_app.visits[request.first_visit as usize].service;
                self.settings.times_spans
                    && self.compiled_app.services[root].runtime.queues_before_span()
            });
            let start = span_start.unwrap_or(request.arrival);
            let latency = (!request.failed).then(|| Nanos(time - start).millis());
            let (arrival, api) = (Nanos(request.arrival), request.api);
            self.outcomes.push(Outcome { arrival, api, latency });
        }
        request.live_tasks -= 1;
        if request.live_tasks == 0 {
            // A task that fails ends at once, with the slots of all its visits still held.
            for visit in 0..if request.has_refusal { request.visits.len() } else { 0 } {
                self.release(task.request, visit, time);
            }
            self.requests.release(task.request);
        }
        if let Role::LaneOf(parent) = task.role
            && let Some(joined) = self.close_lane(parent, time)
        {
            // Its join runs again, and now finds no lane open.
            self.resume(parent, now, joined);
        }
    }
}

/// The next slice of a burst, and the trailing CPU if that slice is the last. A burst can
/// shrink below its progress, since a pod's calls get cheaper as it warms up.
fn slice(progress: i64, (_, cpu, trailing): (u32, i64, i64)) -> (i64, i64) {
    if cpu - progress > SLICE { (SLICE, 0) } else { ((cpu - progress).max(1), trailing) }
}

fn caller_pod(compiled_app: &CompiledApp, request: &Request, number: u32) -> u32 {
    let caller_number = compiled_app.visits[(request.first_visit + number) as usize].caller_number;
    caller_number.map_or(NO_POD, |number| request.visits[number as usize].pod)
}
