//! One simulated pod.

use std::collections::VecDeque;

use tailfit_core::{Cores, Millis, Nanos, ServiceId};

use crate::batches::Batches;
use crate::cpu::{Booking, Cpu};
use crate::slots::Slots;

/// A pod turns calls away once its queue would take this long to clear.
const MAX_BACKLOG: i64 = Millis::from_seconds(5.0).nanos().0;
const MAX_PARKED: usize = 20_000;

/// Identifies a pod for the life of a simulation.
pub type PodId = usize;

/// What can be observed of a pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PodStatus {
    /// Its identity.
    pub id: PodId,
    /// Whether it takes calls.
    pub ready: bool,
    /// When it was made.
    pub created: Nanos,
    /// When it first became ready, or will.
    pub ready_at: Nanos,
    /// When it last became ready again, if it ever lost readiness.
    pub recovered_at: Option<Nanos>,
    /// The CPU request in force.
    pub request: Cores,
    /// The CPU limit in force.
    pub limit: Option<Cores>,
    /// The CPU time that it has used, idle CPU included.
    pub cpu_used: Millis,
    /// The CFS periods in which it ran out of quota.
    pub throttled_periods: u64,
    /// How long a call that came now would wait for its CPU or for a slot.
    pub queue: Millis,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PodPhase {
    Starting,
    Ready,
    /// It fails its readiness probe. It finishes the calls that it has, and is not replaced.
    Unready,
    /// It takes no new calls, but finishes those that it has.
    Leaving,
    Lost,
}

pub(crate) struct Pod {
    pub cpu: Cpu,
    pub state: PodPhase,
    /// `None` if it holds any number of calls.
    pub slots: Option<Slots>,
    /// `None` if all its work is done in calls.
    pub batches: Option<Batches>,
    /// Tasks that are not booked on the CPU yet, because the pod may change before their turn.
    pub parked: VecDeque<u32>,
    /// When all the work that it has taken would be done.
    pub clear_at: i64,
    pub inverse_capacity: f64,
    pub service: ServiceId,
    pub request: Cores,
    pub limit: Option<Cores>,
    pub node: Option<usize>,
    pub created: i64,
    pub ready_at: i64,
    pub recovered_at: Option<i64>,
    /// What its release and its age multiply the CPU of a call by.
    pub cost: f64,
    /// What its machine multiplies that by for the moment.
    pub swing: f64,
    pub connections: Vec<(ServiceId, PodId)>,
}

impl Pod {
    pub fn add_backlog(&mut self, now: i64, work: i64) {
        self.clear_at = self.clear_at.max(now) + (work as f64 * self.inverse_capacity) as i64;
    }

    /// Books a slice of a call, after any batch that is due.
    #[inline]
    pub fn book(&mut self, now: i64, cpu: i64, trailing: i64, speed: f64) -> Booking {
        if let Some(batches) = &mut self.batches
            && let Some((start, work)) = batches.before(self.cpu.next_free(now), cpu + trailing)
        {
            self.cpu.book(start, work, 0, speed);
            self.add_backlog(start.min(now), work);
        }
        self.cpu.book(now, cpu, trailing, speed)
    }

    /// A burst's visit number, CPU and trailing CPU, scaled by the pod's cost.
    #[inline]
    pub fn scaled_burst(&self, (number, cpu, trailing): (u32, i64, i64)) -> (u32, i64, i64) {
        let cost = self.cost * self.swing;
        if cost == 1.0 {
            return (number, cpu, trailing);
        }
        (number, (cpu as f64 * cost).ceil() as i64, (trailing as f64 * cost) as i64)
    }

    /// How long a call that came now would wait.
    pub fn queue(&self, now: i64) -> i64 {
        (self.clear_at - now).max(self.slots.as_ref().map_or(0, |slots| slots.longest_wait(now)))
    }

    pub fn is_full(&self, now: i64) -> bool {
        self.queue(now) > MAX_BACKLOG || self.parked.len() >= MAX_PARKED
    }
}
