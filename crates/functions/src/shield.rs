//! Limits any controller's desired settings to what is safe.

use std::cmp::Reverse;

use tailfit_core::{Cores, Mebibytes};

use crate::pool::SLACK;
use crate::{Function, Pool, Setting};

struct Room {
    cpu: Cores,
    memory: Mebibytes,
}

impl Room {
    /// Changes `setting` to `larger`, if there is room.
    fn grant(&mut self, setting: &mut Setting, larger: Setting) -> bool {
        let cpu = self.cpu + setting.claimed_cpu() - larger.claimed_cpu();
        let memory = self.memory + setting.claimed_memory() - larger.claimed_memory();
        let fits = cpu.0 >= -SLACK && memory.0 >= -SLACK;
        if fits {
            (*self, *setting) = (Self { cpu, memory }, larger);
        }
        fits
    }

    /// Gives these `functions` one container each in turn, while they want more and claim at most `most`.
    fn add_containers(
        &mut self,
        allowed: &mut [Setting],
        desired: &[Setting],
        functions: &[usize],
        most: Cores,
    ) {
        let mut growing = functions.to_vec();
        while !growing.is_empty() {
            growing.retain(|&at| {
                let more = Setting { containers: allowed[at].containers + 1, ..allowed[at] };
                more.containers <= desired[at].containers
                    && more.claimed_cpu() <= most + Cores(SLACK)
                    && self.grant(&mut allowed[at], more)
            });
        }
    }
}

fn bounded(pool: &Pool, function: &Function, wanted: &Setting) -> Setting {
    Setting {
        containers: wanted.containers.min(function.containers[1]).max(function.containers[0]),
        cpu: wanted.cpu.max(function.cpu[0]).min(function.cpu[1]).min(pool.node_cpu),
        on_demand: wanted.on_demand && function.behind_gateway,
        memory: wanted.memory.max(Setting::least(function).memory).min(pool.node_memory),
        ..*wanted
    }
}

/// Whatever its priority, a function may have this share of an even split of the pool.
const GUARANTEED_SHARE: f64 = 0.5;

/// The CPU that each of this many functions gets before any function of a higher priority gets more.
pub(crate) fn guaranteed(pool: &Pool, functions: usize) -> Cores {
    pool.cpu() * GUARANTEED_SHARE / functions.max(1) as f64
}

/// Returns the settings nearest to `desired` that stay within each function's bounds, give it the memory that it uses,
/// and fit the pool together. `present` must already meet those conditions. Reductions are applied first. Every function
/// may then grow to its guaranteed share, and the rest goes by priority. Functions of one priority take one container at
/// a time, so that the largest request does not take it all.
pub fn shield(pool: &Pool, present: &[Setting], desired: &[Setting]) -> Vec<Setting> {
    shield_of(pool, &Vec::from_iter(&pool.functions), present, desired)
}

/// The same for these `functions` on the pool's nodes.
pub(crate) fn shield_of(
    pool: &Pool,
    functions: &[&Function],
    present: &[Setting],
    desired: &[Setting],
) -> Vec<Setting> {
    let desired = functions.iter().zip(desired).map(|(it, wanted)| bounded(pool, it, wanted));
    let desired: Vec<Setting> = desired.collect();
    let cut = |(present, wanted): (&Setting, &Setting)| Setting {
        containers: wanted.containers.min(present.containers),
        cpu: wanted.cpu.min(present.cpu),
        memory: wanted.memory.min(present.memory),
        ..*wanted
    };
    let mut allowed: Vec<Setting> = present.iter().zip(&desired).map(cut).collect();
    let mut room = Room {
        cpu: pool.cpu() - allowed.iter().map(Setting::claimed_cpu).sum(),
        memory: pool.memory() - allowed.iter().map(Setting::claimed_memory).sum(),
    };
    let mut order = Vec::from_iter(0..allowed.len());
    room.add_containers(&mut allowed, &desired, &order, guaranteed(pool, order.len()));
    order.sort_by_key(|at| Reverse(functions[*at].priority));
    for equals in order.chunk_by(|a, b| functions[*a].priority == functions[*b].priority) {
        room.add_containers(&mut allowed, &desired, equals, pool.cpu());
        for &at in equals {
            let (setting, wanted) = (&mut allowed[at], &desired[at]);
            room.grant(setting, Setting { cpu: wanted.cpu, ..*setting });
            room.grant(setting, Setting { memory: wanted.memory, ..*setting });
        }
    }
    allowed
}
