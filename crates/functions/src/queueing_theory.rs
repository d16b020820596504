//! What queueing theory says of a function's containers.

use tailfit_core::{Millis, stats};

use crate::Function;

/// With this many standard deviations of the load in free servers, no request waits.
const NO_WAIT_DEVIATIONS: f64 = 10.0;

/// The chance that a request waits, where `load` of this many servers are busy on average.
pub fn erlang_c(servers: u32, load: f64) -> f64 {
    let blocked = (1..=servers)
        .fold(1.0, |blocked, count| load * blocked / (f64::from(count) + load * blocked));
    let utilization = (load / f64::from(servers)).min(1.0);
    blocked / (1.0 - utilization * (1.0 - blocked))
}

/// How long each typical run could wait and still meet the objective. Runs that are too slow even with no wait are left
/// out.
fn slack(function: &Function) -> impl Iterator<Item = Millis> {
    let spare = function.durations.typical().iter().map(|it| function.objective - *it);
    spare.take_while(|it| *it >= Millis::ZERO)
}

impl Function {
    /// Whether any run ends within the objective, even with no wait.
    pub fn can_be_in_time(&self) -> bool {
        slack(self).next().is_some()
    }
}

/// The fewest containers that keep up with the load. A measured concurrency above the load counts too, up to twice the
/// load.
pub(crate) fn fewest_containers(function: &Function, load: f64, concurrency: f64) -> u32 {
    ((load.max(concurrency.min(2.0 * load)) / function.capacity()) as u32).saturating_add(1)
}

/// The share of runs that miss the objective only because they wait, for a slot or for one of their container's cores.
pub(crate) fn missed_share(function: &Function, containers: u32, load: f64) -> f64 {
    if !function.behind_gateway && containers > 1 {
        return missed_share(function, 1, load / f64::from(containers));
    }
    let (slots, cores) = (function.slots(), function.cores());
    let missed =
        |each: u32, held| missed_in_queue(function, containers.saturating_mul(each), load, held);
    let for_cores = if cores < slots { missed(cores, function.cpu_fraction) } else { 0.0 };
    (missed(slots, 1.0) + for_cores).min(1.0)
}

/// By Allen and Cunneen's approximation, where a request holds one of the `servers` for the share `held` of its run.
fn missed_in_queue(function: &Function, servers: u32, load: f64, held: f64) -> f64 {
    let (durations, load) = (&function.durations, load * held);
    let free = f64::from(servers) - load;
    if free <= 0.0 {
        return 1.0;
    } else if free > NO_WAIT_DEVIATIONS * (load.sqrt() + 1.0) {
        return 0.0;
    }
    let mean_wait = durations.mean() * held * (1.0 + durations.variation().powi(2)) / 2.0 / free;
    let late = slack(function).map(|it| (-(it / mean_wait) as f32).exp().into());
    // If no run can be in time, any wait still counts, or the function would be left to saturate.
    erlang_c(servers, load) * if function.can_be_in_time() { stats::mean(late) } else { 1.0 }
}

/// The share of runs that a cold start would make late.
pub(crate) fn missed_when_cold(function: &Function) -> f64 {
    stats::mean(slack(function).map(|it| f64::from(it < function.cold_start)))
}
