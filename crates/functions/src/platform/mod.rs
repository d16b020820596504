//! A discrete-event simulation of a serverless platform.
//!
//! The services' twin fixes a burst's speed when it begins, which is what makes it fast. Here
//! functions slow each other, so a node's CPU is divided again whenever a burst begins or ends.

mod arrivals;
mod container;
mod dispatch;
mod function_state;
mod lifecycle;
mod node;
mod system;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tailfit_core::{Cores, LoadProfile, Millis, Nanos, hash};

use crate::{Function, Observation, Pool, Reading, Setting, shield};
use arrivals::Arrivals;
use container::{Container, Run};
use function_state::{FunctionState, Request};
pub(crate) use function_state::{TIMEOUT, Totals};
use node::{Node, Work};

/// In each such interval, a container is billed the larger of its request and its use. Reading the totals also ends an
/// interval.
const BILLING: Millis = Millis::from_seconds(15.0);
/// A function starts with this many standard deviations more containers than its first load keeps busy.
const OPENING_SPARE: f64 = 2.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Billing,
    Ready(usize),
    /// A CPU burst ends. The fields are the node and its epoch.
    Computed(usize, u32),
    /// A run ends.
    Served(usize),
    Arrival(usize),
    /// A node begins a burst of its own.
    System(usize),
}

pub(crate) struct Platform {
    pub pool: Pool,
    workload: LoadProfile,
    now: Nanos,
    events: BinaryHeap<Reverse<(Nanos, Event)>>,
    nodes: Vec<Node>,
    states: Vec<FunctionState>,
    containers: Vec<Container>,
    unused: Vec<usize>,
    runs: Vec<Run>,
    unused_runs: Vec<usize>,
    system_draws: u64,
    readings: Vec<Reading>,
    /// The number of the reading that is being taken.
    reading: u64,
    pub peak_requested: Cores,
}

impl Platform {
    /// The simulation starts `lead` before the workload, at the workload's first rates. The pool must pass
    /// [`Pool::check`].
    pub fn new(pool: Pool, workload: LoadProfile, lead: Millis, seed: u64) -> Self {
        let state = |it: &Function| FunctionState::new(Arrivals::new(it, &workload, seed), it);
        let opening = |function: &Function| {
            let rate = function.column(&workload).map(|it| workload.at(Millis::ZERO)[it]);
            let busy = function.busy_at(rate.unwrap_or_default());
            let containers =
                ((busy + OPENING_SPARE * busy.sqrt()) / function.capacity()) as u32 + 1;
            Setting { containers, ..Setting::least(function) }
        };
        let opening: Vec<Setting> = pool.functions.iter().map(opening).collect();
        let mut platform = Self {
            now: Nanos(0) - lead.nanos(),
            events: BinaryHeap::new(),
            nodes: (0..pool.nodes).map(|_| Node::new(pool.node_cpu)).collect(),
            states: pool.functions.iter().map(state).collect(),
            containers: Vec::new(),
            unused: Vec::new(),
            runs: Vec::new(),
            unused_runs: Vec::new(),
            system_draws: hash::derive(seed, "system"),
            readings: vec![Reading::default(); opening.len()],
            reading: 1,
            peak_requested: Cores::ZERO,
            pool,
            workload,
        };
        (0..opening.len()).for_each(|id| platform.schedule_arrival(id));
        platform.schedule(Nanos(0), Event::Billing);
        platform.set(&opening);
        platform
    }

    pub fn now(&self) -> Millis {
        self.now.millis()
    }

    pub fn settings(&self) -> Vec<Setting> {
        self.states.iter().map(|it| it.setting).collect()
    }

    /// Returns what the shield allowed.
    pub fn set(&mut self, desired: &[Setting]) -> Vec<Setting> {
        let allowed = shield(&self.pool, &self.settings(), desired);
        self.apply(&allowed);
        allowed
    }

