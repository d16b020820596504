//! A closed-form estimate of the delay at one pod, from its queues and its CFS quota.

use tailfit_core::{CFS_PERIOD, Cores, Millis, ServiceLoad};

use super::dual::Dual;
use crate::model::profile::{Contention, ServiceProfile, SlotProfile};

/// Features that fall as a service gets more CPU, whether by replicas or by size.
pub(super) const PRESSURES: usize = 9;
/// Rounds off the pole at full utilisation, so that overload is very slow rather than infinite.
const SOFTNESS: f64 = 0.02;
/// Queues are bounded, so overload does not add delay without end.
const FULL_QUEUE: Millis = Millis::from_seconds(5.0);
/// Delays below this many milliseconds are all the same to the network.
const NEGLIGIBLE: f64 = 0.01;

/// What one turn on a pod's CPU waits for.
pub(crate) struct PodDelay {
    /// The mean, in milliseconds.
    mean: Dual,
    /// The scale of its tail.
    tail: Dual,
    queueing: Dual,
    utilization: Dual,
    slack: Dual,
    /// The quota's margin over a period's usual demand, in standard deviations.
    margin: Dual,
    /// How many typical bursts fit in one quota.
    bursts: Dual,
    /// The share of a period in which a pod that has spent its quota stands still.
    frozen: Dual,
    /// The share of the calls that one slow pod holds up.
    exposure: Dual,
}

impl PodDelay {
    /// `log_cost` scales the service's CPU demand.
    pub fn new(service: &ServiceProfile, load: &ServiceLoad, log_cost: f64) -> Self {
        let replicas = Dual::variable(load.replicas, 0);
        let cost = Dual::variable(log_cost, 2).exp();
        let most = service.max_pod_cpu.map_or(f64::INFINITY, |most| most.0.ceil());
        let capacity = (ceiling(service, load.cpu) - service.idle.0).at_least(0.01).at_most(most);
        let demand = cost * (load.rps * service.cpu).0.max(1e-9) / replicas;
        let utilization = demand / capacity;
        let slack = soft_slack(utilization);

        // Waiting for a thread, by Sakasegawa's approximation for M/G/c.
        let threads = capacity.at_least(1.0);
        let busy = demand / threads;
        let mut queueing =
            all_busy(busy, threads) * cost * (service.slice.0 / 2.0) / (threads * soft_slack(busy));

        // A period's demand is compound Poisson. A Chernoff bound gives the chance that it passes
        // the quota, and what is left over drains as in an M/G/1 queue.
        let burst = cost * (replicas.recip() * service.echo.0 + service.burst.0);
        let bursts = capacity * CFS_PERIOD.0 / burst;
        let margin = (bursts.sqrt() * slack * 2.0 / (utilization.sqrt() + 1.0)).at_most(30.0);
        let throttled = (margin * (margin * -0.5 - 1.0)).exp() / (bursts * slack * 2.0 + 1.0);
        let frozen = capacity.at_most(1.0).complement();
        let drain = burst / (capacity * 2.0);
        let backlog = (slack / drain + (drain + FULL_QUEUE.0).recip()).recip();
        let stall = frozen * (CFS_PERIOD.0 / 2.0) + backlog * (frozen + 0.1);

        // The one call that a pod holds never waits for a thread.
        queueing = queueing * f64::from(service.slots.is_none_or(|it| it.count > 1));
        let mut rare_delay = Dual::default();
        if let Some(contention) = service.contention {
            let delay = on_full_node(contention, load.cpu, demand, cost * service.slice.0);
            queueing = queueing + delay * contention.chance;
            rare_delay = delay * (contention.chance.sqrt() - contention.chance);
        }
        if let Some(slots) = service.slots {
            let held = (throttled * stall + queueing) * service.turns + slots.held.0;
            let calls = replicas.recip() * (load.rps.0 / 1000.0).max(1e-12);
            queueing = queueing + slot_wait(slots, calls, held) / service.turns;
        }
        let mean = throttled * stall + queueing;
        let tail = (throttled + 1e-12).sqrt() * stall + queueing + rare_delay;
        let exposure = replicas.recip();
        Self { mean, tail, queueing, utilization, slack, margin, bursts, frozen, exposure }
    }

    /// The mean delay of a whole call.
    pub fn of_call(service: &ServiceProfile, load: &ServiceLoad) -> Millis {
        Millis(Self::new(service, load, 0.0).mean.value * service.turns)
    }

    /// The network's inputs. The first two are half the logarithms of the mean and of the tail.
    pub(super) fn pressures(&self) -> [Dual; PRESSURES] {
        let half_log = |delay: Dual| (delay + NEGLIGIBLE).ln() * 0.5;
        [
            half_log(self.mean),
            half_log(self.tail),
            half_log(self.queueing),
            self.slack.ln() * -0.5 - 0.5,
            (self.margin + 0.3).ln() * -1.0,
            self.bursts.at_most(1e3).ln() * -0.5 + 1.0,
            self.frozen * 2.0 - 1.0,
            self.utilization / (self.utilization + 1.0) * 6.0 - 2.0,
            self.exposure.at_most(1.0) * 2.0 - 1.0,
        ]
    }
}

/// The CPU that a pod of this `request` gets while its node has a free core.
fn ceiling(service: &ServiceProfile, request: Cores) -> Dual {
    let own = Dual::variable(request.0, 1);
    let Some(today) = service.burstable else { return own };
    let ceiling = today.ceiling(request, service.burst_cores);
    let threads = service.burst_cores.unwrap_or(Cores(1.0));
    let moves_limit = today.limit.is_some_and(|it| request >= it) && ceiling < threads;
    if moves_limit || request > threads { own + (ceiling - request).0 } else { ceiling.0.into() }
}

/// What a turn of `slice` milliseconds loses if it finds no free core. The pod then gets a share of the node
/// by its request, until a core is free.
fn on_full_node(contention: Contention, request: Cores, demand: Dual, slice: Dual) -> Dual {
    let own = Dual::variable(request.0.max(1e-3), 1);
    let share = own * contention.node.0 / (own + contention.taken.0);
    let lost = share.at_most(1.0).complement();
    let slowed = slice / (share * soft_slack(demand / share));
    lost / (slowed.recip() + contention.length.0.recip())
}

/// The chance that all `servers` are taken.
fn all_busy(busy: Dual, servers: Dual) -> Dual {
    match servers.value {
        1.0 => busy.at_most(1.0),
        _ => (busy.at_most(1.0).ln() * ((servers * 2.0 + 2.0).sqrt() - 1.0)).exp(),
    }
}

/// The mean wait for a slot, of `calls` a millisecond that each hold one for `held` milliseconds.
fn slot_wait(slots: SlotProfile, calls: Dual, held: Dual) -> Dual {
    let count = Dual::from(f64::from(slots.count.max(1)));
    let busy = calls * held / count;
    let wait = all_busy(busy, count) * held * (slots.spread / 2.0) / (count * soft_slack(busy));
    wait / (wait / FULL_QUEUE.0 + 1.0)
}

/// `1 - utilization`, bent so that it nears zero but never gets there.
fn soft_slack(utilization: Dual) -> Dual {
    let slack = utilization.complement();
    let root = (slack * slack + SOFTNESS * SOFTNESS).sqrt();
    // The second form is equal, and does not cancel to zero in deep overload.
    if slack.value > 0.0 {
        (root + slack) * 0.5
    } else {
        (root - slack).recip() * (SOFTNESS * SOFTNESS / 2.0)
    }
}
