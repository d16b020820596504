//! ENSURE (Suresh et al., ACSOS 2020), with the constants of its authors' code. Its shares change
//! once a period rather than after a request, and it leaves placement to the platform.

use tailfit_core::{Cores, Millis};

use crate::control::PerFunction;
use crate::{CPU_STEP, Controller, Function, Observation, Setting};

const PERIOD: Millis = Millis::from_seconds(5.0);
/// Runtimes are judged in groups of at least this many.
const GROUP: u32 = 10;
/// ENSURE puts a function that runs for longer in its class MP, with a fixed 256 CPU shares. A shorter function is in
/// the class ET, with up to 768.
const LONG: Millis = Millis::from_seconds(5.0);
const LONG_SHARE: Cores = Cores(0.25);
const MOST_SHARE: Cores = Cores(0.75);

/// Keeps spare containers in proportion to the square root of the busy ones, and raises the CPU shares of functions
/// that run slowly.
pub struct Ensure {
    capacity: Cores,
    spare: f64,
    slow: f64,
    keep_alive: Millis,
    /// The number and the total time of the runs since the runtime was last checked.
    runs: PerFunction<(u32, Millis)>,
}

impl Ensure {
    /// Shares rise when runs take this many times as long as with no contention.
    pub const USUAL_SLOW: f64 = 1.1;

    /// How long ENSURE lets a container stay idle.
    pub const USUAL_KEEP_ALIVE: Millis = Millis::from_seconds(60.0);

    /// With the constants of its authors, for a pool with this much CPU.
    pub fn published(capacity: Cores) -> Self {
        Self::new(capacity, 1.0, Self::USUAL_SLOW, Self::USUAL_KEEP_ALIVE)
    }

    /// For a pool with this much CPU.
    pub fn new(capacity: Cores, spare: f64, slow: f64, keep_alive: Millis) -> Self {
        Self { capacity, spare, slow, keep_alive, runs: PerFunction::default() }
    }

    /// If the raised shares exceed the pool, takes the excess evenly from the other containers.
    fn make_room(&self, observations: &[Observation<'_>], desired: &mut [Setting]) {
        let over = desired.iter().map(Setting::claimed_cpu).sum::<Cores>() - self.capacity;
        let is_raised = |(obs, wanted): (&Observation<'_>, &Setting)| wanted.cpu > obs.setting.cpu;
        if over <= Cores::ZERO || !observations.iter().zip(&*desired).any(is_raised) {
            return;
        }
        let all = observations.iter().zip(desired);
        let mut others: Vec<_> = all.filter(|(obs, wanted)| !is_raised((obs, wanted))).collect();
        let each = over / others.iter().map(|(_, it)| f64::from(it.containers.max(1))).sum::<f64>();
        for (obs, wanted) in &mut others {
            wanted.cpu = (wanted.cpu - each).max(shares(obs.function)[0]);
        }
    }
}

/// The initial and the largest CPU share.
fn shares(function: &Function) -> [Cores; 2] {
    if function.durations.mean() > LONG { [LONG_SHARE; 2] } else { [function.cpu[0], MOST_SHARE] }
}

impl Controller for Ensure {
    fn period(&self) -> Millis {
        PERIOD
    }

    fn decide(&mut self, observations: &[Observation<'_>]) -> Vec<Setting> {
        let mut desired = self.runs.map(observations, |(runs, time), obs| {
            let Some(reading) = obs.reading else { return obs.setting };
            *runs += reading.served;
            *time += reading.runtime.unwrap_or_default() * f64::from(reading.served);
            let mean =
                (*runs >= GROUP).then(|| std::mem::take(time) / f64::from(std::mem::take(runs)));
            let is_slow = mean.is_some_and(|it| it > obs.function.durations.mean() * self.slow);
            let [first, most] = shares(obs.function);
            let cpu = obs.setting.cpu + if is_slow { CPU_STEP } else { Cores::ZERO };
            let spare = (self.spare * f64::from(reading.served_by).sqrt()).ceil().max(1.0) as u32;
            let containers = reading.served_by + spare;
            let (cpu, keep_alive) = (cpu.min(most).max(first), self.keep_alive);
            Setting { containers, on_demand: true, keep_alive, cpu, ..obs.setting }
        });
        self.make_room(observations, &mut desired);
        desired
    }
}