    /// Each function, with the reading of the last [`Platform::run`].
    pub fn observations(&self) -> Vec<Observation<'_>> {
        let all = self.pool.functions.iter().zip(&self.states).zip(&self.readings);
        all.map(|((function, state), reading)| Observation {
            function,
            setting: state.setting,
            containers: state.containers.len() as u32,
            ready: (state.containers.len() - state.starting) as u32,
            reading: Some(*reading),
        })
        .collect()
    }

    pub fn run(&mut self, period: Millis) {
        let end = self.now + period.nanos();
        while let Some(&Reverse((time, event))) = self.events.peek().filter(|it| it.0.0 <= end) {
            self.events.pop();
            self.now = time;
            self.handle(event);
        }
        (self.now, self.reading) = (end, self.reading + 1);
        self.count_use();
        self.readings = self.states.iter_mut().map(|it| it.read(period, end)).collect();
    }

    /// Each function's totals, billed up to now.
    pub fn totals(&mut self) -> impl Iterator<Item = &Totals> {
        self.bill_all();
        self.states.iter().map(|it| &it.totals)
    }

    /// All functions' cost, as far as it has been billed.
    pub fn billed(&self) -> Millis {
        self.states.iter().map(|it| it.totals.core_time).sum()
    }

    fn schedule(&mut self, time: Nanos, event: Event) {
        self.events.push(Reverse((time, event)));
    }

    fn schedule_arrival(&mut self, id: usize) {
        if let Some(time) = self.states[id].arrivals.next(&self.workload, self.now.millis()) {
            self.schedule(time.nanos().max(self.now), Event::Arrival(id));
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Arrival(id) => {
                let (state, durations) = (&mut self.states[id], &self.pool.functions[id].durations);
                let duration = durations.quantile(state.arrivals.duration_quantile());
                let routing_draw = state.arrivals.routing_draw();
                state.admit(Request { arrival: self.now, duration, routing_draw });
                self.schedule_arrival(id);
                self.dispatch(id);
            }
            Event::Ready(id) => self.become_ready(id),
            Event::System(node) => self.handle_system_burst(node),
            Event::Computed(node, epoch) if epoch == self.nodes[node].epoch => {
                self.end_bursts(node)
            }
            Event::Computed(..) => {}
            Event::Served(number) => {
                let Run { container: id, request, began } = self.runs[number];
                self.unused_runs.push(number);
                let container = &mut self.containers[id];
                let state = &mut self.states[container.function];
                container.serving -= 1;
                state.finish(request, began, self.now);
                let is_first =
                    std::mem::replace(&mut container.served_in, self.reading) != self.reading;
                state.recent.served_by += u32::from(is_first);
                self.free(id);
            }
            Event::Billing => {
                self.bill_all();
                self.schedule(self.now + BILLING.nanos(), Event::Billing);
            }
        }
    }

    fn change_node(&mut self, id: usize, change: impl FnOnce(&mut Node)) {
        let node = &mut self.nodes[id];
        node.advance(self.now);
        change(node);
        if let Some(time) = node.divide_cpu() {
            self.schedule(time, Event::Computed(id, self.nodes[id].epoch));
        }
    }

    /// A request computes first, and then waits.
    fn end_bursts(&mut self, node: usize) {
        self.nodes[node].advance(self.now);
        while let Some((work, id, used)) = self.nodes[node].take_finished() {
            let Some(container) = self.containers.get_mut(id) else { continue };
            container.used += used;
            self.states[container.function].recent.used += used;
            match work {
                Work::System => {}
                Work::Start => self.wait_until_ready(id),
                Work::Run(number) => {
                    let waiting = 1.0 - self.pool.functions[container.function].cpu_fraction;
                    let wait = self.runs[number].request.duration * waiting;
                    self.schedule(self.now + wait.nanos(), Event::Served(number));
                }
            }
        }
        self.change_node(node, |_| {});
    }

    fn count_use(&mut self) {
        for node in &mut self.nodes {
            node.advance(self.now);
            for (id, used) in node.count() {
                self.containers[id].used += used;
                self.states[self.containers[id].function].recent.used += used;
            }
        }
    }

    fn bill_all(&mut self) {
        self.count_use();
        let all: Vec<usize> = self.states.iter().flat_map(|it| &it.containers).copied().collect();
        all.into_iter().for_each(|id| self.bill(id));
    }
}
