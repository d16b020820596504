//! Starts, resizes and ends containers, within the pool's CPU and each node's memory.

use tailfit_core::{Cores, Mebibytes, Millis};

use super::container::Container;
use super::node::Work;
use super::{Event, Platform};
use crate::Setting;
use crate::pool::SLACK;

impl Platform {
    /// Applies settings that the shield has allowed.
    pub(super) fn apply(&mut self, settings: &[Setting]) {
        for (id, setting) in settings.iter().enumerate() {
            self.states[id].setting = *setting;
            self.retire_surplus(id);
        }
        for id in 0..settings.len() {
            for container in self.states[id].containers.clone() {
                self.resize(container);
            }
        }
        for (id, setting) in settings.iter().enumerate() {
            while self.states[id].containers.len() < setting.containers as usize && self.start(id) {
            }
            self.dispatch(id);
        }
    }

    /// The most containers that the function may have now.
    pub(super) fn max_containers(&self, id: usize) -> usize {
        let Setting { containers, on_demand, ceiling, .. } = self.states[id].setting;
        let most = self.pool.functions[id].containers[1].min(ceiling.unwrap_or(u32::MAX));
        containers.max(if on_demand { most } else { 0 }).max(1) as usize
    }

    /// A container that is busy or starting is removed only once it is idle.
    pub(super) fn retire_surplus(&mut self, id: usize) {
        while let Some(&oldest) = self.states[id].idle.first() {
            let (count, setting) = (self.states[id].containers.len(), self.states[id].setting);
            let has_expired =
                (self.now - self.containers[oldest].idle_since).millis() >= setting.keep_alive;
            let allowed =
                if has_expired { setting.containers as usize } else { self.max_containers(id) };
            if count <= allowed {
                return;
            }
            self.retire(oldest);
        }
    }

    fn retire(&mut self, id: usize) {
        self.bill(id);
        self.reserve(id, Cores::ZERO, Mebibytes::ZERO);
        let state = &mut self.states[self.containers[id].function];
        state.containers.retain(|it| *it != id);
        state.idle.retain(|it| *it != id);
        self.unused.push(id);
    }

    fn spare_cpu(&self) -> Cores {
        self.pool.cpu() - self.nodes.iter().map(|it| it.requested).sum() + Cores(SLACK)
    }

    fn reserve(&mut self, id: usize, cpu: Cores, memory: Mebibytes) {
        let container = &mut self.containers[id];
        let node = &mut self.nodes[container.node];
        node.requested += cpu - std::mem::replace(&mut container.cpu, cpu);
        node.memory += memory - std::mem::replace(&mut container.memory, memory);
        self.peak_requested =
            self.peak_requested.max(self.nodes.iter().map(|it| it.requested).sum());
    }

    /// If there is no room to grow, the resize is tried again at the next decision.
    fn resize(&mut self, id: usize) {
        let Container { function, node, cpu, memory, .. } = self.containers[id];
        let wanted = self.states[function].setting;
        let fits = || {
            wanted.cpu - cpu <= self.spare_cpu()
                && self.nodes[node].memory + wanted.memory - memory <= self.pool.node_memory
        };
        if (cpu, memory) != (wanted.cpu, wanted.memory) && fits() {
            self.meter(id);
            self.reserve(id, wanted.cpu, wanted.memory);
            self.change_node(node, |node| node.set_weight(id, wanted.cpu));
        }
    }

    /// Finds the node with the lowest CPU requests among those with room. To make room, it removes idle containers that
    /// exceed their function's setting.
    fn find_node(&mut self, setting: Setting) -> Option<usize> {
        loop {
            let has_room = |used: Mebibytes| used + setting.memory <= self.pool.node_memory;
            let with_room = self.nodes.iter().enumerate().filter(|(_, it)| has_room(it.memory));
            let found = with_room.min_by(|a, b| a.1.requested.0.total_cmp(&b.1.requested.0));
            if let Some((node, _)) = found.filter(|_| setting.cpu <= self.spare_cpu()) {
                return Some(node);
            }
            let states = self.states.iter();
            let oversized =
                states.filter(|it| it.containers.len() > it.setting.containers as usize);
            let idle = oversized.filter_map(|it| it.idle.first().copied());
            self.retire(idle.min_by_key(|it| self.containers[*it].idle_since)?);
        }
    }

    /// Starts a container. Returns false if there is no room.
    pub(super) fn start(&mut self, function: usize) -> bool {
        let setting = self.states[function].setting;
        let Some(node) = self.find_node(setting) else { return false };
        let id = self.unused.pop().unwrap_or_else(|| {
            self.containers.push(Container::default());
            self.containers.len() - 1
        });
        self.containers[id] =
            Container { function, node, metered: self.now, ..Container::default() };
        self.reserve(id, setting.cpu, setting.memory);
        self.states[function].containers.push(id);
        self.states[function].starting += 1;
        match self.pool.functions[function].runtime.start_cpu {
            Some(time) => self.compute(id, Work::Start, time),
            None => self.wait_until_ready(id),
        }
        true
    }

    /// What is left of a cold start after its CPU is waiting.
    pub(super) fn wait_until_ready(&mut self, id: usize) {
        let function = &self.pool.functions[self.containers[id].function];
        let wait = function.cold_start - function.runtime.start_cpu.unwrap_or_default();
        self.schedule(self.now + wait.max(Millis::ZERO).nanos(), Event::Ready(id));
    }

    pub(super) fn become_ready(&mut self, id: usize) {
        let state = &mut self.states[self.containers[id].function];
        let ready = state.containers.len() - state.starting;
        if let Some(place) = state.containers.iter().rposition(|it| *it == id) {
            state.containers.swap(ready, place);
        }
        state.starting -= 1;
        self.containers[id].ready_since = self.now;
        self.free(id);
    }

    fn meter(&mut self, id: usize) {
        let container = &mut self.containers[id];
        let passed = (self.now - std::mem::replace(&mut container.metered, self.now)).millis();
        container.requested += passed * container.cpu.0;
        if self.now.0 > 0 {
            self.states[container.function].totals.memory_time += passed * container.memory.0;
        }
    }

    pub(super) fn bill(&mut self, id: usize) {
        self.meter(id);
        let container = &mut self.containers[id];
        let (requested, used) =
            (std::mem::take(&mut container.requested), std::mem::take(&mut container.used));
        if self.now.0 > 0 {
            let totals = &mut self.states[container.function].totals;
            totals.core_time += requested.max(used);
            totals.used += used;
        }
    }
}
