//! Assigns requests to containers.

use tailfit_core::Millis;

use super::Platform;
use super::container::{Container, Run};
use super::function_state::Request;
use super::node::Work;

impl Platform {
    /// Called when a container has started, or has finished a request.
    pub(super) fn free(&mut self, id: usize) {
        let function = self.containers[id].function;
        while let Some(request) = self.containers[id].queue.pop_front() {
            if !request.has_timed_out(self.now) {
                return self.serve(id, request);
            }
            self.states[function].fail(self.now);
        }
        if self.containers[id].serving == 0 {
            self.containers[id].idle_since = self.now;
            self.states[function].idle.push(id);
        }
        if self.states[function].containers.len() > self.max_containers(function) {
            self.retire_surplus(function);
        }
        self.dispatch(function);
    }

    /// Gives waiting requests to containers. For the remaining requests, it starts containers if the setting allows.
    pub(super) fn dispatch(&mut self, id: usize) {
        let slots = self.pool.functions[id].slots();
        while let Some(&request) = self.states[id].queue.front()
            && let Some(chosen) = self.choose(id, request)
        {
            self.states[id].queue.pop_front();
            if self.containers[chosen].serving < slots {
                self.serve(chosen, request);
            } else {
                self.containers[chosen].queue.push_back(request);
            }
        }
        while self.states[id].queue.len() > self.states[id].starting * slots as usize
            && self.states[id].containers.len() < self.max_containers(id)
            && self.start(id)
        {}
    }

    /// Picks the container for a request, and takes it off the idle list.
    fn choose(&mut self, id: usize, request: Request) -> Option<usize> {
        // Surplus containers get no more requests, so that they drain.
        let max_containers = self.max_containers(id);
        let (function, state) = (&self.pool.functions[id], &mut self.states[id]);
        let ready = state.containers.len() - state.starting;
        let open = &state.containers[..max_containers.min(ready)];
        if !function.behind_gateway {
            let chosen = *open.get((request.routing_draw * open.len() as f64) as usize)?;
            state.idle.retain(|it| *it != chosen);
            return Some(chosen);
        } else if function.slots() == 1 {
            return state.idle.pop();
        }
        // A gateway spreads requests over the containers that are kept warm. It uses any others only once those are
        // short of CPU, so that they can expire.
        let serving = |it: &usize| self.containers[*it].serving;
        let has_slot = |it: &usize| (1..function.slots()).contains(&serving(it));
        let least_busy = open.iter().copied().filter(has_slot).min_by_key(serving);
        let has_cpu = least_busy.is_some_and(|it| f64::from(serving(&it)) < function.capacity());
        let are_all_in_use = ready - state.idle.len() >= state.setting.containers as usize;
        if has_cpu && are_all_in_use { least_busy } else { state.idle.pop().or(least_busy) }
    }

    fn serve(&mut self, id: usize, request: Request) {
        self.containers[id].serving += 1;
        let Container { function, ready_since, .. } = self.containers[id];
        let function = &self.pool.functions[function];
        let age = (self.now - ready_since).millis();
        let cost = function.runtime.warm_up.map_or(1.0, |it| it.cost_at(age));
        let work = request.duration * function.cpu_fraction * cost;
        let run = Run { container: id, request, began: self.now };
        let number = self.unused_runs.pop().unwrap_or_else(|| {
            self.runs.push(run);
            self.runs.len() - 1
        });
        self.runs[number] = run;
        self.compute(id, Work::Run(number), work);
    }

    /// Begins a burst of this much CPU time in a container.
    pub(super) fn compute(&mut self, id: usize, work: Work, time: Millis) {
        let Container { function, node, cpu, .. } = self.containers[id];
        let cores = self.pool.functions[function].cores();
        self.resume_system(node);
        self.change_node(node, |node| node.begin(work, (id, cpu, cores), time));
    }
}
