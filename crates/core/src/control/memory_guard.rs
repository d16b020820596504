//! The guard for memory: turns advice into the next safe resize of one running pod.

use serde::{Deserialize, Serialize};

use crate::{HOUR, Mebibytes, Millis};

/// One pod of a service is resized in this time. A resize that is not in force by then is withdrawn.
const INTERVAL: Millis = Millis::from_seconds(30.0);
/// A pod keeps its request for this long once it is ready, since a start may take more.
const WARM_UP: Millis = Millis::from_seconds(600.0);

/// A container's memory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemorySize {
    /// Its request.
    pub request: Mebibytes,
    /// Its limit.
    pub limit: Option<Mebibytes>,
}

/// One pod's memory.
#[derive(Clone, Copy, Debug)]
pub struct PodMemory {
    /// Identifies the pod.
    pub id: u64,
    /// What the node has granted.
    pub in_force: MemorySize,
    /// What its spec asks for.
    pub desired: MemorySize,
    /// When it became ready, if it is ready.
    pub ready_since: Option<Millis>,
}

/// What one service's pods should have.
#[derive(Clone, Copy, Debug)]
pub struct MemoryGoal {
    /// What a new pod starts with.
    pub template: MemorySize,
    /// What its history calls for.
    pub advised: MemorySize,
    /// False while something is wrong with the service.
    pub may_shrink: bool,
}

/// One service's timers.
#[derive(Debug, Default)]
pub struct MemoryGuard {
    last_pod: Option<u64>,
    next_change: Millis,
}

impl MemoryGuard {
    /// The pod to resize now, and its size. A limit never falls, since that can kill a running process.
    pub fn step(
        &mut self,
        pods: &[PodMemory],
        goal: MemoryGoal,
        now: Millis,
    ) -> Option<(u64, MemorySize)> {
        if now < self.next_change {
            return None;
        } else if let Some(pending) = pods.iter().find(|it| it.desired != it.in_force) {
            self.last_pod.take_if(|it| *it == pending.id)?;
            self.pause(now);
            return Some((pending.id, pending.in_force));
        }
        let MemoryGoal { template, advised, may_shrink } = goal;
        let limit = template.limit.map(|own| advised.limit.map_or(own, |it| it.max(own)));
        let is_equal = template.limit == Some(template.request);
        let size =
            MemorySize { request: limit.filter(|_| is_equal).unwrap_or(advised.request), limit };
        let is_due = |pod: &&PodMemory| {
            let is_warm = pod.ready_since.is_some_and(|since| now - since >= WARM_UP);
            // A higher limit is someone else's answer to a failure.
            let is_ours =
                pod.in_force.limit.is_some() == limit.is_some() && pod.in_force.limit <= limit;
            pod.in_force != size
                && is_ours
                && (size.request >= pod.in_force.request || may_shrink && is_warm)
        };
        let pod = pods.iter().find(is_due)?;
        (self.last_pod, self.next_change) = (Some(pod.id), now + INTERVAL);
        Some((pod.id, size))
    }

    /// Makes no change for an hour, since the cluster has refused one.
    pub fn pause(&mut self, now: Millis) {
        self.next_change = now + HOUR;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(request: f64, limit: f64) -> MemorySize {
        MemorySize { request: Mebibytes(request), limit: Some(Mebibytes(limit)) }
    }

    fn step(
        template: MemorySize,
        advised: MemorySize,
        in_force: MemorySize,
        age: Millis,
    ) -> Option<MemorySize> {
        let pod = PodMemory { id: 1, in_force, desired: in_force, ready_since: Some(HOUR - age) };
        let goal = MemoryGoal { template, advised, may_shrink: true };
        MemoryGuard::default().step(&[pod], goal, HOUR).map(|it| it.1)
    }

    #[test]
    fn a_limit_never_falls_and_a_new_pod_only_grows() {
        let (equal, apart) = (size(512.0, 512.0), size(512.0, 1024.0));
        assert_eq!(step(equal, size(300.0, 300.0), equal, HOUR), None);
        assert_eq!(step(equal, size(800.0, 800.0), equal, Millis::ZERO), Some(size(800.0, 800.0)));
        assert_eq!(step(apart, size(200.0, 1024.0), apart, HOUR), Some(size(200.0, 1024.0)));
        assert_eq!(step(apart, size(200.0, 1024.0), apart, Millis::ZERO), None);
        assert_eq!(step(apart, size(200.0, 1024.0), size(1024.0, 1536.0), HOUR), None);
    }

    #[test]
    fn a_resize_that_is_not_granted_is_withdrawn_and_not_asked_for_again() {
        let (today, advised) = (size(100.0, 200.0), size(400.0, 500.0));
        let goal = MemoryGoal { template: today, advised, may_shrink: true };
        let pod = |desired| [PodMemory { id: 1, in_force: today, desired, ready_since: None }];
        let mut guard = MemoryGuard::default();
        let steps = [(0.0, today), (10.0, advised), (30.0, advised), (600.0, today)].map(
            |(seconds, desired)| guard.step(&pod(desired), goal, Millis::from_seconds(seconds)),
        );
        assert_eq!(steps, [Some((1, advised)), None, Some((1, today)), None]);
    }
}
