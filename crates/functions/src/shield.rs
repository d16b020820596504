//! Limits any controller's desired settings to what is safe.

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

/// Returns the settings nearest to `desired` that stay within each function's bounds, give it the memory that it uses,
/// and fit the pool together. `present` must already meet those conditions. Reductions are applied first. The free room
/// is then handed out one container at a time, so that the largest request does not take it all.
pub fn shield(pool: &Pool, present: &[Setting], desired: &[Setting]) -> Vec<Setting> {
    let desired = pool.functions.iter().zip(desired).map(|(it, wanted)| bounded(pool, it, wanted));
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
    let mut growing: Vec<(&mut Setting, &Setting)> = allowed.iter_mut().zip(&desired).collect();
    while !growing.is_empty() {
        growing.retain_mut(|(setting, wanted)| {
            let more = Setting { containers: setting.containers + 1, ..**setting };
            more.containers <= wanted.containers && room.grant(setting, more)
        });
    }
    for (setting, wanted) in allowed.iter_mut().zip(&desired) {
        room.grant(setting, Setting { cpu: wanted.cpu, ..*setting });
        room.grant(setting, Setting { memory: wanted.memory, ..*setting });
    }
    allowed
}
