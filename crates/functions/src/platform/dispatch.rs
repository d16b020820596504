//! Assigns requests to containers.

use super::Platform;
use super::container::Container;
use super::function_state::Request;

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
        self.containers[id].idle_since = self.now;
        self.states[function].idle.push(id);
        if self.states[function].containers.len() > self.max_containers(function) {
            self.retire_surplus(function);
        }
        self.dispatch(function);
    }

    /// Gives waiting requests to containers. For the remaining requests, it starts containers if the setting allows.
    pub(super) fn dispatch(&mut self, id: usize) {
        while let Some(&request) = self.states[id].queue.front()
            && let Some(chosen) = self.choose(id, request)
        {
            self.states[id].queue.pop_front();
            match self.containers[chosen].serving {
                None => self.serve(chosen, request),
                Some(_) => self.containers[chosen].queue.push_back(request),
            }
        }
        while self.states[id].queue.len() > self.states[id].starting
            && self.states[id].containers.len() < self.max_containers(id)
            && self.start(id)
        {}
    }

    /// Picks the container for a request, and takes it off the idle list.
    fn choose(&mut self, id: usize, request: Request) -> Option<usize> {
        if self.pool.functions[id].behind_gateway {
            return self.states[id].idle.pop();
        }
        // Surplus containers get no more requests, so that they drain.
        let max_containers = self.max_containers(id);
        let state = &mut self.states[id];
        let open = &state.containers[..max_containers.min(state.containers.len() - state.starting)];
        let chosen = *open.get((request.routing_draw * open.len() as f64) as usize)?;
        // Containers that start together become ready at the same instant, but in any order.
        self.containers[chosen].is_ready.then_some(())?;
        state.idle.retain(|it| *it != chosen);
        Some(chosen)
    }

    fn serve(&mut self, id: usize, request: Request) {
        self.containers[id].serving = Some((request, self.now));
        let Container { function, node, cpu, .. } = self.containers[id];
        let work = request.duration * self.pool.functions[function].cpu_fraction;
        self.change_node(node, |node| node.begin(id, cpu, work));
    }
}

#[cfg(test)]
mod tests {
    use tailfit_core::{Cores, FunctionConfig, LoadProfile, Mebibytes, Millis, Nanos, PoolConfig};

    use super::*;
    use crate::Pool;

    #[test]
    fn a_container_that_is_ready_out_of_turn_is_never_both_idle_and_serving() {
        let functions = vec![FunctionConfig::new("f".into(), vec![(0.5, Millis(5000.0))])];
        let config = PoolConfig {
            nodes: 1,
            node_cpu: Cores(2.0),
            node_memory: Mebibytes(4096.0),
            gateway: false,
            functions,
        };
        let rows = vec![(Millis::ZERO, Vec::new())];
        let idle = LoadProfile { columns: Vec::new(), rows, end: Millis(1e5) };
        let mut platform = Platform::new(Pool::new(&config).unwrap(), idle, Millis::ZERO, 0);
        platform.states[0].setting.containers = 2;
        platform.start(0);
        platform.states[0].containers.reverse();
        let request = Request { arrival: Nanos(0), duration: Millis(5000.0), routing_draw: 0.0 };
        platform.states[0].admit(request);
        platform.run(Millis(1000.0));
        assert_eq!(platform.states[0].idle, [0]);
        assert!(platform.containers[1].serving.is_some());
    }
}
