//! What a node itself does: the kubelet, the container runtime, and scrapes of metrics.
//!
//! It takes little CPU, but in bursts that delay the slowest requests of a small node. The bursts are a Poisson process,
//! which has no memory. So they are simulated only while containers compute, and an idle node costs nothing.

use tailfit_core::{Cores, Millis, hash};

use super::{Event, Platform};

/// The mean CPU time of a burst, as fitted to real functions on a node of two cores.
const BURST: Millis = Millis(20.0);
/// A smaller pool is a part of some larger node, whose own work runs on its other cores.
const SMALLEST_NODE: Cores = Cores(2.0);

impl Platform {
    fn draw(&mut self) -> f64 {
        self.system_draws = hash::mix(self.system_draws, 0);
        hash::unit(self.system_draws)
    }

    /// Call this before a container begins to compute on the node.
    pub(super) fn resume_system(&mut self, node: usize) {
        if self.pool.system_cpu.0 > 0.0
            && self.pool.node_cpu >= SMALLEST_NODE
            && !std::mem::replace(&mut self.nodes[node].awaits_system, true)
        {
            if !self.nodes[node].is_busy() && self.draw() < self.pool.system_cpu.0 {
                self.begin_system_burst(node);
            }
            self.schedule_system_burst(node);
        }
    }

    pub(super) fn handle_system_burst(&mut self, node: usize) {
        self.nodes[node].awaits_system = self.nodes[node].is_busy();
        if self.nodes[node].awaits_system {
            self.begin_system_burst(node);
            self.schedule_system_burst(node);
        }
    }

    fn begin_system_burst(&mut self, node: usize) {
        let time = BURST * -self.draw().ln();
        self.change_node(node, |node| node.begin_system(time));
    }

    fn schedule_system_burst(&mut self, node: usize) {
        let gap = BURST / self.pool.system_cpu.0 * -self.draw().ln();
        self.schedule(self.now + gap.nanos(), Event::System(node));
    }
}
